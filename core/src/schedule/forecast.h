/* Bounds inference for the cost model: from the reach of edges alone, the box and the rows of each role of a stage. */
#ifndef FOVEA_FORECAST_H
#define FOVEA_FORECAST_H

#include "schedule/stage.h"

/* The extents of a box. For each, the part of its halo that lies inside the tensor; and its middle and its length with
 * all of the halo, if the sinks' boxes start at 0. */
typedef struct fv_extents {
    double of[FV_MAX_RANK], sides[FV_MAX_RANK], middle[FV_MAX_RANK], length[FV_MAX_RANK];
} fv_extents;

/* Of one role, in the middle strip. */
typedef struct fv_forecast {
    fv_extents box;
    bool resident; /* it is not swept, but a reader is */
    /* In its rows. When the sinks are at row 0 it has made those up to `lead`, and its readers need those from `tail`.
     */
    double band, lead, tail;
    double window;  /* the most that a reader takes at once */
    double quantum; /* the largest band from here to the sinks */
    double slack;   /* held because bands differ */
    int readers;
    double freed; /* bytes of bands that it is the last to read */
} fv_forecast;

/* Fills one for each role. */
void fv_forecast_stage(const fv_stage *stage, fv_forecast forecasts[]);
/* What a box of the group reads of the edge's tensor. */
void fv_read_through(const fv_group *group, const fv_edge *edge, const fv_extents *box, fv_extents *read);

/* Plain comparisons: the library's are calls, and these run in the planner's innermost loop. */
static inline double least(double a, double b) { return a < b ? a : b; }
static inline double most(double a, double b) { return a > b ? a : b; }

#endif
