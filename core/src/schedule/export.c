/* A schedule as one ordinary graph: slices, cropped nodes, concatenations, and merges of partial statistics. */
#include "schedule/schedule.h"

#include <fovea/ops/math.h>
#include <fovea/ops/shape.h>
#include <fovea/recipes.h>

enum { MOST_NODES = 1 << 20 };

typedef struct exporter {
    fv_cropper cropper;
    fv_tensor **wholes; /* by the id of an input or a kept tensor: all of it, in the new graph */
    fv_sweep *sweep;
    const fv_stage *stage;
    const fv_group *sink; /* the stage's only one */
    int64_t index[FV_MAX_RANK];
} exporter;

/* `parts` then holds the tile's box of each of the sink's results. */
static fv_status build_tile(exporter *e, const int64_t index[]) {
    fv_enter_strip(e->sweep, index);
    VECTOR_EACH (task, &e->sweep->tasks) {
        if (fv_region_empty(&task->wanted)) continue;
        VECTOR_EACH (intake, &task->intakes) {
            fv_edge *edge = intake->edge;
            if (intake->line)
                edge->given = intake->line->box;
            else if (!fv_region_empty(&edge->given))
                e->cropper.parts[edge->tensor->id] =
                    fv_cut(e->cropper.graph, e->wholes[edge->tensor->id], &edge->given);
        }
        FV_TRY(fv_crop_group(&e->cropper, task->group, &task->wanted));
    }
    return FV_OK;
}

/* ---- Merging ---- */

static fv_tensor *convert(fv_graph *g, fv_tensor *x, fv_dtype dtype) {
    return fv_tensor_dtype(x) == dtype ? x : fv_cast(g, x, dtype);
}

static fv_tensor *reduce_parts(fv_graph *g, const char *op, fv_tensor *x) {
    return fv_apply(g, op, FV_ATTRS(reduce, .keepdims = 0), FV_INPUTS(x, fv_constant_ints(g, 1, (int64_t[]){0})));
}

static fv_tensor *join(fv_graph *g, const fv_tensor_list *parts, int64_t axis) {
    if (parts->count == 1) return parts->items[0];
    return fv_concat(g, axis, (int)parts->count, parts->items);
}

/* Each of `parts` has the tiles' partial results along a new first axis, as has `weights`. */
static void merge(fv_graph *g, fv_merge how, fv_tensor *weights, fv_tensor *parts[2]) {
    const fv_dtype dtype = fv_tensor_dtype(parts[0]);
    const bool exact = how == FV_MERGE_MAX || how == FV_MERGE_MIN || how == FV_MERGE_PRODUCT;
    fv_tensor *x = exact || !(FV_TYPE(dtype) & FV_FLOAT_TYPES) ? parts[0] : convert(g, parts[0], FV_F64), *y = NULL;
    switch (how) {
    case FV_MERGE_SUM: y = reduce_parts(g, "ReduceSum", x); break;
    case FV_MERGE_MAX: y = reduce_parts(g, "ReduceMax", x); break;
    case FV_MERGE_MIN: y = reduce_parts(g, "ReduceMin", x); break;
    case FV_MERGE_PRODUCT: y = reduce_parts(g, "ReduceProd", x); break;
    case FV_MERGE_LOG_OF_EXPONENTIALS: y = reduce_parts(g, "ReduceLogSumExp", x); break;
    case FV_MERGE_ROOT_OF_SQUARES: y = fv_sqrt(g, reduce_parts(g, "ReduceSum", fv_mul(g, x, x))); break;
    default: y = reduce_parts(g, "ReduceSum", fv_mul(g, x, weights));
    }
    parts[0] = convert(g, y, dtype);
    if (how != FV_MERGE_MOMENTS) return;
    fv_tensor *gap = fv_sub(g, x, y);
    fv_tensor *spread = fv_add(g, convert(g, parts[1], FV_F64), fv_mul(g, gap, gap));
    parts[1] = convert(g, reduce_parts(g, "ReduceSum", fv_mul(g, spread, weights)), dtype);
}

/* Builds the tiles along the merged axes from the current one on, and lists their results and weights. */
static fv_status build_partials(exporter *e, fv_tensor_list partials[], double weights[], int64_t count) {
    const fv_group *sink = e->sink;
    fv_graph *g = e->cropper.graph;
    int64_t index[FV_MAX_RANK];
    memcpy(index, e->index, sizeof index);
    for (int64_t i = 0; i < count; i++, fv_next_strip(e->stage, index)) {
        FV_TRY(build_tile(e, index));
        weights[i] = fv_merged_fraction(sink, &fv_leading_task(e->sweep)->wanted);
        VECTOR_EACH (result, &sink->root->outputs)
            FV_TRY(
                vector_push(&partials[(*result)->port], fv_unsqueeze(g, e->cropper.parts[(*result)->id], FV_AXES(0))));
    }
    return FV_OK;
}

