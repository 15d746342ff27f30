/* granule's C interface. Every call may be made from any thread.
 *
 * Where the program's malloc is granule's, these calls and the C library's are the same, and may be
 * mixed. Elsewhere, as in a plugin, a block from here must be freed here.
 */
#ifndef GRANULE_H
#define GRANULE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Allocation
 *
 * A block is aligned to 16 bytes at least. A size of zero gets a block of its own. On failure the result
 * is NULL, errno is ENOMEM, and a block that was to be resized is intact.
 */

void *granule_malloc(size_t size);
void *granule_calloc(size_t count, size_t size);
/* A size of zero frees the block, and gives NULL. */
void *granule_realloc(void *block, size_t size);
void *granule_reallocarray(void *block, size_t count, size_t size);
/* The alignment is a power of two, or errno is EINVAL. */
void *granule_aligned_alloc(size_t alignment, size_t size);
/* Returns 0, ENOMEM, or EINVAL unless the alignment is a power of two and at least sizeof(void *). */
int granule_posix_memalign(void **out, size_t alignment, size_t size);
/* The alignment is rounded up to a power of two. */
void *granule_memalign(size_t alignment, size_t size);
/* These align to a page. The second also rounds the size up to whole pages. */
void *granule_valloc(size_t size);
void *granule_pvalloc(size_t size);

/* The frees accept NULL, and leave errno alone. */
void granule_free(void *block);
/* For a block from malloc, calloc or realloc, with the size that was last asked for. */
void granule_free_sized(void *block, size_t size);
/* For a block from aligned_alloc, with the same arguments. */
void granule_free_aligned_sized(void *block, size_t alignment, size_t size);

/* The bytes of a block that may be used: at least as many as were asked for. */
size_t granule_malloc_usable_size(void *block);

/* Giving memory back */

/* Gives all free memory back to the OS now, and returns its bytes. */
size_t granule_trim(void);
/* The same, but returns 1 if there was any and otherwise 0. The padding is ignored. */
int granule_malloc_trim(size_t padding);
/* Sets how long memory stays free before it is given back unasked. */
void granule_set_purge_delay_ms(uint32_t delay);

/* Gauges */

typedef struct granule_stats_t {
    size_t committed_bytes;      /* taken from the OS and not given back */
    size_t peak_committed_bytes; /* the most that that has been */
    size_t purgeable_bytes;      /* the part of it that is free, and waiting to be given back */
    size_t purged_bytes;         /* all that has been given back, wrapping round */
    size_t mapped_bytes;         /* address space */
    size_t heaps;                /* heaps that a thread is using */
    size_t limit_hits;           /* calls of granule_try_malloc that the soft limit refused */
} granule_stats_t;

granule_stats_t granule_stats(void);
/* The bytes that the program holds. Its time grows with the number of objects. */
size_t granule_allocated_bytes(void);
/* All the bytes that the calling thread has ever asked for. Frees do not lower it, so the difference
 * between two readings is what the code between them allocated. */
uint64_t granule_thread_allocated_bytes(void);

/* The soft limit
 *
 * It applies to committed_bytes. Every allocation counts towards it, and only granule_try_malloc fails
 * because of it.
 */

#define GRANULE_NO_LIMIT SIZE_MAX

void granule_set_soft_limit(size_t bytes);
/* Whether the process is over the limit. It is cheap enough to ask before each request. */
int granule_over_limit(void);
/* How many bytes of live data the program should free to come under the limit. It is zero unless the
 * process is over the limit. */
size_t granule_excess_bytes(void);
/* As granule_malloc, but it reclaims what it can and then fails, rather than pass the limit. */
void *granule_try_malloc(size_t size);

/* The heap profiler
 *
 * The calls that can fail return 0 or -1. They fail if the library was built without `profile`.
 */

/* Starts to sample one allocation in every so many bytes, on average. 512 KiB suits a server. */
int granule_profile_start(size_t mean_bytes);
/* Stops taking samples. Those that were taken stay in the profile. */
void granule_profile_stop(void);
/* Writes the profile to a file, as gzipped pprof. The path is in UTF-8. */
int granule_profile_dump(const char *path);
/* The same without function names, which is quick and needs little memory. `go tool pprof` finds the
 * names later, in a build with debug information. */
int granule_profile_dump_unsymbolized(const char *path);

/* Labels
 *
 * A label says whose memory a sample is, such as a tenant's or a query's. Each call accepts NULL, which
 * stands for no label.
 */

typedef struct granule_label_t granule_label_t;

/* A new handle for the label with this name. It is NULL if the library was built without `profile`. */
granule_label_t *granule_label_new(const char *name);
/* Frees a handle, once no thread is inside it. The label's samples stay in the profile. */
void granule_label_free(granule_label_t *label);
/* Books this thread's allocations to the label from now on. Pass the result to granule_label_leave. */
uint32_t granule_label_enter(const granule_label_t *label);
/* Goes back to the label that the thread had before the call which returned `outer`. */
void granule_label_leave(uint32_t outer);
/* An estimate of the bytes that were allocated under the label and that no thread has freed. */
size_t granule_label_allocated_bytes(const granule_label_t *label);

#ifdef __cplusplus
}
#endif

#endif
