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

enum { MOST_ITEMS = 300 };

/* Gives each item the length of its range. */
static void measure_range(const void *lengths, int64_t begin, int64_t end, int worker) {
    (void)worker;
    for (int64_t i = begin; i < end; i++) ((int64_t *)lengths)[i] += end - begin;
}

Test(compute_pool, ranges_cover_each_item_once_and_are_the_same_every_time) {
    cpu_pool *pool = cpu_pool_create(THREADS);
    uint64_t seed = 2;
    int faults = 0;
    for (int round = 0; round < 2000; round++) {
        int64_t lengths[2][MOST_ITEMS] = {0};
        const int workers = 1 + (int)random_below(&seed, cpu_pool_size(pool));
        const cpu_items items = {random_below(&seed, MOST_ITEMS), 1 + random_below(&seed, 9),
                                 1 + random_below(&seed, 60)};
        for (int i = 0; i < 2; i++) cpu_pool_divide(pool, workers, items, measure_range, lengths[i]);
        int64_t end = 0;
        for (int64_t i = 0, length = 0; i < MOST_ITEMS; i++) {
            if (i == end) end += length = lengths[0][i];
            faults += lengths[0][i] != length || lengths[1][i] != length || length > items.most;
        }
        faults += end != items.count;
    }
    cr_assert_eq(faults, 0);
    cpu_pool_destroy(pool);
}

Test(compute_pool, ranges_shrink_towards_the_end_of_a_share) {
    cpu_pool *pool = cpu_pool_create(2);
    int64_t lengths[128] = {0};
    const bool shared = cpu_pool_size(pool) == 2;
    cpu_pool_divide(pool, 2, (cpu_items){128, 6, 32}, measure_range, lengths);
    cr_assert(lengths[0] == (shared ? 30 : 32) && lengths[32] == (shared ? 18 : 32) &&
              lengths[63] == (shared ? 4 : 32) && lengths[64] == lengths[0]);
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
