/* Reads the clock again and again. Under libfaketime each reading allocates, while holding a lock that a
 * reading by the allocator would wait for. */
#include "check.h"
#include <time.h>

int main(void) {
    for (int i = 0; i < 20000; i++) {
        struct timespec now;
        CHECK(clock_gettime(CLOCK_REALTIME, &now) == 0 && gmtime(&now.tv_sec)->tm_year == 2001 - 1900);
    }
    return 0;
}
