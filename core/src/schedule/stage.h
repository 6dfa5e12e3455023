/* Stages. Some groups are kept: their results are stored whole. A stage computes some kept groups, its sinks, from the
 * graph's inputs and from what earlier stages stored; the groups in between exist only a band at a time.
 *
 * The domain of one sink, the leader, is cut into strips, and the other sinks follow it. Strips are independent, so
 * the halos between them are computed twice. Each is computed at once, or swept along one axis in bands. */
#ifndef FOVEA_STAGE_H
#define FOVEA_STAGE_H

#include "schedule/pipeline.h"

enum { FV_STORED = -1 };

/* A group's part in a stage. */
typedef struct fv_role {
    fv_group *group;
    bool sink;
    size_t first_edge;  /* its place in the stage's `makers` */
    size_t last_reader; /* a role; its own if nothing in the stage reads it */
    int axis;           /* along which it is swept, or FV_NO_AXIS */
    int64_t band;       /* rows a firing */
} fv_role;

typedef struct fv_stage {
    VECTOR(fv_role) roles; /* in the order of the graph */
    VECTOR(int) makers;    /* for each edge of each role: a role, or FV_STORED */
    size_t leader;
    fv_shape strip;
    uint64_t scratch_limit;
    bool double_buffered; /* on the device, where bands come from the host and go to it */
} fv_stage;

typedef VECTOR(fv_stage) fv_stage_list;

static inline fv_group *fv_leader(const fv_stage *stage) { return stage->roles.items[stage->leader].group; }
static inline int fv_sweep_axis(const fv_stage *stage) { return stage->roles.items[stage->leader].axis; }
static inline int fv_maker_of(const fv_stage *stage, const fv_role *role, const fv_edge *edge) {
    return stage->makers.items[role->first_edge + (size_t)(edge - role->group->edges.items)];
}

/* Marks on the groups, by position, for making stages. */
typedef struct fv_mark {
    bool kept;
    int role; /* one more than its number, while a stage is collected */
} fv_mark;

/* Fills a stage, new or used, with the kept groups among positions [first, end) and those behind them that are not
 * kept. It starts as one strip, not swept. */
fv_status fv_stage_collect(const fv_pipeline *pipeline, fv_mark marks[], size_t first, size_t end, fv_stage *stage);
void fv_stage_free(fv_stage *stage);
void fv_stage_list_clear(fv_stage_list *stages);
/* The group that reads the pipeline's `by_rows`, if it is in the stage; otherwise NULL. */
const fv_group *fv_row_taker(const fv_pipeline *pipeline, const fv_stage *stage);

/* ---- Strips ---- */

/* What the planner may choose. Extents between the two are best multiples of the third. */
typedef struct fv_strip_limits {
    fv_shape least, largest, alignment;
} fv_strip_limits;

/* `halos` is scratch, with an entry for each role. */
fv_strip_limits fv_limit_strips(const fv_pipeline *pipeline, const fv_stage *stage, double halos[]);

/* Strips are indexed on each axis of the leader. */
static inline int64_t fv_strips_on(const fv_stage *stage, int64_t axis) {
    return fv_ceil_div(fv_leader(stage)->domain.dims[axis], stage->strip.dims[axis]);
}
int64_t fv_strip_count(const fv_stage *stage);
/* The box of a sink's domain that belongs to a strip. It may be empty. */
fv_region fv_owned_box(const fv_stage *stage, const fv_group *sink, const int64_t index[]);
/* The largest strip that is furthest from the borders. */
void fv_middle_strip(const fv_stage *stage, int64_t index[]);
/* Steps on to the next strip, merged axes fastest; false after the last. */
bool fv_next_strip(const fv_stage *stage, int64_t index[]);

/* ---- Bands ---- */

/* Sweeps the stage along an axis of its leader, or FV_NO_AXIS: with it go all groups whose readers go. Gives the rows
 * of the tallest, 0 if none. */
int64_t fv_assign_axes(fv_stage *stage, int axis);
/* The tallest groups get `band` rows. The bands of shorter ones shrink with their rates, to the power of `taper`. */
void fv_assign_bands(fv_stage *stage, int64_t tallest, int64_t band, double taper);

#endif
