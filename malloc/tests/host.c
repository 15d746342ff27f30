/* Calls `run` in a library, whose C++ runtime is loaded late and for it alone, as in an interpreter. */
#include "check.h"
#include <dlfcn.h>

int main(int count, char **arguments) {
    CHECK(count == 2);
    void *library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    return ((int (*)(void))dlsym(library, "run"))();
}
