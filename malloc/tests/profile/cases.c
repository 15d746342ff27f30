/* Usage: cases CASE [ARGUMENT...]. Each case keeps 32 MiB, and then writes named.pb.gz and bare.pb.gz. */
#define _GNU_SOURCE
#include "../check.h"
#include <dlfcn.h>
#include <granule.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define MIB (1 << 20)

static char **arguments;

static void hoard(void) { CHECK(malloc(32 * MIB)); }

/* The path of the program is the first argument, and what replaces it the second. */
static void redeployed(void) {
    hoard();
    CHECK(rename(arguments[1], arguments[0]) == 0);
}

/* Plugins. The first argument is the one with `first_leak`, and the second the one with `other_leak`. */

static void *call(const char *path, const char *name) {
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin);
    ((void (*)(void))dlsym(plugin, name))();
    return plugin;
}

static void opened_late(void) {
    CHECK(granule_profile_dump("named.pb.gz") == 0);
    call(arguments[0], "first_leak");
}

static void unloaded(void) { CHECK(dlclose(call(arguments[0], "first_leak")) == 0); }

static void upgraded(void) {
    call(arguments[0], "first_leak");
    CHECK(rename(arguments[1], arguments[0]) == 0);
}

static void swapped(void) {
    unloaded();
    CHECK(dlopen(arguments[1], RTLD_NOW));
}

static void reloaded(void) {
    unloaded();
    CHECK(rename(arguments[1], arguments[0]) == 0 && dlopen(arguments[0], RTLD_NOW));
}

static void both_in_turn(void) {
    unloaded();
    call(arguments[1], "other_leak");
}

/* Unusual stacks */

static void on_signal(int number) {
    CHECK(number == SIGUSR1);
    hoard();
}

static void interrupted(void) {
    stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
}

/* GCC describes such a frame with expressions. */
static void realigned(void) {
    _Alignas(64) char aligned[64];
    char variable[getpid() % 2 + 1];
    hoard();
    CHECK(memset(aligned, 0, sizeof aligned) && memset(variable, 0, sizeof variable));
}

static void *hoard_on_thread(void *unused) {
    hoard();
    return unused;
}

static void small_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_create(&thread, &attributes, hoard_on_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* A stack of 1 MiB, right below memory that cannot be read. */
static char *guarded_stack(void) {
    char *stack = mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(stack != MAP_FAILED && mprotect(stack + MIB, MIB, PROT_NONE) == 0);
    return stack;
}

static void coroutine(void) {
    ucontext_t outer, inner;
    CHECK(getcontext(&inner) == 0);
    inner.uc_stack = (stack_t){.ss_sp = guarded_stack(), .ss_size = MIB};
    inner.uc_link = &outer;
    makecontext(&inner, hoard, 0);
    CHECK(swapcontext(&outer, &inner) == 0);
}

/* It changes stacks without saying so in its unwind table, which therefore points past the new one. */
void call_on_stack(void (*function)(void), char *top);
__asm__(".text\n.type call_on_stack, %function\ncall_on_stack: .cfi_startproc\n"
#ifdef __x86_64__
        "push %rbx; .cfi_def_cfa_offset 16; mov %rsp, %rbx; mov %rsi, %rsp; call *%rdi\n"
        "mov %rbx, %rsp; pop %rbx; ret\n"
#else
        "stp x19, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 30, -8; mov x19, sp; mov sp, x1\n"
        "blr x0; mov sp, x19; ldp x19, x30, [sp], 16; ret\n"
#endif
        ".cfi_endproc\n.size call_on_stack, . - call_on_stack");

static void false_table(void) { call_on_stack(hoard, guarded_stack() + MIB); }

/* Other threads in the loader */

static sem_t is_held, may_let_go;

static int hold(struct dl_phdr_info *info, size_t size, void *unused) {
    CHECK(info && size && !unused && sem_post(&is_held) == 0 && sem_wait(&may_let_go) == 0);
    return 1;
}

static void *hold_the_loaders_lock(void *unused) {
    dl_iterate_phdr(hold, NULL);
    return unused;
}

static void loader_locked(void) {
    pthread_t thread;
    CHECK(sem_init(&is_held, 0, 0) == 0 && sem_init(&may_let_go, 0, 0) == 0);
    CHECK(pthread_create(&thread, NULL, hold_the_loaders_lock, NULL) == 0 && sem_wait(&is_held) == 0);
    hoard();
    CHECK(sem_post(&may_let_go) == 0 && pthread_join(thread, NULL) == 0);
}

static atomic_int loaders = 2;

static void *load_and_unload(void *path) {
    for (int i = 0; i < 300; i++) CHECK(dlclose(dlopen(path, RTLD_NOW)) == 0);
    loaders--;
    return NULL;
}

static void loader_busy(void) {
    pthread_t threads[2];
    CHECK(granule_profile_start(1) == 0);
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, load_and_unload, arguments[i]) == 0);
    while (loaders) CHECK(granule_profile_dump_unsymbolized("bare.pb.gz") == 0);
    for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    hoard();
}

