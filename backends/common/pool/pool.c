#include "pool.h"

#include <fovea/platform.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

enum {
    CACHE_LINE = 64,
    SPIN_NANOSECONDS = 500000, /* bridges the gap between two layers, and between two runs in a loop */
    SPINS_BETWEEN_YIELDS = 256,
    MOST_ERRANDS = 8,
};

/* Handing out a job writes one cache line. Each member works out its own share, claims its items in a line of its own
 * and reports in another, so the caller never waits for a thread that the system has not yet run. */
typedef struct {
    alignas(CACHE_LINE) _Atomic uint64_t
        claimed; /* the items of this share that are taken, counted from its job's `base` */
    alignas(CACHE_LINE) _Atomic uint64_t done; /* the items that this member has ever run */
    cpu_pool *pool;
    fv_thread *thread;
} member;

typedef void any_task(void);

typedef struct {
    uint64_t base;   /* the items of all earlier jobs, which also tells this one from them */
    cpu_items items; /* with no grain, each is a cpu_task; otherwise the task is a cpu_range_task */
    int workers;
    any_task *task;
    const void *context;
} job;

typedef struct {
    void (*run)(void *user);
    void *user;
} chore;

struct cpu_pool {
    /* A sequence lock: odd while the job is being written. */
    alignas(CACHE_LINE) atomic_uint phase;
    atomic_int workers;
    _Atomic uint64_t base;
    _Atomic int64_t count, grain, most;
    _Atomic(any_task *) task;
    _Atomic(const void *) context;
    atomic_bool stopping;
    atomic_int errand_count; /* changes under the lock */

    alignas(CACHE_LINE) atomic_int sleeping;
    int waker; /* the caller's processor when it last woke the helpers; under the lock */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    chore errands[MOST_ERRANDS];
    int size;
    int started;                         /* members with a live thread, the caller included */
    uint32_t generation;                 /* of the process that started those threads */
    void *block;                         /* that holds the pool */
    alignas(CACHE_LINE) uint64_t issued; /* the items of all jobs so far */
    member members[];
};

#define PEEK(object) atomic_load_explicit(&(object), memory_order_acquire)
#define POST(object, value) atomic_store_explicit(&(object), value, memory_order_release)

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

static int64_t next_size(const cpu_items *items, int64_t left) {
    if (!items->grain) return 1;
    const int64_t half = (left + items->grain) / (2 * items->grain) * items->grain;
    const int64_t size = !half || 2 * (left - half) < items->grain ? left : half;
    return size < items->most ? size : items->most;
}

static void run_items(const job *work, int64_t first, int64_t count, int worker) {
    if (work->items.grain)
        ((cpu_range_task *)work->task)(work->context, first, first + count, worker);
    else
        ((cpu_task *)work->task)(work->context, first, worker);
}

/* Runs what is left of one member's share. A job that has ended has nothing left, however late a helper comes to it. */
static void take_share(cpu_pool *pool, const job *work, int owner, int worker) {
    const int64_t least = work->items.count / work->workers, longer = work->items.count % work->workers;
    const int64_t first = owner * least + (owner < longer ? owner : longer);
    const uint64_t end = work->base + (uint64_t)(least + (owner < longer));
    _Atomic uint64_t *claimed = &pool->members[owner].claimed;
    uint64_t done = 0;
    for (uint64_t seen = PEEK(*claimed); seen < end;) {
        const uint64_t next = seen > work->base ? seen : work->base;
        const uint64_t size = (uint64_t)next_size(&work->items, (int64_t)(end - next));
        if (!atomic_compare_exchange_weak(claimed, &seen, next + size)) continue;
        run_items(work, first + (int64_t)(next - work->base), (int64_t)size, worker);
        seen = next + size;
        done += size;
    }
    if (done) POST(pool->members[worker].done, PEEK(pool->members[worker].done) + done);
}

/* Where each has one task, only the caller looks for those that are left. */
static void take_tasks(cpu_pool *pool, const job *work, int worker) {
    const int64_t longest = (work->items.count + work->workers - 1) / work->workers;
    const int shares = worker == 0 || next_size(&work->items, longest) < longest ? work->workers : 1;
    for (int turn = 0; turn < shares; turn++) take_share(pool, work, (worker + turn) % work->workers, worker);
}

static unsigned await_change(cpu_pool *pool, unsigned seen) {
    int64_t deadline = fv_nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned turns = 0; atomic_load(&pool->phase) == seen;) {
        if (!spin(&turns) || fv_nanoseconds() < deadline) continue;
        pthread_mutex_lock(&pool->lock);
        atomic_fetch_add(&pool->sleeping, 1);
        while (atomic_load(&pool->phase) == seen) pthread_cond_wait(&pool->wake, &pool->lock);
        atomic_fetch_sub(&pool->sleeping, 1);
        const int waker = pool->waker;
        pthread_mutex_unlock(&pool->lock);
        /* Linux may wake a thread beside its waker, and leave the two to share a core for tens of milliseconds. */
        if (waker >= 0 && waker == fv_processor_number()) fv_leave_processor();
    }
    return atomic_load(&pool->phase);
}

