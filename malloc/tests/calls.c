/* The header's calls: alignment, size zero, overflow, errno, and finding every kind of block again.
 * With -DUNPREFIXED it makes the same calls by the C library's names. */
#include "check.h"
#include <errno.h>
#include <granule.h>
#include <string.h>

#ifdef UNPREFIXED
#include <malloc.h>
void free_sized(void *, size_t);
void free_aligned_sized(void *, size_t, size_t);
#define CALL(name) name
#else
#define CALL(name) granule_##name
#endif

#define KiB ((size_t)1 << 10)
#define MiB ((size_t)1 << 20)
#define FAILS(call, code) (errno = 0, (call) == NULL && errno == (code))

static int is_aligned(const void *block, size_t alignment) {
    return block != NULL && (uintptr_t)block % alignment == 0;
}

static int is_all(const unsigned char *block, size_t size, unsigned char byte) {
    return size == 0 || (block[0] == byte && memcmp(block, block + 1, size - 1) == 0);
}

/* Every size at first, and then each side of the borders between classes, slabs and routes. */
static size_t next_size(size_t size) {
    if (size < 1100) return size + 1;
    size_t step = 256;
    while (step * 8 <= size) step *= 2;
    return size % step == 0 ? size + 1 : (size / step + 1) * step;
}

static void all_that_is_usable_is_the_blocks_own(void) {
    for (size_t size = 0; size <= 10 * MiB; size = next_size(size)) {
        /* Enough to reach each part of a wide slab. */
        unsigned char *blocks[70];
        size_t count = size < 4 * KiB || size > 64 * KiB ? 3 : 70;
        for (size_t i = 0; i < count; i++) {
            blocks[i] = CALL(malloc)(size);
            CHECK(is_aligned(blocks[i], 16));
            size_t usable = CALL(malloc_usable_size)(blocks[i]);
            CHECK(usable >= size && usable <= size + size / 4 + 16);
            memset(blocks[i], (int)i + 1, usable);
        }
        errno = EDOM;
        for (size_t i = 0; i < count; i++) {
            CHECK(is_all(blocks[i], CALL(malloc_usable_size)(blocks[i]), (unsigned char)(i + 1)));
            if (i % 2) CALL(free_sized)(blocks[i], size);
            else CALL(free)(blocks[i]);
        }
        unsigned char *zeroes = CALL(calloc)(1, size);
        CHECK(is_aligned(zeroes, 16) && is_all(zeroes, size, 0));
        CALL(free)(zeroes);
        CHECK(errno == EDOM);
    }
}

static void resizing_keeps_the_contents(void) {
    const size_t sizes[] = {1, 16, 17, 1024, 1025, 5000, 64 * KiB, 64 * KiB + 1, MiB, 8 * MiB + 1, 11 * MiB};
    const size_t count = sizeof sizes / sizeof *sizes;
    for (size_t pair = 0; pair < count * count; pair++) {
        size_t from = sizes[pair / count], to = sizes[pair % count];
        unsigned char *block = CALL(memalign)(pair % 3 ? 1 : 128 * KiB, from);
        size_t usable = CALL(malloc_usable_size)(block);
        memset(block, 7, usable);
        block = CALL(realloc)(block, to);
        CHECK(is_aligned(block, 16) && CALL(malloc_usable_size)(block) >= to);
        CHECK(is_all(block, usable < to ? usable : to, 7));
        block[to - 1] = 1;
        CALL(free_sized)(block, to);
    }
}

static void every_alignment_is_met(void) {
    for (size_t alignment = 1; alignment <= 32 * MiB; alignment *= 2) {
        for (size_t size = 0; size < 20 * MiB; size = size * 15 + 5) {
            char *block = CALL(aligned_alloc)(alignment, size);
            CHECK(is_aligned(block, alignment) && is_aligned(block, 16));
            CHECK(CALL(malloc_usable_size)(block) >= size);
            block[CALL(malloc_usable_size)(block) - 1] = 1;
            CALL(free_aligned_sized)(block, alignment, size);

            void *out = NULL;
            int error = CALL(posix_memalign)(&out, alignment, size);
            CHECK(alignment < sizeof out ? error == EINVAL && !out : !error && is_aligned(out, alignment));
            CALL(free)(out);
        }
    }
    void *rounded = CALL(memalign)(48, 1), *page = CALL(valloc)(1), *pages = CALL(pvalloc)(4097);
    CHECK(is_aligned(rounded, 64) && is_aligned(page, 4096) && is_aligned(pages, 4096));
    CHECK(CALL(malloc_usable_size)(pages) >= 8192);
    CALL(free)(rounded), CALL(free)(page), CALL(free)(pages);
}

