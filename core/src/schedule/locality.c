/* Rewrites a graph so that what is local is seen to be, and what is global comes down to reductions. */
#include "lower/lower.h"
#include "recipes/assignments.h"
#include "recipes/taps.h"
#include "schedule/pipeline.h"

#include <fovea/field.h>
#include <fovea/ops/shape.h>

enum { MOST_ROUNDS = 64, LONG_LINE = 1 << 16, FEW_LINES = 16 };

static bool is_wide(const fv_shape *tile, const fv_shape *read) {
    int long_axes = 0;
    for (int64_t back = 1; back <= read->rank; back++) {
        const int64_t extent = read->dims[read->rank - back];
        const bool cut_by_user = back <= tile->rank && back <= read->rank - 2 && extent > tile->dims[tile->rank - back];
        if (extent > FV_LONGEST_LOCAL_AXIS || cut_by_user) return true;
        long_axes += extent > 1;
    }
    return long_axes > 1;
}

/* What one element of the output reads of input 0; a scalar if that cannot be told. */
static fv_shape read_by_one(const fv_node *node) {
    fv_region element = {.rank = fv_output_shape(node, 0)->rank}, inputs[8] = {0};
    for (int64_t axis = 0; axis < element.rank; axis++) element.spans[axis].end = 1;
    return fv_node_field(node, 0, &element, FV_COUNT(inputs), inputs) ? (fv_shape){0} : fv_region_shape(inputs);
}

bool fv_reads_widely(const fv_node *node, const fv_shape *tile) {
    const fv_shape read = read_by_one(node);
    return is_wide(tile, &read);
}

/* As a Softmax over the image has. That of attention has about as many as each is long, and is cut between them. */
static bool has_few_long_lines(const fv_node *node) {
    const fv_shape read = read_by_one(node);
    const int64_t length = fv_shape_count(&read);
    return length > LONG_LINE && fv_shape_count(fv_input_shape(node, 0)) / length < length / FEW_LINES;
}

/* ---- Respelling ---- */

/* A view of a view reads the original, so that flattening an image and restoring it does not join its rows. */
static fv_status join_views(const fv_node *view) {
    const fv_node *before = fv_node_input(view, 0)->node;
    fv_tensor *output = fv_node_output(view, 0);
    if (!fv_node_has(before, FV_OP_VIEW) || !fv_shape_count(&output->shape)) return FV_OK;
    fv_tensor *x = fv_node_input(before, 0);
    fv_tensor *joined = fv_shape_equal(&x->shape, &output->shape) ? x : fv_reshape(view->graph, x, &output->shape);
    FV_TRY(fv_graph_status(view->graph));
    return fv_tensor_replace(output, joined);
}

static fv_status respell(fv_graph *graph) {
    FV_TRY(fv_regroup_instances(graph));
    for (const fv_node *node = graph->first, *end = graph->last; node; node = node == end ? NULL : node->next)
        if (fv_node_has(node, FV_OP_VIEW)) FV_TRY(join_views(node));
    return FV_OK;
}

/* ---- Expansion ---- */

static bool tiles_better_expanded(const fv_engine *engine, const fv_node *node, bool fully) {
    const fv_operator_type *type = node->type;
    const fv_kernel *kernel = NULL;
    if (!type->expand) return false;
    if (fv_node_has(node, FV_OP_STATISTIC) && fv_reads_widely(node, &engine->options.tile)) return true;
    if (type->crop) return fully && type->cover && has_few_long_lines(node);
    return type->field || type->permute || !type->infer ||
           fv_select_kernel(fv_engine_first(engine)->backend->name, node, &kernel);
}

fv_status fv_expose_locality(fv_engine *engine, fv_graph *graph, bool fully) {
    const char *backend = fv_engine_first(engine)->backend->name;
    const uint64_t memory = fv_memory_limit(engine, fv_engine_first(engine)->home);
    if (fv_kernel_at(backend, "Add", 0)) FV_TRY(fv_split_rows_of_taps(graph));
    if (fv_kernel_at(backend, "Where", 0)) FV_TRY(fv_localise_assignments(graph));
    for (int round = 0; round < MOST_ROUNDS; round++) {
        bool expanded = false;
        if (fully) FV_TRY(fv_fuse_long_attention(graph, memory / 2));
        FV_TRY(respell(graph));
        FV_TRY(fv_fold(&engine->folding, graph, true));
        EACH_NODE_BACKWARDS (node, graph) {
            const fv_status status =
                tiles_better_expanded(engine, node, fully) ? fv_node_expand(node) : FV_ERROR_UNSUPPORTED;
            if (status && status != FV_ERROR_UNSUPPORTED) return status;
            expanded |= !status;
        }
        if (!expanded) return FV_OK;
    }
    return fv_fail(FV_ERROR_UNSUPPORTED, "operators are nested more than %d deep", MOST_ROUNDS);
}
