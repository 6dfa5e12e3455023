/* What the compute layer knows of the processor that it runs on. */
#pragma once

#include "pool.h"
#include "simd/routines.h"

enum { CPU_TRAIL_BITS = 8 };

/* The order in which one worker has met packed weights, so that a layer can fetch the next one's. They may have been
 * freed since, or share a slot with others: the addresses are only ever prefetched. */
typedef struct {
    const float *panels; /* the latest */
    cpu_lookahead successors[1 << CPU_TRAIL_BITS];
} cpu_trail;

/* Whether a method may expand the weights: where that is fastest, always in the same way, or never. */
typedef enum { CPU_ANY_FORM, CPU_EXPANDED_FORM, CPU_PLAIN_FORM } cpu_weight_form;

typedef struct {
    const cpu_isa *isa;
    cpu_pool *pool;
    int64_t threads;        /* that a step may use: the first of the pool's */
    int64_t cache_floats;   /* in the second-level cache of one core */
    int64_t scratch_floats; /* that a step should stay under, all workers together; it may be 0 */
    cpu_trail *trails;      /* one for each worker, or NULL */
    cpu_weight_form form;   /* for one step */
    bool bfloats;           /* whether layers may round their operands to bfloat16 */
} cpu_machine;

/* The best instruction set that this processor has, or the one called `name`: NULL if that cannot run here. */
const cpu_isa *cpu_find_isa(const char *name);
bool cpu_has_bfloats(const cpu_isa *isa);
int64_t cpu_cache_bytes(void);

/* How many threads can have `worker_floats` of scratch each: at least one. */
static inline int64_t cpu_affordable_threads(const cpu_machine *machine, int64_t worker_floats) {
    return cpu_max(1, cpu_min(machine->threads, machine->scratch_floats / cpu_max(1, worker_floats)));
}

static inline void cpu_for_tasks(const cpu_machine *machine, int64_t count, cpu_task *task, const void *context) {
    cpu_pool_run(machine->pool, (int)machine->threads, count, task, context);
}

/* Whether a task is about the last of those that a worker starts on. */
static inline bool cpu_ends_share(const cpu_machine *machine, int64_t index, int64_t count) {
    return (index + 1) * machine->threads % count < machine->threads;
}

/* Roughly what it takes to hand a job to some threads and to hear from them all. */
static inline double cpu_meeting_cycles(int64_t threads) { return threads > 1 ? 400 * (double)(1 + threads) : 0; }

/* How many tasks to cut `work` into, where a unit is about one multiplication and addition of a float. */
int64_t cpu_task_count(const cpu_machine *machine, double work);

/* Covers [0, count) with ranges on all threads. `work` is the cost of one item. */
void cpu_for_ranges(const cpu_machine *machine, int64_t count, int64_t work, cpu_range_task *task, const void *context);
