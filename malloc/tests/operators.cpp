// Every form of new and delete. With -DREPLACING the program replaces the simplest forms, and the
// others have to call those. As a library, it is run by host.c, which has no C++ runtime of its own.
#include "check.h"
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>

using std::align_val_t, std::nothrow;

static long made, freed;

#ifdef REPLACING
// These blocks start past a header, so granule's own forms could not free them.
void *operator new(size_t size, align_val_t alignment) {
    void *block = nullptr;
    while (size > PTRDIFF_MAX / 2 || posix_memalign(&block, size_t(alignment), size + 4096) != 0) {
        if (!std::get_new_handler()) throw std::bad_alloc();
        std::get_new_handler()();
    }
    made++;
    return static_cast<char *>(block) + 4096;
}
void operator delete(void *block, align_val_t) noexcept {
    freed++;
    free(static_cast<char *>(block) - 4096);
}
void *operator new(size_t size) { return operator new(size, align_val_t(16)); }
void operator delete(void *block) noexcept { operator delete(block, align_val_t(16)); }
constexpr long COUNTED = 1;
#else
constexpr long COUNTED = 0;
#endif

static void *used(void *block, size_t size, size_t alignment = 16) {
    CHECK(block && uintptr_t(block) % alignment == 0);
    return std::memset(block, 1, size);
}

static void every_form_pairs_up(size_t size) {
    const long made_before = made, freed_before = freed;
    operator delete(used(operator new(size), size));
    operator delete(used(operator new(size), size), size);
    operator delete(used(operator new(size, nothrow), size), nothrow);
    operator delete[](used(operator new[](size), size));
    operator delete[](used(operator new[](size), size), size);
    operator delete[](used(operator new[](size, nothrow), size), nothrow);

    const align_val_t to{256};
    operator delete(used(operator new(size, to), size, 256), to);
    operator delete(used(operator new(size, to), size, 256), size, to);
    operator delete(used(operator new(size, to, nothrow), size, 256), to, nothrow);
    operator delete[](used(operator new[](size, to), size, 256), to);
    operator delete[](used(operator new[](size, to), size, 256), size, to);
    operator delete[](used(operator new[](size, to, nothrow), size, 256), to, nothrow);
    CHECK(made - made_before == 12 * COUNTED && freed - freed_before == 12 * COUNTED);
}

static volatile size_t too_much = PTRDIFF_MAX - 4096;
static int handled;

static void give_up_at_the_third_call() {
    if (++handled == 3) std::set_new_handler(nullptr);
}

struct Refusal : std::bad_alloc {};

template <class Exception> static bool throws(void *(*attempt)()) {
    try {
        attempt();
    } catch (const Exception &) {
        return true;
    }
    return false;
}

static void failures_call_the_handler_and_throw() {
    void *(*const attempts[])() = {
        [] { return operator new(too_much); },
        [] { return operator new[](too_much); },
        [] { return operator new(too_much, align_val_t(64)); },
        [] { return operator new[](too_much, align_val_t(64)); },
    };
    for (auto attempt : attempts) {
        handled = 0;
        std::set_new_handler(give_up_at_the_third_call);
        CHECK(throws<std::bad_alloc>(attempt) && handled == 3);
        std::set_new_handler([] { throw Refusal(); });
        CHECK(throws<Refusal>(attempt));
    }
}

static void nothrow_failures_give_null() {
    void *(*const attempts[])() = {
        [] { return operator new(too_much, nothrow); },
        [] { return operator new[](too_much, nothrow); },
        [] { return operator new(too_much, align_val_t(64), nothrow); },
        [] { return operator new[](too_much, align_val_t(64), nothrow); },
    };
    for (auto attempt : attempts) {
        std::set_new_handler(nullptr);
        CHECK(!attempt());
        handled = 0;
        std::set_new_handler([] {
            handled++;
            throw Refusal();
        });
        CHECK(!attempt());
#ifndef STATIC_RUNTIME
        CHECK(handled == 1);
#endif
    }
}

extern "C" int run() {
    for (size_t size : {0, 1, 24, 1024, 1025, 9000, 70'000, 9'000'000}) every_form_pairs_up(size);
    failures_call_the_handler_and_throw();
    nothrow_failures_give_null();
    return 0;
}

int main() { return run(); }
