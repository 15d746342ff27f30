// Registers unwind tables as a JIT compiler does, and throws, while every allocation is a sample. At the
// next throw, GCC's unwinder sorts such tables, and calls malloc while it holds its lock. A static
// executable registers its own tables in the same way.
#include "../check.h"
#include <granule.h>

extern "C" void __register_frame(void *);

static char code[16];

// An .eh_frame section: what all functions share, one function, and the end.
static struct {
    unsigned char shared[16] = {12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16};
    uint32_t length = 20, back_to_shared = 20;
    const void *start = code;
    uint64_t size = sizeof code;
    uint32_t end = 0;
} tables;

// It runs after the exception has been allocated, so the next malloc is the unwinder's.
struct Registering {
    Registering() { __register_frame(&tables); }
};

extern "C" void hoard() { CHECK(malloc(32 << 20)); }

int main() {
    CHECK(granule_profile_start(1) == 0);
    granule_trim(); // Slots that were reserved before the start would not be sampled.
    try {
        throw Registering();
    } catch (Registering &) {
        hoard();
    }
    return granule_profile_dump("named.pb.gz");
}
