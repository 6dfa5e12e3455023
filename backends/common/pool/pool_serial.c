/* The pool of a build without threads: the caller does all the work. */
#include "pool.h"

struct cpu_pool {
    int size;
};

cpu_pool *cpu_pool_create(int threads) {
    static cpu_pool only = {.size = 1};
    (void)threads;
    return &only;
}

void cpu_pool_destroy(cpu_pool *pool) { (void)pool; }

int cpu_pool_size(const cpu_pool *pool) { return pool->size; }

void cpu_pool_run(cpu_pool *pool, int workers, int64_t count, cpu_task *task, const void *context) {
    (void)pool, (void)workers;
    for (int64_t index = 0; index < count; index++) task(context, index, 0);
}

void cpu_pool_divide(cpu_pool *pool, int workers, cpu_items items, cpu_range_task *task, const void *context) {
    (void)pool, (void)workers;
    cpu_divide_alone(items, task, context);
}

bool cpu_pool_delegate(cpu_pool *pool, void (*errand)(void *user), void *user) {
    (void)pool, (void)errand, (void)user;
    return false;
}
