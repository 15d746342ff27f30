/* Reading a zeroed table does not make it resident, however often such a table has been made before. */
#include "check.h"
#include <sys/resource.h>

#define MiB ((size_t)1 << 20)

int main(void) {
    const size_t size = 256 * MiB;
    for (int round = 0; round < 3; round++) {
        volatile char *table = calloc(1, size);
        CHECK(table);
        for (size_t at = 0; at < size; at += MiB) table[at] = 1;
        for (size_t at = 0; at < size; at += 4096) CHECK(table[at] == (at % MiB == 0));
        free((void *)table);
    }
    /* The 256 pages that were written take 16 MiB if pages are 64 KiB, and the program a few more. */
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && (size_t)usage.ru_maxrss * 1024 < size / 8);
    return 0;
}
