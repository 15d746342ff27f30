// Usage: calls pairs|mixed|usable. Loops that do little but call C's allocation functions.

#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 32;
}

// A size from 16 bytes up to 16 << doublings. Each doubling is as likely as the next.
static size_t random_size(uint64_t *state, unsigned doublings) {
    size_t least = (size_t)16 << next_random(state) % doublings;
    return least + (next_random(state) & (least - 1));
}

// Makes and frees one object of 16 to 128 bytes at a time.
static size_t pairs(void) {
    size_t sum = 0;
    for (size_t i = 0; i < 60000000; i++) {
        volatile size_t *object = malloc(16 + i % 8 * 16);
        *object = i;
        sum += *object;
        free((void *)object);
    }
    return sum;
}

// Replaces random ones of 1,000 objects of up to 16 KiB. Both ends of each are written.
static void *replace(void *seed) {
    enum { LIVE = 1000 };
    uint64_t state = (uintptr_t)seed;
    char *objects[LIVE] = {0};
    uintptr_t sum = 0;
    for (size_t i = 0; i < 15000000; i++) {
        char **object = &objects[next_random(&state) % LIVE];
        if (*object) sum += **object;
        free(*object);
        size_t size = random_size(&state, 10);
        *object = malloc(size);
        (*object)[0] = (*object)[size - 1] = i % 100;
    }
    for (size_t i = 0; i < LIVE; i++) free(objects[i]);
    return (void *)sum;
}

// Two threads do that, each with objects of its own.
static size_t mixed(void) {
    pthread_t other;
    void *other_sum;
    if (pthread_create(&other, NULL, replace, (void *)1)) abort();
    void *sum = replace((void *)2);
    pthread_join(other, &other_sum);
    return (uintptr_t)sum + (uintptr_t)other_sum;
}

// Asks for the sizes of objects all over a big heap, as a store does to count its memory.
static size_t usable(void) {
    enum { LIVE = 300000 };
    static char *objects[LIVE];
    uint64_t state = 1;
    size_t big_enough = 0;
    for (size_t i = 0; i < LIVE; i++) {
        objects[i] = malloc(random_size(&state, 6));
        objects[i][0] = 1;
    }
    for (size_t i = 0; i < 40000000; i++) {
        big_enough += malloc_usable_size(objects[next_random(&state) % LIVE]) >= 16;
    }
    return big_enough;
}

int main(int count, char **arguments) {
    const char *name = count == 2 ? arguments[1] : "";
    size_t (*run)(void) = !strcmp(name, "pairs")    ? pairs
                          : !strcmp(name, "mixed")  ? mixed
                          : !strcmp(name, "usable") ? usable
                                                    : NULL;
    if (!run) {
        fputs("usage: calls pairs|mixed|usable\n", stderr);
        return 2;
    }
    printf("%zu\n", run());
}