static fv_status build_merged(exporter *e, fv_tensor *results[]) {
    const fv_group *sink = e->sink;
    fv_graph *g = e->cropper.graph;
    fv_tensor_list partials[2] = {0};
    fv_shape column = {fv_output_shape(sink->root, 0)->rank + 1, {0}};
    double *weights = NULL;
    FV_REQUIRE(column.rank <= FV_MAX_RANK, "a statistic of rank %d cannot be merged in a graph", FV_MAX_RANK);
    for (int64_t axis = 0; axis < column.rank; axis++) column.dims[axis] = 1;
    for (int64_t axis = 0; axis < sink->domain.rank; axis++)
        if (sink->merged_axes >> axis & 1) column.dims[0] *= fv_strips_on(e->stage, axis);
    FV_TRY(fv_new(weights, column.dims[0]));
    const fv_status status = build_partials(e, partials, weights, column.dims[0]);
    for (int i = 0; !status && i < fv_node_output_count(sink->root); i++) results[i] = join(g, &partials[i], 0);
    if (!status) merge(g, sink->merge, fv_constant(g, NULL, FV_ARRAY(FV_F64, &column, weights)), results);
    free(partials[0].items);
    free(partials[1].items);
    free(weights);
    return status ? status : fv_graph_status(g);
}

/* ---- Assembling ---- */

static fv_status assemble(exporter *e, int64_t axis, fv_tensor *results[]);

static fv_status build_one(exporter *e, fv_tensor *results[]) {
    FV_TRY(build_tile(e, e->index));
    VECTOR_EACH (result, &e->sink->root->outputs)
        results[(*result)->port] = fv_tensor_is_used(*result) ? e->cropper.parts[(*result)->id] : NULL;
    return FV_OK;
}

static fv_status join_along(exporter *e, int64_t axis, fv_tensor_list rows[], fv_tensor *results[]) {
    const fv_group *sink = e->sink;
    const int outputs = fv_node_output_count(sink->root);
    for (e->index[axis] = 0; e->index[axis] < fv_strips_on(e->stage, axis); e->index[axis]++) {
        FV_TRY(assemble(e, axis + 1, results));
        for (int i = 0; i < outputs; i++) FV_TRY(vector_push(&rows[i], results[i]));
    }
    for (int i = 0; i < outputs; i++) {
        const fv_shape *shape = fv_output_shape(sink->root, i);
        if (!results[i]) continue;
        const int dropped =
            shape->rank < sink->domain.rank ? __builtin_popcount(sink->merged_axes & ((1U << axis) - 1)) : 0;
        if (shape->dims[axis - dropped] == sink->domain.dims[axis])
            results[i] = join(e->cropper.graph, &rows[i], axis - dropped);
    }
    return FV_OK;
}

/* The tiles that share the current index on the axes before `axis`, joined. */
static fv_status assemble(exporter *e, int64_t axis, fv_tensor *results[]) {
    const fv_group *sink = e->sink;
    if (axis == sink->domain.rank) return sink->merge ? build_merged(e, results) : build_one(e, results);
    e->index[axis] = 0;
    if (sink->merged_axes >> axis & 1) return assemble(e, axis + 1, results);
    fv_tensor_list *rows = NULL;
    FV_TRY(fv_new(rows, sink->root->outputs.count));
    const fv_status status = join_along(e, axis, rows, results);
    for (size_t i = 0; i < sink->root->outputs.count; i++) free(rows[i].items);
    free(rows);
    return status;
}

static fv_status export_stage(exporter *e, fv_sweep *sweep) {
    const fv_node *root = fv_leader(sweep->stage)->root;
    fv_tensor **results = NULL;
    FV_TRY(fv_new(results, root->outputs.count));
    e->sweep = sweep;
    e->stage = sweep->stage;
    e->sink = fv_leader(sweep->stage);
    const fv_status status = assemble(e, 0, results);
    VECTOR_EACH (result, &root->outputs) e->wholes[(*result)->id] = results[(*result)->port];
    free(results);
    return status;
}

static fv_status export_all(exporter *e, const fv_schedule *schedule) {
    const fv_graph *original = schedule->pipeline.graph;
    fv_graph *g = e->cropper.graph;
    double tiles = 0, nodes = 0;
    FV_TRY(fv_graph_status(g));
    FV_TRY(fv_new(e->wholes, original->id_limit));
    VECTOR_EACH (stage, &schedule->stages) {
        tiles += (double)fv_strip_count(stage);
        VECTOR_EACH (role, &stage->roles) nodes += (double)fv_strip_count(stage) * (double)role->group->members.count;
    }
    if (nodes > MOST_NODES)
        return fv_fail(FV_ERROR_UNSUPPORTED, "%.0f tiles would make a graph of over %d nodes: use larger tiles", tiles,
                       MOST_NODES);
    VECTOR_EACH (input, &original->inputs)
        e->wholes[(*input)->id] = fv_input(g, fv_tensor_name(*input), (*input)->dtype, &(*input)->shape);
    VECTOR_EACH (realized, &schedule->realizations) FV_TRY(export_stage(e, &realized->sweep));
    VECTOR_EACH (output, &original->outputs) fv_output(g, output->name, e->wholes[output->tensor->id]);
    return fv_remove_dead_nodes(g);
}

fv_status fv_schedule_export(fv_schedule *schedule, fv_graph **graph) {
    exporter e = {{schedule->pipeline.engine, fv_graph_create(), schedule->pipeline.parts}};
    const fv_status status = export_all(&e, schedule);
    free(e.wholes);
    if (status) fv_graph_destroy(e.cropper.graph);
    *graph = status ? NULL : e.cropper.graph;
    return status;
}
