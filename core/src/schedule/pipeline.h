/* A pipeline: a graph of fixed shapes as the scheduler sees it. Its nodes are gathered into groups, each of which is
 * computed a box at a time, and its axes into dimensions, each of which is cut or swept as one. */
#ifndef FOVEA_PIPELINE_H
#define FOVEA_PIPELINE_H

#include "program/engine.h"
#include "schedule/flat_axes.h"

typedef struct fv_group fv_group;

/* How an axis of a group leads to an axis of a tensor that it reads. Away from the borders, elements [p, q) read
 * [rate * p + lead - halo, rate * q + lead). This guides choices only: the boxes that are computed come from hooks. */
typedef struct fv_reach {
    int axis; /* FV_NO_AXIS if the box that is read does not move */
    double rate, lead, halo;
} fv_reach;

/* A tensor that a group reads from outside itself. */
typedef struct fv_edge {
    const fv_tensor *tensor;
    fv_group *maker;             /* NULL for an input of the graph */
    fv_shape extents;            /* of what the whole group reads */
    int64_t origin[FV_MAX_RANK]; /* and where that starts */
    fv_reach reach[FV_MAX_RANK]; /* for each axis of the group */

    fv_region needed; /* by the box last inferred */
    fv_region given;  /* to the nodes, which cut out what they need */
} fv_edge;

/* A node of a group. */
typedef struct fv_member {
    const fv_node *node;
    bool croppable;
    double arithmetic; /* for each element of its first output, or of its input if it merges */
    struct fv_source {
        struct fv_member *member;
        fv_edge *edge;
    } * sources; /* of each input; neither for a constant */

    /* In the box last inferred. */
    bool active;
    fv_region output, *inputs;
    int64_t phase[FV_MAX_RANK];
} fv_member;

typedef struct fv_group_axis {
    bool local;     /* a part of the axis takes a part of the work */
    int dimension;  /* an index into the pipeline's */
    int64_t period; /* boxes that start and end at multiples of it waste no work */
    int64_t grain;  /* elements for each of the heaviest member's */
    bool folded;    /* an element holds several rows of the image, as a window of attention does */
    double rim;     /* elements that a box computes beyond its ends, and drops */
} fv_group_axis;

/* Why a result may be worth keeping although no cut passes through it. It is read far from where it is made, so that
 * the axis can only be swept, or cut, once it is kept. The later reasons matter less often. */
typedef enum fv_pin {
    FV_NO_PIN,
    FV_PIN_KEYS,        /* every part of a reader takes the same large box of it, as of attention's keys */
    FV_PIN_FAR_ROWS,    /* the thin slice that a roll carries from one end of the outermost axis to the other */
    FV_PIN_FAR_COLUMNS, /* likewise on another axis */
} fv_pin;

/* A node, its root, with the nodes before it that only the group reads, and each element about once. */
struct fv_group {
    VECTOR(fv_member) members; /* in order, the root last */
    VECTOR(fv_edge) edges;
    const fv_node *root;
    size_t last_use; /* the position of its last reader; past the end for a graph output */

    fv_merge merge; /* set for a reduction that is done in parts */
    uint32_t merged_axes;
    size_t after_merge; /* one past the position of the last merge that it depends on, or 0 */
    bool generated;     /* made from shapes alone, as a mask is: every stage that reads it makes it */
    fv_pin pin;
    bool continued; /* a recurrence that a live stream runs in parts */
    fv_continuation continuation;

    fv_shape
        domain; /* what boxes are cut from: the root's output, its input if it merges, a scalar if it cannot crop */
    fv_group_axis axes[FV_MAX_RANK];

    /* For the cost model: the first three for each element of the domain. */
    double arithmetic, result_bytes, interior_bytes, weight_bytes, elements;
    double dilation; /* of its window, if it has one, on the last axis; otherwise 1 */
};

