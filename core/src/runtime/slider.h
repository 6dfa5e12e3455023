/* Runs a plan that has a sliding window. The plan's own graph runs on one batch of windows after another, bound in
 * place of the caller's data, so it shares the plan's devices, weights and budget. */
#ifndef FOVEA_SLIDER_H
#define FOVEA_SLIDER_H

#include "fitting/windows.h"
#include "runtime/internal.h"

/* Prepares or runs the graph on the root's inputs and the plan's outputs. */
typedef fv_status fv_graph_runner(fv_plan *plan);

typedef struct fv_slider {
    uint64_t key, staged; /* the bindings that it was made for, and the bytes that the plan holds for them */
    fv_windows windows;
    int64_t batch;   /* windows that run together */
    bool is_planned; /* that and the cells have been chosen */
    fv_graph_runner *run_graph;
    int selected; /* the plan's */

    fv_binding *sources; /* the caller's inputs */
    fv_binding *inputs;  /* and the batch */
    fv_outlet *outputs;
    void *scratch; /* for the part of a window that a short input fills */

    fv_progress_fn progress; /* the caller's */
    void *progress_user;
    double done, share; /* of the work: before this batch, and in it */
} fv_slider;

/* Prepares or runs, once the root has its inputs. */
fv_status fv_slider_run(fv_plan *plan, uint64_t key, fv_graph_runner *run_graph);
void fv_slider_destroy(fv_slider *slider);
/* Turns the report of one batch into that of the run. */
void fv_slider_report(const fv_slider *slider, fv_report *report);
/* The one stage of a plan that is prepared for single tiles. */
fv_stage_info fv_slider_stage(const fv_slider *slider);

#endif
