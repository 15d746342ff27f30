/* glibc's other names for the allocation calls, and its calls that describe the heap. */
#include "check.h"
#include <errno.h>
#include <granule.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), *__libc_valloc(size_t), *__libc_pvalloc(size_t);
void __libc_free(void *), cfree(void *);
struct mallinfo __libc_mallinfo(void);
int __libc_mallopt(int, int);

#define MiB ((size_t)1 << 20)

static void the_other_names_share_the_heap(void) {
    size_t before = granule_allocated_bytes();
    void *blocks[] = {
        __libc_malloc(MiB), __libc_calloc(1, MiB), __libc_realloc(malloc(1), MiB),
        __libc_memalign(64, MiB), __libc_valloc(MiB), __libc_pvalloc(MiB),
    };
    CHECK(granule_allocated_bytes() == before + 6 * MiB);
    for (int i = 0; i < 6; i++) free(blocks[i]);
    __libc_free(malloc(100)), cfree(malloc(100));
    CHECK(granule_allocated_bytes() == before);
}

static void the_figures_are_granules(void) {
    void *held = malloc(20 * MiB);
    struct mallinfo2 info = mallinfo2();
    CHECK(info.uordblks == granule_allocated_bytes() && info.uordblks >= 20 * MiB);
    CHECK(info.arena == granule_stats().committed_bytes && info.arena == info.uordblks + info.fordblks);
    CHECK((size_t)mallinfo().uordblks == info.uordblks && (size_t)__libc_mallinfo().arena == info.arena);
    CHECK(mallopt(M_ARENA_MAX, 2) == 1 && __libc_mallopt(M_TRIM_THRESHOLD, 0) == 1);
    free(held);
}

/* The number that follows `label` in a report. */
static size_t figure(FILE *report, const char *label) {
    char text[1024] = {0};
    rewind(report);
    CHECK(fread(text, 1, sizeof text - 1, report) > 0 && strstr(text, label));
    return strtoul(strstr(text, label) + strlen(label), NULL, 10);
}

static void the_reports_show_them(void) {
    void *held = malloc(20 * MiB);
    FILE *stats = tmpfile(), *xml = tmpfile();
    int errors = dup(STDERR_FILENO);
    dup2(fileno(stats), STDERR_FILENO);
    malloc_stats();
    dup2(errors, STDERR_FILENO);
    CHECK(figure(stats, "in use bytes     =") / MiB == 20 && figure(stats, "system bytes     =") >= 20 * MiB);
    CHECK(malloc_info(1, xml) == EINVAL && malloc_info(0, xml) == 0);
    CHECK(figure(xml, "<system type=\"current\" size=\"") >= 20 * MiB);
    free(held);
}

int main(void) {
    the_other_names_share_the_heap();
    the_figures_are_granules();
    the_reports_show_them();
    return 0;
}
