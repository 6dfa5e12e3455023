#include "compute/loops.h"
#include "support/support.h"

#include <stdatomic.h>

enum { THREADS = 5, MOST_TASKS = 23 };

typedef struct {
    int workers;
    int *runs;
    atomic_int *busy, *faults;
} tally;

static void count_run(const void *context, int64_t index, int worker) {
    const tally *t = context;
    if (worker >= t->workers || atomic_fetch_add(&t->busy[worker], 1)) atomic_fetch_add(t->faults, 1);
    t->runs[index]++;
    for (volatile int64_t wait = index % 3 * 300; wait; wait--) {
    }
    atomic_fetch_sub(&t->busy[worker], 1);
}

Test(compute_pool, each_task_runs_once_on_a_worker_of_its_job) {
    cpu_pool *pool = cpu_pool_create(THREADS);
    atomic_int busy[THREADS] = {0}, faults = 0;
    uint64_t seed = 1;
    cr_assert(pool);
    for (int round = 0; round < 5000; round++) {
        int runs[MOST_TASKS] = {0};
        const int workers = 1 + (int)random_below(&seed, cpu_pool_size(pool));
        const int64_t count = random_below(&seed, MOST_TASKS + 1);
        cpu_pool_run(pool, workers, count, count_run, &(tally){workers, runs, busy, &faults});
        for (int i = 0; i < MOST_TASKS; i++) faults += runs[i] != (i < count);
    }
    cr_assert_eq(faults, 0);
    cpu_pool_destroy(pool);
}

static void count_errand(void *count) { atomic_fetch_add((atomic_int *)count, 1); }

Test(compute_pool, each_errand_that_is_taken_runs_once_between_jobs) {
    for (int threads = 1; threads <= 3; threads++) {
        cpu_pool *pool = cpu_pool_create(threads);
        atomic_int busy[THREADS] = {0}, faults = 0, done = 0;
        int taken = 0, runs[MOST_TASKS] = {0};
        for (int round = 0; round < 200; round++) {
            taken += cpu_pool_delegate(pool, count_errand, &done);
            cpu_pool_run(pool, cpu_pool_size(pool), MOST_TASKS, count_run, &(tally){threads, runs, busy, &faults});
        }
        cr_assert_eq(taken > 0, cpu_pool_size(pool) > 1);
        cpu_pool_destroy(pool);
        for (int i = 0; i < MOST_TASKS; i++) faults += runs[i] != 200;
        cr_assert(done == taken && !faults);
    }
}
