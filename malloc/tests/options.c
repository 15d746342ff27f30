/* Usage: options [forked] CASE. A program that knows nothing of granule, for options.sh to preload it into.
 * A wait for something that never happens ends in the script's timeout. */
#define _GNU_SOURCE
#include "check.h"
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

/* The helpers that a waiting process calls allocate nothing, so that it stays idle. */
#define AWAIT(condition) while (!(condition)) usleep(10000)

static int threads(void) {
    struct stat tasks;
    CHECK(stat("/proc/self/task", &tasks) == 0);
    return tasks.st_nlink - 2;
}

static int has_profile(int serial) {
    char name[64];
    snprintf(name, sizeof name, "heap.%d.%d.pb.gz", getpid(), serial);
    return access(name, F_OK) == 0;
}

static size_t resident_bytes(void) {
    static FILE *file;
    static pid_t owner;
    if (owner != getpid()) owner = getpid(), file = fopen("/proc/self/statm", "r");
    char text[128] = "";
    size_t pages;
    CHECK(pread(fileno(file), text, sizeof text - 1, 0) > 0 && sscanf(text, "%*u %zu", &pages) == 1);
    return pages * getpagesize();
}

/* Returns a list of small objects. */
void **hoard(size_t bytes) {
    void **list = NULL;
    for (size_t i = 0; i < bytes / 256; i++) {
        void **node = malloc(256);
        CHECK(node);
        *node = list, list = node;
    }
    return list;
}

static void in_child(void (*work)(void)) {
    pid_t child = fork();
    if (child == 0) work(), exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* The reclaimer */

static void job_then_idle(void) {
    size_t before = resident_bytes();
    for (void **list = hoard(48 * MIB), **next; list; list = next) next = *list, free(list);
    /* Half of the job is far more than any allocator's own tables. */
    AWAIT(resident_bytes() < before + 24 * MIB);
}

static void worker_of_a_worker(void) {
    hoard(8 * MIB);
    CHECK(threads() == 2);
    in_child(job_then_idle);
    job_then_idle();
}

static void prepare_and_exec(void) {
    for (int i = 0; i < 1000; i++) CHECK(malloc(16 + i % 200));
    CHECK(threads() == 1);
    execl("/bin/true", "true", NULL);
    CHECK(!"an exec");
}

static void slow_worker(void) {
    AWAIT((free(malloc(1 << 17)), threads() == 2));
}

static void vfork_in_worker(void) {
    if (vfork() == 0) free(malloc(32 * MIB)), _exit(threads() != 1);
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    job_then_idle();
}

static void *outlive_main(void *main_thread) {
    CHECK(pthread_join((pthread_t)main_thread, NULL) == 0);
    job_then_idle();
    puts("done");
    return NULL;
}

/* Destructors run after the dump at exit. */
__attribute__((destructor)) static void last_words(void) {
    if (getenv("LAST_WORDS")) usleep(200000), puts(getenv("LAST_WORDS"));
}

static void main_exits(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, outlive_main, (void *)pthread_self()) == 0);
    pthread_exit(NULL);
}

/* Dumps */

static void leak(void) { hoard(8 * MIB); }

static void leak_alone(void) {
    struct sigaction action;
    leak();
    CHECK(threads() == 1 && sigaction(SIGUSR2, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
}

static void leak_and_move(void) {
    leak();
    CHECK(chdir("/") == 0);
}

static void signalled(void) {
    for (int serial = 0; serial < 2; serial++) {
        CHECK(!has_profile(serial) && kill(getpid(), SIGUSR2) == 0);
        AWAIT(has_profile(serial));
    }
}

static void signalled_while_blocking(void) {
    sigset_t signals;
    sigemptyset(&signals), sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signalled();
}

static void takes_signal(void) {
    struct stat said;
    signal(SIGUSR2, SIG_IGN);
    AWAIT(fstat(2, &said) == 0 && said.st_size > 0);
}

static void two_periods(void) { AWAIT(has_profile(1)); }

/* Ends without exit handlers, as a process that is killed for its memory does. */
static void overruns(void) {
    leak();
    CHECK(threads() == 1 && !has_profile(0));
    hoard(64 * MIB);
    AWAIT(has_profile(0));
    in_child(leak);
    _exit(0);
}

static void *leak_and_exit(void *unused) {
    leak();
    exit(0);
    return unused;
}

static void exits_on_a_small_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 32 << 10) == 0);
    CHECK(pthread_create(&thread, &attributes, leak_and_exit, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

int main(int count, char **arguments) {
    /* "forked CASE" runs the case in a child. */
    const char *name = arguments[count - 1];
#define CASE(work) if (!strcmp(name, #work)) return count > 2 ? in_child(work) : work(), 0
    CASE(worker_of_a_worker);
    CASE(prepare_and_exec);
    CASE(slow_worker);
    CASE(vfork_in_worker);
    CASE(main_exits);
    CASE(leak);
    CASE(leak_alone);
    CASE(leak_and_move);
    CASE(exits_on_a_small_stack);
    CASE(signalled);
    CASE(signalled_while_blocking);
    CASE(takes_signal);
    CASE(two_periods);
    CASE(overruns);
    CHECK(!"a known case");
}