static void null_and_zero(void) {
    void *first = CALL(malloc)(0), *second = CALL(realloc)(NULL, 0);
    CHECK(first && second && first != second);
    CHECK(CALL(realloc)(first, 0) == NULL && CALL(reallocarray)(second, 0, 8) == NULL);
    CHECK(CALL(malloc_usable_size)(NULL) == 0);
    CALL(free)(NULL), CALL(free_sized)(NULL, 8), CALL(free_aligned_sized)(NULL, 64, 64);
}

static void impossible_requests_fail(void) {
    char *kept = strcpy(CALL(malloc)(5), "kept");
    void *out = kept;
    const volatile size_t sizes[] = {SIZE_MAX, SIZE_MAX - 15, SIZE_MAX / 2 + 1, SIZE_MAX / 2};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        CHECK(FAILS(CALL(malloc)(sizes[i]), ENOMEM));
        CHECK(FAILS(CALL(calloc)(sizes[i], 2), ENOMEM));
        CHECK(FAILS(CALL(realloc)(kept, sizes[i]), ENOMEM));
        CHECK(FAILS(CALL(reallocarray)(kept, 2, sizes[i]), ENOMEM));
        CHECK(FAILS(CALL(aligned_alloc)(4096, sizes[i]), ENOMEM));
        CHECK(FAILS(CALL(pvalloc)(sizes[i]), ENOMEM));
        CHECK(CALL(posix_memalign)(&out, 64, sizes[i]) == ENOMEM);
    }
    CHECK(FAILS(CALL(aligned_alloc)(0, 8), EINVAL) && FAILS(CALL(aligned_alloc)(24, 8), EINVAL));
    CHECK(FAILS(CALL(memalign)(SIZE_MAX, 8), EINVAL));
    CHECK(CALL(posix_memalign)(&out, 24, 8) == EINVAL);
    CHECK(out == kept && strcmp(kept, "kept") == 0);
    CALL(free)(kept);
}

/* A trim unmaps the slabs of unused segments, and the OS may put a huge block in their place. */
static void huge_blocks_may_lie_where_slabs_were(void) {
    for (int round = 0; round < 3; round++) {
        void *blocks[12];
        for (int i = 0; i < 12; i++) CHECK((blocks[i] = CALL(malloc)(7 * MiB)));
        for (int i = 0; i < 12; i++) CALL(free)(blocks[i]);
        CHECK(CALL(malloc_trim)(0) == 1);
        for (int i = 0; i < 12; i++) CHECK((blocks[i] = CALL(malloc)(9 * MiB)));
        for (int i = 0; i < 12; i++) CHECK(CALL(malloc_usable_size)(blocks[i]) == 9 * MiB);
        for (int i = 0; i < 12; i++) CALL(free)(blocks[i]);
        CHECK(granule_trim() > 0);
    }
}

static void the_gauges_and_the_limit_see_blocks(void) {
    size_t before = granule_allocated_bytes();
    granule_set_soft_limit(16 * MiB);
    void *within = granule_try_malloc(MiB), *beyond = CALL(malloc)(20 * MiB);
    CHECK(within && beyond && granule_allocated_bytes() == before + 21 * MiB);
    CHECK(granule_over_limit() && FAILS(granule_try_malloc(MiB), ENOMEM));
    /* The live data alone is 5 MiB over. */
    CHECK(granule_excess_bytes() >= 5 * MiB && granule_excess_bytes() <= granule_allocated_bytes());
    granule_stats_t stats = granule_stats();
    CHECK(stats.committed_bytes >= 21 * MiB && stats.heaps == 1 && stats.limit_hits == 1);
    granule_set_soft_limit(GRANULE_NO_LIMIT);
    CHECK(!granule_over_limit() && granule_excess_bytes() == 0);
    CALL(free)(within), CALL(free)(beyond);
}

/* The sizes are those of size classes, so that no rounding enters the sum. */
static void the_threads_counter_only_rises(void) {
    uint64_t before = granule_thread_allocated_bytes();
    CALL(free)(CALL(malloc)(64)), CALL(free)(CALL(malloc)(MiB));
    CHECK(granule_thread_allocated_bytes() - before == 64 + MiB);
}

int main(void) {
    size_t before = granule_allocated_bytes();
    all_that_is_usable_is_the_blocks_own();
    resizing_keeps_the_contents();
    every_alignment_is_met();
    null_and_zero();
    impossible_requests_fail();
    huge_blocks_may_lie_where_slabs_were();
    the_gauges_and_the_limit_see_blocks();
    the_threads_counter_only_rises();
    CHECK(granule_allocated_bytes() == before);
    return 0;
}
