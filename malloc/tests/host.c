/* Loads libraries in turn, each for itself alone as in an interpreter, and calls `run` in the last. This
 * program has no C++ runtime of its own. */
#include "check.h"
#include <dlfcn.h>

int main(int count, char **arguments) {
    CHECK(count > 1);
    void *library = NULL;
    while (*++arguments) CHECK((library = dlopen(*arguments, RTLD_NOW | RTLD_LOCAL)));
    return ((int (*)(void))dlsym(library, "run"))();
}
