/* A plugin. NAME is its function that keeps 32 MiB. */
#include "../check.h"

void NAME(void) { CHECK(malloc(32 << 20)); }
