/* Stands between granule and the C library, and allocates before each call, as a tracing tool may. It has
 * no guard against recursion, since glibc's malloc would need none.
 *
 * The file "imports.h" has a line WRAP(name) for each function, and the linker is given --wrap=name. */
#include <stdlib.h>

/* The sizes take turns, so that each of the allocator's routes is entered. */
static void allocate(void) {
    static _Thread_local unsigned calls;
    const size_t sizes[] = {24, 5000, 300 << 10, 9 << 20};
    free(malloc(sizes[calls++ % 4]));
}

/* GCC's builtins pass on the arguments and the result, whatever their types. */
#define WRAP(name)                                                         \
    void __real_##name();                                                  \
    void __wrap_##name() {                                                 \
        void *arguments = __builtin_apply_args();                          \
        allocate();                                                        \
        __builtin_return(__builtin_apply(__real_##name, arguments, 64));   \
    }

#include "imports.h"
