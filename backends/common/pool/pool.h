/* A fixed team of threads that runs numbered tasks. One thread uses a pool at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct cpu_pool cpu_pool;

/* `worker` is below the job's `workers`, and no two tasks that run at once share it. */
typedef void cpu_task(const void *context, int64_t index, int worker);
typedef void cpu_range_task(const void *context, int64_t begin, int64_t end, int worker);

/* Work that can be cut anywhere. A range has no more than `most` items, and otherwise a multiple of `grain` if it can.
 */
typedef struct {
    int64_t count, grain, most;
} cpu_items;

/* `threads` counts the caller; 0 means one for each processor that the caller may run on. NULL on failure. */
cpu_pool *cpu_pool_create(int threads);
void cpu_pool_destroy(cpu_pool *pool);
int cpu_pool_size(const cpu_pool *pool);

/* Runs tasks 0 to `count` - 1 on the first `workers` threads, and returns when all have ended. Each starts on its own
 * contiguous share, so that successive layers find their data in the same core's cache, and then helps the others. */
void cpu_pool_run(cpu_pool *pool, int workers, int64_t count, cpu_task *task, const void *context);
/* Likewise, but each range is half of what is left of its share, so that cores of unlike speeds end together. Which
 * ranges there are does not depend on who takes them. */
void cpu_pool_divide(cpu_pool *pool, int workers, cpu_items items, cpu_range_task *task, const void *context);
/* Has a helper call `errand` before it takes further tasks, and returns at once. The others take its share of any job
 * meanwhile. False if there is no helper, or too many errands wait. */
bool cpu_pool_delegate(cpu_pool *pool, void (*errand)(void *user), void *user);

static inline void cpu_divide_alone(cpu_items items, cpu_range_task *task, const void *context) {
    for (int64_t begin = 0; begin < items.count; begin += items.most)
        task(context, begin, items.count - begin > items.most ? begin + items.most : items.count, 0);
}
