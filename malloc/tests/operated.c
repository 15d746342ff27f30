/* Usage: operated [PROFILE]. Expects GRANULE_OPTIONS to have set a soft limit below 16 MiB. Without a
 * path for the profile, it also expects a library that has no profiler. */
#include "check.h"
#include <granule.h>

void hoard(void) {
    for (int i = 0; i < 1 << 16; i++) CHECK(malloc(256));
}

int main(int count, char **arguments) {
    CHECK(!granule_over_limit());
    hoard();
    CHECK(granule_over_limit());
    granule_profile_stop();
    if (count == 1) CHECK(granule_profile_start(1) == -1 && granule_profile_dump("unused") == -1 && !granule_label_new("unused"));
    else CHECK(granule_profile_dump(arguments[1]) == 0 && granule_profile_dump("") == -1);
    return 0;
}
