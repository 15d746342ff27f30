/* A library with a thread-local, for life.c to load many copies of. */
static _Thread_local int calls;

int count_calls(void) { return ++calls; }
