/* Turns Concat, Split and Slice into views, where every kernel that touches a part can find it; see ops/parts.h. */
#include "ops/parts.h"
#include "internal.h"

#include <fovea/edit.h>
#include <fovea/lower.h>
#include <fovea/ops/shape.h>

/* These keep the search short. */
enum { MOST_PARTS = 64, MOST_READERS = 64, MOST_STEPS_BACK = 4 };
enum { AN_OUTPUT = -1, ATTENTION_MASK = 3, WIDEST_VECTOR = 8 };

/* ---- What the kernels take ---- */

static bool is_layer(const fv_node *node) {
    return (fv_node_has(node, FV_OP_FUSED) && fv_node_has(node, FV_OP_CONVOLUTION)) || fv_node_is(node, "fused.Gemm") ||
           fv_node_is(node, "gpu.NormalizedGemm");
}

static bool is_real(const fv_tensor *tensor) { return FV_TYPE(fv_tensor_dtype(tensor)) & GPU_REAL_TYPES; }

static int64_t last_extent(const fv_tensor *tensor) {
    const fv_shape *shape = fv_tensor_shape(tensor);
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

/* How many elements of the tensor at that port the node's kernel may take as one; 0 if it takes no part there. */
static int64_t elements_at_once(const fv_node *node, int port, const fv_tensor *tensor) {
    if (fv_node_is(node, "Concat") || gpu_node_is(node, &gpu_copy_type)) return 1;
    if (fv_node_is(node, "Slice") || fv_node_is(node, "Split") || fv_node_is(node, "Transpose")) return port <= 0;
    if (fv_node_has(node, FV_OP_SOURCE | FV_OP_VIEW) || !is_real(tensor)) return 0;
    if (fv_node_has(node, FV_OP_ELEMENTWISE))
        return is_real(fv_node_input(node, 0)) && is_real(fv_node_output(node, 0)) ? 4 : 0;
    const uint64_t bits = (uint64_t)last_extent(tensor) | WIDEST_VECTOR;
    const bool takes = is_layer(node) ? port <= FV_FUSED_X || port == FV_FUSED_RESIDUAL || port >= FV_FUSED_MORE
                       : fv_node_is(node, "fused.Attention")
                           ? port < ATTENTION_MASK
                           : fv_node_has(node, FV_OP_FUSED) && fv_node_has(node, FV_OP_POOL);
    return takes ? (int64_t)(bits & -bits) : 0;
}

static bool takes_part(const fv_node *node, int port, const fv_tensor *tensor, gpu_part part) {
    const int64_t bytes = elements_at_once(node, port, tensor) * (int64_t)fv_dtype_size(fv_tensor_dtype(tensor));
    return bytes && gpu_part_unit(part) >= bytes;
}

static bool is_reshaping(const fv_node *node, int port) {
    return port == 0 && fv_node_has(node, FV_OP_VIEW) && !fv_node_has(node, FV_OP_JOIN);
}

/* `join` already holds the tensor, or is NULL. */
static bool can_be_read(const fv_tensor *tensor, gpu_part part, const fv_node *join) {
    if (fv_tensor_is_output(tensor) || fv_tensor_consumer_count(tensor) > MOST_READERS) return false;
    for (int i = 0, port = 0; i < fv_tensor_consumer_count(tensor); i++) {
        const fv_node *reader = fv_tensor_consumer(tensor, i, &port);
        if (reader == join) continue;
        if (gpu_node_is(reader, &gpu_part_type)) return false;
        if (is_reshaping(reader, port) ? !can_be_read(fv_node_output(reader, 0), part, NULL)
                                       : !takes_part(reader, port, tensor, part))
            return false;
    }
    return true;
}

static bool can_be_written(const fv_tensor *tensor, gpu_part part, const fv_node *join) {
    const fv_node *maker = fv_tensor_node(tensor);
    if (fv_tensor_is_constant(tensor) || !can_be_read(tensor, part, join)) return false;
    if (!gpu_node_is(maker, &gpu_join_type)) return takes_part(maker, AN_OUTPUT, tensor, part);
    for (int i = 0; i < fv_node_input_count(maker); i++) {
        gpu_part inner = gpu_joined_part(maker, ((const fv_part_attrs *)fv_node_attrs(maker))->axis, i);
        if (!gpu_nest_part(&inner, part) || !can_be_written(fv_node_input(maker, i), inner, maker)) return false;
    }
    return true;
}

/* Gaps are compiled into the kernels, so they must not change with the size of the input. Runs of channels do not:
 * this says whether a layer nearby has as many channels as there are in those bytes. */
static bool has_fixed_runs(const fv_tensor *tensor, int64_t bytes) {
    const int64_t extent = bytes / (int64_t)fv_dtype_size(fv_tensor_dtype(tensor));
    for (int i = 0; i < fv_min(fv_tensor_consumer_count(tensor), MOST_READERS); i++)
        if (is_layer(fv_tensor_consumer(tensor, i, NULL)) && last_extent(tensor) == extent) return true;
    for (int i = 0; i < MOST_STEPS_BACK && fv_node_has(fv_tensor_node(tensor), FV_OP_ELEMENTWISE | FV_OP_VIEW); i++)
        tensor = fv_node_input(fv_tensor_node(tensor), 0);
    return is_layer(fv_tensor_node(tensor)) && last_extent(tensor) == extent;
}

/* ---- Concat ---- */

static int64_t axis_of(const fv_node *node) {
    const int64_t axis = fv_node_is(node, "Split") ? ((const fv_split_attrs *)fv_node_attrs(node))->axis
                                                   : ((const fv_concat_attrs *)fv_node_attrs(node))->axis;
    return axis < 0 ? axis + fv_input_shape(node, 0)->rank : axis;
}

/* False if there are too many, or one is empty. */
static bool list_inputs(const fv_node *concat, fv_tensor *inputs[MOST_PARTS]) {
    for (int i = 0; i < fv_node_input_count(concat); i++) {
        if (i == MOST_PARTS || !fv_input_shape(concat, i) || !fv_shape_count(fv_input_shape(concat, i))) return false;
        inputs[i] = fv_node_input(concat, i);
    }
    return true;
}

/* How many of the first inputs are all the inputs of the other node, a Concat, or all the outputs of a Split; or 0. */
static int common_parts(fv_tensor *const inputs[], int count, int64_t axis, const fv_node *other, bool splits) {
    if (!fv_node_is(other, splits ? "Split" : "Concat") || axis_of(other) != axis) return 0;
    const int common = splits ? fv_node_output_count(other) : fv_node_input_count(other);
    for (int i = 0; i < common; i++)
        if (common >= count || inputs[i] != (splits ? fv_node_output(other, i) : fv_node_input(other, i))) return 0;
    return common;
}

/* Finds a tensor that already has several of the first inputs, puts it for the last of them, and returns its place. */
static int merge_first_inputs(fv_tensor *inputs[], int count, int64_t axis) {
    const fv_node *split = fv_tensor_node(inputs[0]);
    int common = common_parts(inputs, count, axis, split, true);
    fv_tensor *merged = fv_node_input(split, 0);
    for (int i = 0; common < 2 && i < fv_min(fv_tensor_consumer_count(inputs[0]), MOST_READERS); i++) {
        const fv_node *other = fv_tensor_consumer(inputs[0], i, NULL);
        common = common_parts(inputs, count, axis, other, false);
        merged = fv_node_output(other, 0);
    }
    if (common < 2) return 0;
    inputs[common - 1] = merged;
    return common - 1;
}

/* A tensor can lie in only one join, so those of a dense block must lie in each other. */
static fv_tensor *nest_concat(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *concat = fv_match_last(match);
    const int count = fv_node_input_count(concat);
    fv_tensor *inputs[MOST_PARTS] = {0};
    if (count < 2 || !list_inputs(concat, inputs)) return NULL;
    int first = 0;
    for (int skipped = 1; skipped; first += skipped)
        skipped = merge_first_inputs(&inputs[first], count - first, axis_of(concat));
    return first ? fv_concat(graph, axis_of(concat), count - first, &inputs[first]) : NULL;
}

static fv_tensor *join_in_place(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *concat = fv_match_last(match);
    const int count = fv_node_input_count(concat);
    const int64_t axis = axis_of(concat);
    fv_tensor *inputs[MOST_PARTS] = {0};
    if (count < 2 || !list_inputs(concat, inputs) || fv_tensor_is_constant(fv_node_output(concat, 0))) return NULL;
    bool stays[MOST_PARTS], any = false, fixed = false;
    for (int i = 0; i < count; i++) {
        const gpu_part part = gpu_joined_part(concat, axis, i);
        stays[i] = can_be_written(inputs[i], part, NULL);
        for (int k = 0; k < i; k++) stays[i] &= inputs[k] != inputs[i];
        any |= stays[i];
        fixed |=
            !part.gap || has_fixed_runs(inputs[i], part.width) || has_fixed_runs(part.whole, part.width + part.gap);
    }
    if (!any || !fixed) return NULL;
    for (int i = 0; i < count; i++)
        if (!stays[i]) inputs[i] = fv_apply(graph, gpu_copy_type.name, NULL, 1, &inputs[i]);
    return fv_apply(graph, gpu_join_type.name, FV_ATTRS(part, .axis = axis), count, inputs);
}

/* ---- Split and Slice ---- */

/* Whether that range of the node's input can stand for the output. */
static bool can_stay(const fv_node *node, int port, const fv_part_attrs *range) {
    const fv_tensor *whole = fv_node_input(node, 0), *tensor = fv_node_output(node, port);
    gpu_part part = gpu_cut(whole, range->axis, range->begin, range->end);
    if (!part.width || !part.runs || fv_tensor_is_constant(whole)) return false;
    if (part.gap && !has_fixed_runs(whole, part.width + part.gap) && !has_fixed_runs(tensor, part.width)) return false;
    return gpu_nest_part(&part, gpu_part_of(whole)) && can_be_read(tensor, part, NULL);
}

static fv_tensor *slice_in_place(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *slice = fv_match_last(match);
    const fv_shape *shape = fv_input_shape(slice, 0);
    fv_slice_axis axes[FV_MAX_RANK];
    fv_node_slice(slice, axes);
    fv_part_attrs range = *FV_ATTRS(part, .axis = -1);
    for (int64_t i = 0; i < shape->rank; i++) {
        if (axes[i].step != 1 || (axes[i].count != shape->dims[i] && range.axis >= 0)) return NULL;
        if (axes[i].count != shape->dims[i])
            range = *FV_ATTRS(part, .axis = i, .begin = axes[i].start, .end = axes[i].start + axes[i].count);
    }
    if (range.axis < 0 || !can_stay(slice, 0, &range)) return NULL;
    return fv_apply(graph, gpu_part_type.name, &range, FV_INPUTS(fv_node_input(slice, 0)));
}

static fv_tensor *split_in_place(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *split = fv_match_last(match);
    const int count = fv_node_output_count(split);
    fv_tensor *whole = fv_node_input(split, 0), *outputs[MOST_PARTS];
    if (count > MOST_PARTS) return NULL;
    fv_part_attrs range = *FV_ATTRS(part, .axis = axis_of(split));
    bool any = false;
    for (int i = 0; i < count; i++, range.begin = range.end) {
        range.end = range.begin + fv_output_shape(split, i)->dims[range.axis];
        const bool stays = can_stay(split, i, &range);
        any |= stays && fv_output_used(split, i);
        outputs[i] = stays ? fv_apply(graph, gpu_part_type.name, &range, 1, &whole)
                           : fv_slice(graph, whole, range.axis, range.begin, range.end, 1);
    }
    return any ? fv_match_replace_outputs(match, outputs) : NULL;
}

/* Joins come first: they move tensors, and with those all their parts. */
fv_status gpu_place_parts(fv_graph *graph) {
    static const fv_rule joins[] = {{"Concat", join_in_place}, {NULL, NULL}};
    static const fv_rule cuts[] = {{"Slice", slice_in_place}, {"Split", split_in_place}, {NULL, NULL}};
    FV_TRY(fv_graph_rewrite(graph, (const fv_rule[]){{"Concat", nest_concat}, {NULL, NULL}}, NULL, NULL));
    FV_TRY(fv_graph_rewrite(graph, joins, NULL, NULL));
    return fv_graph_rewrite(graph, cuts, NULL, NULL);
}