/* The axes, of any groups, along which boxes move together. */
typedef struct fv_dimension {
    bool has_halo, slices_weights;
    double largest; /* the fraction of it that the user's tile allows */
} fv_dimension;

typedef struct fv_pipeline {
    fv_engine *engine;
    fv_graph *graph;
    fv_graph *flat; /* the graph as it was given, if the other is that unflattened */
    fv_unflattened unflattened;
    VECTOR(fv_group) groups; /* in the order of the graph; an index is a position */
    VECTOR(fv_dimension) dimensions;
    bool live;                /* for a stream, which runs recurrences in parts */
    bool threaded;            /* all its kernels run on the host, on several threads */
    const fv_tensor *by_rows; /* an input of a trace whose rows can be read just once, in order; or NULL */
    fv_tensor **parts;        /* by tensor id: scratch for building pieces, all NULL in between */
} fv_pipeline;

/* Rewrites a graph so that what is local is seen to be, and what is global comes down to reductions. Only if
 * `fully` does attention over many keys become private operators, and a Softmax over the image two reductions. */
fv_status fv_expose_locality(fv_engine *engine, fv_graph *graph, bool fully);
/* Whether one output element reads so much of input 0 that a box should not have to hold it. The user's tile may
 * have no axes. */
bool fv_reads_widely(const fv_node *node, const fv_shape *tile);

bool fv_can_continue(const fv_node *node, fv_continuation *how);

/* Takes the graph, even on failure. The caller frees the pipeline either way. */
fv_status fv_pipeline_init(fv_pipeline *pipeline, fv_engine *engine, fv_graph *graph, bool live);
void fv_pipeline_free(fv_pipeline *pipeline);
/* Parts of the above. The first finds the reach of each edge, and from those the dimensions; the second, for each
 * group, `after_merge`, `generated` and `pin`. */
fv_status fv_find_dimensions(fv_pipeline *pipeline);
void fv_find_dependences(fv_pipeline *pipeline);
/* FV_NO_PIN unless it is the thin slice of a roll, or a transposition of that. */
fv_pin fv_pin_of_roll(const fv_node *node);

static inline fv_member *fv_group_root(const fv_group *group) { return vector_last(&group->members); }
static inline bool fv_merges_along(const fv_group *group, int axis) {
    return axis >= 0 && group->merged_axes >> axis & 1;
}
/* Its first local axis in that dimension, or FV_NO_AXIS. */
int fv_group_axis_in(const fv_group *group, int dimension);

/* ---- Bounds inference ---- */

/* Works out, backward from a box of the domain, the box of each member and of each edge. */
void fv_infer_bounds(fv_group *group, const fv_region *box);
/* Boxes last inferred with equal keys are computed by the same nodes. */
uint64_t fv_bounds_key(const fv_group *group);
/* Of where `box` lies in `outer`, or in its tensor if that is NULL. */
uint64_t fv_hash_box(uint64_t key, const fv_region *box, const fv_region *outer);
double fv_bounds_arithmetic(const fv_group *group);
/* The box of a member's input that the group holds, of which the member may read less. */
const fv_region *fv_held_box(const fv_member *member, int port);
/* Whether the member reads just a part of the weights on that port, which ties its nodes to their position. */
bool fv_slices_weights(const fv_member *member, int port);

/* Whether the group gives that output of its root. A merge needs all, used or not. */
static inline bool fv_is_result(const fv_group *group, const fv_tensor *output) {
    return group->merge || fv_tensor_is_used(output);
}
/* The box of a result that a box of the domain yields, and the other way round. */
fv_region fv_result_box(const fv_group *group, const fv_tensor *result, const fv_region *box);
fv_region fv_domain_box(const fv_group *group, const fv_tensor *result, const fv_region *box);
/* The box of one of a member's outputs that it computes. */
fv_region fv_computed_box(const fv_member *member, const fv_tensor *output);
/* The part of the merged axes that a box of the domain covers. */
double fv_merged_fraction(const fv_group *group, const fv_region *box);

#endif
