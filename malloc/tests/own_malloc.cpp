// A program with an allocator of its own, which defines only the calls that glibc requires. Every call
// that the C or C++ library builds on those has to reach them, although granule is preloaded.
#include "check.h"
#include <cstring>
#include <new>

alignas(64) static char arena[1 << 20];
static size_t used;
static void *last_freed;

static bool is_own(void *block) { return block >= arena && block < arena + sizeof arena; }

extern "C" {
// Each block follows 64 bytes that hold its size.
void *malloc(size_t size) noexcept {
    if (size > sizeof arena / 2) return nullptr;
    char *header = arena + used;
    used += 64 + (size + 63) / 64 * 64;
    CHECK(used <= sizeof arena);
    std::memcpy(header, &size, sizeof size);
    return header + 64;
}

void free(void *block) noexcept { last_freed = block; }
void *calloc(size_t count, size_t size) noexcept { return malloc(count * size); }
void *aligned_alloc(size_t, size_t size) noexcept { return malloc(size); }

void *realloc(void *block, size_t size) noexcept {
    size_t had = 0;
    if (block) std::memcpy(&had, static_cast<char *>(block) - 64, sizeof had);
    return std::memcpy(malloc(size), block, had < size ? had : size);
}

// An older glibc lacks these, so the loader finds them in the preloaded library.
__attribute__((weak)) void free_sized(void *, size_t) noexcept;
__attribute__((weak)) void free_aligned_sized(void *, size_t, size_t) noexcept;
}

int main() {
    void *block = reallocarray(strdup("kept"), 100, 8);
    CHECK(is_own(block) && std::strcmp(static_cast<char *>(block), "kept") == 0);
    free_sized(block, 800);
    CHECK(last_freed == block);
    free_aligned_sized(block = aligned_alloc(64, 64), 64, 64);
    CHECK(last_freed == block);

    const std::align_val_t wide{64};
    CHECK(is_own(block = operator new[](24)));
    operator delete[](block, 24);
    CHECK(last_freed == block);
    CHECK(is_own(block = operator new(24, wide)));
    operator delete(block, 24, wide);
    CHECK(last_freed == block);
    CHECK(is_own(operator new(24, std::nothrow)) && !operator new(sizeof arena, std::nothrow));
    return 0;
}
