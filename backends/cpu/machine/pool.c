#include "machine/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    CACHE_LINE = 64,
    SPIN_NANOSECONDS = 500000, /* bridges the gap between two layers, and between two runs in a loop */
    SPINS_BETWEEN_YIELDS = 256,
};

typedef struct {
    alignas(CACHE_LINE) atomic_int_fast64_t next; /* the first task of this share that nobody has taken */
    int64_t end;
    cpu_pool *pool;
    pthread_t thread;
} member;

struct cpu_pool {
    /* Odd while a job is open. A helper enters by raising `helping` and then finding the job still open, so the
     * caller never waits for a thread that the system has not yet run. */
    alignas(CACHE_LINE) atomic_uint phase;
    cpu_task *task;
    const void *context;
    atomic_bool stopping;
    alignas(CACHE_LINE) atomic_int helping;
    alignas(CACHE_LINE) atomic_int sleeping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int size;
    int started;    /* members with a live thread, the caller included */
    unsigned forks; /* `fork_count` when those threads were started */
    member members[];
};

static atomic_uint fork_count;

static void count_fork(void) { atomic_fetch_add(&fork_count, 1); }

static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* One turn of a busy wait. True on the turns that offer the processor to another thread. */
static bool spin(unsigned *turns) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (++*turns % SPINS_BETWEEN_YIELDS) return false;
    sched_yield();
    return true;
}

static void take_tasks(cpu_pool *pool, int worker) {
    for (int turn = 0; turn < pool->size; turn++) {
        member *owner = &pool->members[(worker + turn) % pool->size];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            int64_t index = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (index < owner->end) pool->task(pool->context, index, worker);
        }
    }
}

static unsigned await_change(cpu_pool *pool, unsigned seen) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned turns = 0; atomic_load(&pool->phase) == seen;) {
        if (!spin(&turns) || nanoseconds() < deadline) continue;
        pthread_mutex_lock(&pool->lock);
        atomic_fetch_add(&pool->sleeping, 1);
        while (atomic_load(&pool->phase) == seen) pthread_cond_wait(&pool->wake, &pool->lock);
        atomic_fetch_sub(&pool->sleeping, 1);
        pthread_mutex_unlock(&pool->lock);
    }
    return atomic_load(&pool->phase);
}

static void *help(void *argument) {
    member *self = argument;
    cpu_pool *pool = self->pool;
    for (unsigned phase = 0; !atomic_load(&pool->stopping);) {
        phase = await_change(pool, phase);
        if (phase % 2 == 0) continue;
        atomic_fetch_add(&pool->helping, 1);
        if (atomic_load(&pool->phase) == phase) take_tasks(pool, (int)(self - pool->members));
        atomic_fetch_sub(&pool->helping, 1);
    }
    return NULL;
}

static void advance_and_wake(cpu_pool *pool, unsigned phases) {
    atomic_fetch_add(&pool->phase, phases);
    if (atomic_load(&pool->sleeping) == 0) return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

/* Also called in the child of a fork, which inherits the pool's memory but none of its threads. */
static void start_threads(cpu_pool *pool) {
    pool->forks = atomic_load(&fork_count);
    pool->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    atomic_store(&pool->helping, 0);
    atomic_store(&pool->sleeping, 0);
    /* The helpers inherit this mask, so signals go to the program's own threads, but for faults and a profiler's. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        member *helper = &pool->members[pool->started];
        helper->pool = pool;
        if (pthread_create(&helper->thread, NULL, help, helper)) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int allowed_processors(void) {
    cpu_set_t allowed[8]; /* room for 8,192 processors */
    return sched_getaffinity(0, sizeof allowed, allowed) ? 1 : CPU_COUNT_S(sizeof allowed, allowed);
}

cpu_pool *cpu_pool_create(int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    int size = threads > 0 ? threads : allowed_processors();
    size_t bytes = sizeof(cpu_pool) + (size_t)size * sizeof(member);
    cpu_pool *pool = aligned_alloc(CACHE_LINE, bytes);
    if (!pool) return NULL;
    memset(pool, 0, bytes);
    pool->size = size;
    start_threads(pool);
    if (pool->started == size) return pool;
    cpu_pool_destroy(pool);
    return NULL;
}

void cpu_pool_destroy(cpu_pool *pool) {
    if (pool && pool->forks == atomic_load(&fork_count)) {
        atomic_store(&pool->stopping, true);
        advance_and_wake(pool, 2);
        for (int i = 1; i < pool->started; i++) pthread_join(pool->members[i].thread, NULL);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->lock);
    }
    free(pool);
}

int cpu_pool_size(const cpu_pool *pool) { return pool->size; }

void cpu_pool_run(cpu_pool *pool, int64_t count, cpu_task *task, const void *context) {
    if (count <= 1 || !pool || pool->size == 1) {
        for (int64_t index = 0; index < count; index++) task(context, index, 0);
        return;
    }
    if (pool->forks != atomic_load(&fork_count)) start_threads(pool);
    pool->task = task;
    pool->context = context;
    for (int64_t i = 0, begin = 0; i < pool->size; i++) {
        atomic_store_explicit(&pool->members[i].next, begin, memory_order_relaxed);
        begin += count / pool->size + (i < count % pool->size);
        pool->members[i].end = begin;
    }
    advance_and_wake(pool, 1);
    take_tasks(pool, 0);
    atomic_fetch_add(&pool->phase, 1);
    for (unsigned turns = 0; atomic_load(&pool->helping);) spin(&turns);
}
