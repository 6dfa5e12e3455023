/* A plan is a tree of caches. A segment is a graph; a variant of it is compiled for one set of input shapes. Where a
 * shape depends on run-time values, the variant runs what it can and leaves the rest to a segment of its own. */
#ifndef FOVEA_PLAN_INTERNAL_H
#define FOVEA_PLAN_INTERNAL_H

#include "runtime/executor.h"
#include "runtime/sequels.h"

#include <stdatomic.h>

typedef struct fv_segment {
    fv_graph *graph;
    fv_binding *inputs; /* of the current run */
    int depth;
} fv_segment;

enum { FV_NOT_AN_OUTPUT = -1 };

typedef struct fv_variant {
    const fv_segment *segment;
    const fv_graph *blueprint; /* that it is made from, or NULL */
    uint64_t key, last_run;

    fv_program *program; /* one of the two */
    fv_runner *runner;
    double arithmetic; /* untiled */
    fv_shape fitted;   /* of the largest input, if that is padded */
    uint64_t staged;   /* bytes of whole tensors that the plan holds for it outside the arena */

    size_t result_count;
    fv_binding *results;
    int *destinations; /* for each result, an output of the plan or FV_NOT_AN_OUTPUT */

    fv_segment rest; /* its graph is NULL if nothing is left */
    size_t *feeds;   /* for each input of the rest, an index into this segment's inputs followed by the results */
} fv_variant;

typedef struct fv_outlet {
    fv_binding bound;
    bool shape_given;
    size_t capacity; /* of a bound buffer; SIZE_MAX if not known */
    fv_array result; /* its dtype is FV_NO_DTYPE until the shape is known */
} fv_outlet;

/* Memory that is handed out in the same order in each run, and so is allocated only in the first. */
typedef struct fv_blocks {
    VECTOR(fv_block) list;
    size_t used;
    uint64_t bytes;
} fv_blocks;

/* For the inputs of one build. It is drawn when they come in a second size. */
typedef struct fv_blueprint {
    uint64_t builds;
    bool wanted, drawn; /* a first size has been compiled whole; a second has come */
    fv_graph *graph;    /* NULL until then, and if it would change the program */
} fv_blueprint;

struct fv_plan {
    fv_engine engine;
    fv_segment root;
    fv_sequels sequels;
    VECTOR(fv_blueprint) blueprints;
    fv_binding *inputs; /* as bound; the dtype is FV_NO_DTYPE where none is */
    fv_outlet *outputs;
    int selected; /* the only output to compute, or FV_NOT_AN_OUTPUT */
    fv_region selection;

    VECTOR(fv_variant *) variants;
    VECTOR(fv_variant *) trail; /* those of the last run */
    uint64_t runs;
    bool dry; /* preparing, not running */

    struct fv_slider *slider; /* of the last run, if that had a sliding window */
    fv_shape cell;            /* the tile, if single tiles of that are wanted */
    fv_span only_cells;       /* that this run is to compute; empty for all */

    struct fv_team *team; /* if it leads one */
    /* Of a member: the box that it computes of each result, and its part of what the leader holds. */
    const fv_region *parts;
    size_t part_count;
    uint64_t reserved;

    fv_schedule_use use;
    atomic_bool in_use;

    /* Whole tensors: results with nowhere else to go, and copies of inputs that a run would overwrite. */
    fv_blocks results, shelters;
    uint64_t staged; /* bytes of both in use, and of dynamic nodes' outputs */

    fv_pool spare_pool;  /* trades places with the engine's */
    uint64_t pool_lived; /* bytes that were still needed when it last did */

    fv_report report;
    fv_stage_info stage;
    fv_step_info step;
};

/* Takes the graph, even on failure. The caller frees the segment, also on failure. */
fv_status fv_segment_init(fv_segment *segment, fv_graph *graph, int depth);
void fv_segment_free(fv_segment *segment);
/* Whether the input's value decides shapes, so that variants are compiled for values of it. */
bool fv_input_is_static(const fv_tensor *input);

/* Gives the inputs these types and shapes, and those that decide shapes these values. */
fv_status fv_declare_inputs(fv_graph *graph, const fv_binding inputs[]);
/* Infers and folds the graph, replacing nodes by their bodies where that tells more of their shapes. */
fv_status fv_specialise(fv_engine *engine, fv_graph *graph);

/* The same at the declared shapes, which must decide all others. `product` names what needs that, as "an export". */
fv_status fv_fix_shapes(fv_engine *engine, fv_graph *graph, const char *product);

/* For the segment's current inputs. */
fv_status fv_variant_create(fv_plan *plan, const fv_segment *segment, fv_variant **variant);
/* For the root's inputs, as far as its results and the graph that it would compile. The caller destroys both, also on
 * failure. */
fv_status fv_variant_outline(fv_plan *plan, fv_variant **variant, fv_graph **graph);
void fv_variant_destroy(fv_variant *variant);

/* What a variant's run takes, but for the plan's whole tensors. */
fv_tally fv_variant_tally(const fv_variant *variant);

/* Around each public call that runs or prepares. A plan that a fork caught in one stays in use for ever, since what the
 * other thread was changing is half done. The second returns `status`. */
fv_status fv_plan_enter(fv_plan *plan);
fv_status fv_plan_leave(fv_plan *plan, fv_status status);

/* Host memory for the whole of a tensor, until the next run. */
fv_status fv_hold(fv_plan *plan, const fv_binding *binding, void **data);
/* Copies an input there, and binds the copy in its place. */
fv_status fv_read_whole(fv_plan *plan, fv_binding *input);
/* The same for each input that lies in the plan's own memory, as a result that is fed back does. */
fv_status fv_shelter_fed_back(fv_plan *plan);
/* The same for each input of the variant that a bound output overlaps. Refuses outputs that overlap each other. */
fv_status fv_shelter_overlapped(fv_plan *plan, const fv_variant *variant);
/* The same for one output, beside so many bytes of working memory. */
fv_status fv_keep_apart(fv_plan *plan, const fv_segment *segment, uint64_t working, int output);
void fv_blocks_free(fv_blocks *blocks);

/* Around a run. The first checks the containers among the inputs, and frees what earlier runs left in the pool. The
 * second makes the strings among the outputs the plan's own. */
fv_status fv_take_indirect_inputs(fv_plan *plan);
fv_status fv_keep_indirect_outputs(fv_plan *plan);

/* Where a result goes: the user's binding, or one that is not set if the plan has to hold it. */
fv_binding fv_destination(const fv_plan *plan, int destination);
/* Points a result that has its type and shape there, or at memory that the plan holds. */
fv_status fv_bind_result(fv_plan *plan, int destination, fv_binding *result);
/* NULL names the only one. */
fv_status fv_find_input(const fv_plan *plan, const char *name, int *index);
fv_status fv_find_output(const fv_plan *plan, const char *name, int *index);

#endif
