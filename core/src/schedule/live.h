/* A sweep that the input pushes along, where otherwise the output pulls it.
 *
 * The length of a live input is not known, so the graph is given a long one whose end is never reached: before that,
 * the sweep moves back by a whole number of periods. When the input ends, a sweep of the true length takes over. */
#ifndef FOVEA_LIVE_H
#define FOVEA_LIVE_H

#include "schedule/sweep.h"

/* A multiple of the usual strides, and exact in a float32 even when doubled. */
enum { FV_LIVE_LENGTH = 4096 * 9 * 25 * 7 };

/* Of one task. */
typedef struct fv_pace {
    double stride;     /* rows of the input for each of its own; 0 if it does not depend on the input */
    int64_t reserve;   /* its last rows, which a reader may need once they turn out to be the last of all */
    int64_t reachable; /* the end of the rows that fv_live_reach() last found computable */
} fv_pace;

typedef struct fv_live {
    fv_pipeline pipeline;
    fv_stage stage;
    fv_sweep sweep;
    const fv_tensor *input;
    int axis;
    fv_pace *paces;
    int64_t period; /* rows of the input after which every task is in the same phase again */
    /* Chunks of one length repeat a tick. These stand for the positions that were last reached from, and aimed from. */
    uint64_t reached, aimed;
} fv_live;

/* Takes the lowered graph, even on failure; the caller frees the result either way. Nothing is swept yet, so a tick
 * would compute everything. */
fv_status fv_live_init(fv_live *live, fv_engine *engine, fv_graph *graph, int input, int axis);
void fv_live_free(fv_live *live);
/* Sweeps all that depends on the input, or refuses a node that needs the whole axis. */
fv_status fv_live_follow(fv_live *live);
/* Sweeps as `model` does, which has another length. Refuses a node that does not compute the same rows in both. */
fv_status fv_live_imitate(fv_live *live, fv_live *model);
/* Goes on from where `model` is, and takes its rings. */
void fv_live_take_over(fv_live *live, fv_live *model);

/* Finds how far each task can get with that many rows of the input. */
void fv_live_reach(fv_live *live, int64_t rows);
/* Begins the tick that takes each task that far. */
void fv_live_tick(fv_live *live);
/* Between ticks, when the input has so many rows: by how many, in whole periods, it can move back. */
int64_t fv_live_excess(const fv_live *live, int64_t rows);
/* Between ticks: moves every position back, by that many rows of the input. */
void fv_live_move_back(fv_live *live, int64_t rows);
/* Whether every task has made a few rows, so that the graph has the same nodes at the length so far. */
bool fv_live_is_warm(const fv_live *live);

static inline fv_pace *fv_pace_of(const fv_live *live, const fv_task *task) {
    return &live->paces[task - live->sweep.tasks.items];
}

#endif
