/* malloc at the awkward moments of a process's life. The arguments are libraries with thread-locals. */
#define _GNU_SOURCE
#include "check.h"
#include <dlfcn.h>
#include <errno.h>
#include <granule.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void allocate_some(void) {
    for (size_t size = 1; size < 1 << 20; size *= 3) {
        char *block = malloc(size);
        CHECK(block);
        block[size - 1] = 1;
        free(block);
    }
}

static pthread_t start(void *(*work)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0);
    return thread;
}

static void in_a_child(void (*work)(void)) {
    int status;
    pid_t child = fork();
    if (child == 0) work(), exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* This runs before any library's constructor. Setting a key after the first 32 calls calloc. */
static char *early;
static int has_late_key;

static void before_everything(int count, char **arguments, char **environment) {
    (void)count, (void)arguments;
    while (*environment) has_late_key |= strcmp(*environment++, "USE_UP_KEYS=1") == 0;
    pthread_key_t key;
    for (int i = 0; has_late_key && i < 40; i++) CHECK(pthread_key_create(&key, NULL) == 0);
    early = strdup("early");
}
__attribute__((section(".preinit_array"), used)) static void (*const first)(int, char **, char **) =
    before_everything;

__attribute__((destructor)) static void after_everything(void) {
    allocate_some();
    CHECK(strcmp(early, "early") == 0);
    free(early);
}

/* The destructor sets its key again, and so runs in every round, the last included. */
static pthread_key_t again;

static void allocate_while_exiting(void *block) {
    free(block);
    allocate_some();
    pthread_setspecific(again, malloc(10));
}

static void *exit_with_a_destructor(void *unused) {
    pthread_setspecific(again, malloc(10));
    return unused;
}

static void threads_hand_their_heaps_on(void) {
    CHECK(pthread_key_create(&again, allocate_while_exiting) == 0);
    for (size_t i = 0; i < 200; i++) pthread_join(start(exit_with_a_destructor, NULL), NULL);
    granule_trim();
    CHECK(granule_stats().heaps == 1);
}

/* The loader grows a thread's table of thread-locals, with malloc, when the thread next looks at it. */
static pthread_barrier_t loaded;

static void *first_allocate_after_the_loads(void *unused) {
    pthread_barrier_wait(&loaded);
    allocate_some();
    return unused;
}

static void libraries_bring_thread_locals(char **libraries) {
    pthread_barrier_init(&loaded, NULL, 2);
    pthread_t thread = start(first_allocate_after_the_loads, NULL);
    for (; *libraries; libraries++) {
        void *library = dlopen(*libraries, RTLD_NOW);
        CHECK(library);
        int (*count_calls)(void) = (int (*)(void))dlsym(library, "count_calls");
        CHECK(count_calls() == 1);
    }
    pthread_barrier_wait(&loaded);
    pthread_join(thread, NULL);
}

static atomic_int is_done;

static void *churn(void *unused) {
    do allocate_some(), granule_trim();
    while (!is_done);
    return unused;
}

static void use_threads_and_trim(void) {
    is_done = 1;
    allocate_some();
    pthread_join(start(churn, NULL), NULL);
}

static void forks_while_others_allocate(void) {
    pthread_t threads[] = {start(churn, NULL), start(churn, NULL)};
    for (int i = 0; i < 40; i++) in_a_child(use_threads_and_trim);
    is_done = 1;
    pthread_join(threads[0], NULL), pthread_join(threads[1], NULL);
}

static void run_out_of_memory(void) {
    const struct rlimit limit = {400 << 20, 400 << 20};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    void **last = NULL, **block;
    for (size_t size = 20 << 20; size >= 16; size /= 9) {
        while ((errno = 0, block = malloc(size))) *block = last, last = block;
        CHECK(errno == ENOMEM);
    }
    while ((block = last)) last = *block, free(block);
    CHECK(malloc(20 << 20));
}

int main(int count, char **arguments) {
    CHECK(count > 1 && granule_allocated_bytes() > 0);
    CHECK(atexit(allocate_some) == 0);
    in_a_child(run_out_of_memory);
    libraries_bring_thread_locals(arguments + 1);
    threads_hand_their_heaps_on();
    forks_while_others_allocate();
    return 0;
}