/* Labels */

static void labelled(void) {
    granule_label_t *tenant = granule_label_new("tenant"), *query = granule_label_new("query");
    uint32_t outside = granule_label_enter(tenant), in_tenant = granule_label_enter(query);
    void *result = malloc(16 * MIB);
    uint32_t in_query = granule_label_enter(NULL);
    void *nobodys = malloc(16 * MIB);
    granule_label_leave(in_query);
    granule_label_leave(in_tenant);
    hoard();
    granule_label_leave(outside);
    CHECK(granule_label_allocated_bytes(query) / MIB == 16 && granule_label_allocated_bytes(tenant) / MIB == 32);
    free(result);
    free(nobodys);
    CHECK(granule_label_allocated_bytes(query) == 0 && granule_label_allocated_bytes(NULL) == 0);
    CHECK(!granule_label_new(NULL) && granule_profile_dump_unsymbolized(NULL) == -1);
    granule_label_free(tenant);
    granule_label_free(query);
    granule_label_free(NULL);
}

static pthread_mutex_t metrics = PTHREAD_MUTEX_INITIALIZER;
static granule_label_t *tenant;

static void before_fork(void) { CHECK(sem_post(&may_let_go) == 0 && pthread_mutex_lock(&metrics) == 0); }
static void after_fork(void) { CHECK(pthread_mutex_unlock(&metrics) == 0); }

static void *read_metrics(void *unused) {
    CHECK(pthread_mutex_lock(&metrics) == 0 && sem_post(&is_held) == 0 && sem_wait(&may_let_go) == 0);
    CHECK(granule_label_allocated_bytes(tenant) / MIB == 32 && pthread_mutex_unlock(&metrics) == 0);
    return unused;
}

/* A fork waits, in the program's own handler, for a thread that is about to use the profiler. */
static void fork_handlers(void) {
    pthread_t thread;
    uint32_t outside = granule_label_enter(tenant = granule_label_new("tenant"));
    hoard();
    granule_label_leave(outside);
    CHECK(sem_init(&is_held, 0, 0) == 0 && sem_init(&may_let_go, 0, 0) == 0);
    CHECK(pthread_create(&thread, NULL, read_metrics, NULL) == 0 && sem_wait(&is_held) == 0);
    if (fork() == 0) _exit(0);
    CHECK(pthread_join(thread, NULL) == 0);
}

int main(int count, char **all) {
    if (count > 1 && !strcmp(all[1], "fork_handlers")) CHECK(pthread_atfork(before_fork, after_fork, after_fork) == 0);
    CHECK(count > 1 && granule_profile_start(512 << 10) == 0);
    arguments = all + 2;
#define CASE(name) if (!strcmp(all[1], #name)) name()
    CASE(hoard); CASE(redeployed);
    CASE(opened_late); CASE(unloaded); CASE(upgraded); CASE(swapped); CASE(reloaded); CASE(both_in_turn);
    CASE(interrupted); CASE(realigned); CASE(small_stack); CASE(coroutine); CASE(false_table);
    CASE(loader_locked); CASE(loader_busy); CASE(labelled); CASE(fork_handlers);
    CHECK(granule_profile_dump("named.pb.gz") == 0 && granule_profile_dump_unsymbolized("bare.pb.gz") == 0);
    return 0;
}
