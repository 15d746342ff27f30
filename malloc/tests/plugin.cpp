// A C++ plugin that calls granule, for a host that does not use granule itself. The C++ runtime and the
// plugin each free what the other has allocated.
#include "check.h"
#include <granule.h>
#include <string>

extern "C" int run() {
    for (int i = 0; i < 100; i++) {
        std::string text(100, 'a');
        text.append(1000, 'b');
        CHECK(text.size() == 1100);
    }
    size_t before = granule_allocated_bytes();
    void *block = granule_malloc(64);
    CHECK(granule_allocated_bytes() == before + 64);
    granule_free(block);
    return 0;
}