static void run_errands(cpu_pool *pool) {
    while (atomic_load(&pool->errand_count)) {
        pthread_mutex_lock(&pool->lock);
        const chore next = pool->errand_count ? pool->errands[--pool->errand_count] : (chore){0};
        pthread_mutex_unlock(&pool->lock);
        if (next.run) next.run(next.user);
    }
}

static void help(void *argument) {
    member *self = argument;
    cpu_pool *pool = self->pool;
    const int worker = (int)(self - pool->members);
    for (unsigned phase = 0; !atomic_load(&pool->stopping);) {
        phase = await_change(pool, phase);
        run_errands(pool);
        const job work = {PEEK(pool->base),
                          {PEEK(pool->count), PEEK(pool->grain), PEEK(pool->most)},
                          PEEK(pool->workers),
                          PEEK(pool->task),
                          PEEK(pool->context)};
        if (phase % 2 == 0 && PEEK(pool->phase) == phase && worker < work.workers) take_tasks(pool, &work, worker);
    }
    run_errands(pool);
}

static void announce(cpu_pool *pool, const job *work) {
    POST(pool->phase, PEEK(pool->phase) | 1);
    POST(pool->base, work->base);
    POST(pool->count, work->items.count);
    POST(pool->grain, work->items.grain);
    POST(pool->most, work->items.most);
    POST(pool->workers, work->workers);
    POST(pool->task, work->task);
    POST(pool->context, work->context);
    atomic_fetch_add(&pool->phase, 1);
    if (atomic_load(&pool->sleeping) == 0) return;
    pthread_mutex_lock(&pool->lock);
    pool->waker = fv_processor_number();
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static uint64_t items_done(cpu_pool *pool) {
    uint64_t total = 0;
    for (int i = 0; i < pool->size; i++) total += PEEK(pool->members[i].done);
    return total;
}

/* Also called in the child of a fork, which inherits the pool's memory but none of its threads. */
static void start_threads(cpu_pool *pool) {
    pool->generation = fv_process_generation();
    pool->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    atomic_store(&pool->workers, 0);
    atomic_store(&pool->members[0].done, PEEK(pool->members[0].done) + pool->issued - items_done(pool));
    atomic_store(&pool->sleeping, 0);
    atomic_store(&pool->errand_count, 0);
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        member *helper = &pool->members[pool->started];
        helper->pool = pool;
        fv_thread_forget(helper->thread);
        if (fv_thread_start(help, helper, &helper->thread)) break;
    }
}

cpu_pool *cpu_pool_create(int threads) {
    const int size = threads > 0 ? threads : fv_processor_count();
    char *block = calloc(1, CACHE_LINE + sizeof(cpu_pool) + (size_t)size * sizeof(member));
    if (!block) return NULL;
    cpu_pool *pool = (cpu_pool *)(block + CACHE_LINE - (uintptr_t)block % CACHE_LINE);
    pool->block = block;
    pool->size = size;
    pool->waker = -1;
    start_threads(pool);
    if (pool->started == size) return pool;
    cpu_pool_destroy(pool);
    return NULL;
}

void cpu_pool_destroy(cpu_pool *pool) {
    if (!pool) return;
    if (pool->generation == fv_process_generation()) {
        atomic_store(&pool->stopping, true);
        announce(pool, &(job){0});
        for (int i = 1; i < pool->started; i++) fv_thread_join(pool->members[i].thread);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->lock);
    } else {
        for (int i = 1; i < pool->size; i++) fv_thread_forget(pool->members[i].thread);
    }
    free(pool->block);
}

int cpu_pool_size(const cpu_pool *pool) { return pool->size; }

static void run_job(cpu_pool *pool, int workers, cpu_items items, any_task *task, const void *context) {
    if (pool->generation != fv_process_generation()) start_threads(pool);
    const job work = {pool->issued, items, items.count < workers ? (int)items.count : workers, task, context};
    pool->issued += (uint64_t)items.count;
    announce(pool, &work);
    take_tasks(pool, &work, 0);
    for (unsigned turns = 0; items_done(pool) != pool->issued;) spin(&turns);
}

void cpu_pool_run(cpu_pool *pool, int workers, int64_t count, cpu_task *task, const void *context) {
    if (count > 1 && workers > 1)
        run_job(pool, workers, (cpu_items){.count = count}, (any_task *)task, context);
    else
        for (int64_t index = 0; index < count; index++) task(context, index, 0);
}

void cpu_pool_divide(cpu_pool *pool, int workers, cpu_items items, cpu_range_task *task, const void *context) {
    if (items.count > 1 && workers > 1)
        run_job(pool, workers, items, (any_task *)task, context);
    else
        cpu_divide_alone(items, task, context);
}

bool cpu_pool_delegate(cpu_pool *pool, void (*errand)(void *user), void *user) {
    if (pool->generation != fv_process_generation()) start_threads(pool);
    if (pool->started == 1 || atomic_load(&pool->errand_count) == MOST_ERRANDS) return false;
    pthread_mutex_lock(&pool->lock);
    pool->errands[pool->errand_count++] = (chore){errand, user};
    pthread_mutex_unlock(&pool->lock);
    announce(pool, &(job){0});
    return true;
}
