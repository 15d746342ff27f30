/* A plugin whose leak is in a function with no exported name, just after a symbol that has no size. */
#include "../check.h"

__asm__(".text\n.globl never_ran\n.type never_ran, %function\nnever_ran: ret\n");

static void hidden(void) { CHECK(malloc(32 << 20)); }

void first_leak(void) { hidden(); }
