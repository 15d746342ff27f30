/* malloc from an IFUNC resolver, which the loader runs while the first thread's thread-locals are all zero. */
#include "check.h"

static int *made_early;

static int read_it(void) { return *made_early; }

static int (*choose(void))(void) {
    free(malloc(100));
    made_early = malloc(sizeof *made_early);
    *made_early = 7;
    return read_it;
}

int chosen(void) __attribute__((ifunc("choose")));

int main(void) {
    for (int i = 0; i < 1000; i++) CHECK(malloc(sizeof *made_early) != made_early);
    CHECK(chosen() == 7);
    free(made_early);
    return 0;
}
