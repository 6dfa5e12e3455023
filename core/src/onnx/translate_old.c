/* Inside Fovea an operator has the meaning of ONNX's newest opset. The table at the end lists each older meaning and
 * the function that rewrites it. Shapes are not known yet, so whatever depends on one is built as shape arithmetic,
 * which a plan folds. */
#include "onnx/translate.h"

#include <fovea/ops/flow.h>
#include <fovea/ops/math.h>
#include <fovea/ops/shape.h>
#include <fovea/ops/spatial.h>
#include <inttypes.h>
#include <stdio.h>

static fv_tensor *integer(fv_graph *graph, int64_t value) {
    return fv_constant(graph, NULL, FV_ARRAY(FV_I64, FV_SCALAR, &value));
}

static fv_tensor *rank_of(fv_graph *graph, fv_tensor *x) {
    return fv_apply(graph, "Size", NULL, FV_INPUTS(fv_apply(graph, "Shape", NULL, FV_INPUTS(x))));
}

/* ---- Attributes that became inputs ---- */

static fv_status ints_to_input(fv_onnx_node *node, const char *name, int port) {
    fv_value list = {.type = FV_VALUE_INTS};
    FV_TRY(take(node, name, &list));
    if (list.ints.count > 0) set_input(node, port, fv_constant_ints(node->graph, list.ints.count, list.ints.values));
    return FV_OK;
}

static fv_status real_to_input(fv_onnx_node *node, const char *name, int port) {
    if (!fv_onnx_find_attribute(node, name)) return FV_OK;
    fv_value value = {.type = FV_VALUE_FLOAT};
    FV_TRY(take(node, name, &value));
    set_input(node, port, real_like(node->graph, value.real, node->inputs[0]));
    return FV_OK;
}

static fv_status axes(fv_onnx_node *node) { return ints_to_input(node, "axes", 1); }
static fv_status reshape(fv_onnx_node *node) { return ints_to_input(node, "shape", 1); }

static fv_status slice(fv_onnx_node *node) {
    FV_TRY(ints_to_input(node, "starts", 1));
    FV_TRY(ints_to_input(node, "ends", 2));
    return ints_to_input(node, "axes", 3);
}

static fv_status split(fv_onnx_node *node) { return ints_to_input(node, "split", 1); }

static fv_status clip(fv_onnx_node *node) {
    FV_TRY(real_to_input(node, "min", 1));
    return real_to_input(node, "max", 2);
}

static fv_status pad(fv_onnx_node *node) {
    fv_value value = {.type = FV_VALUE_FLOAT};
    FV_TRY(get(node, "value", &value));
    if (value.real == 0) drop(node, "value");
    rename_attribute(node, "paddings", "pads");
    FV_TRY(ints_to_input(node, "pads", 1));
    return real_to_input(node, "value", 2);
}

static fv_status top_k(fv_onnx_node *node) {
    FV_REQUIRE(fv_onnx_find_attribute(node, "k"), "attribute 'k' is required");
    fv_value k = {.type = FV_VALUE_INT};
    FV_TRY(take(node, "k", &k));
    set_input(node, 1, fv_constant_ints(node->graph, 1, &k.integer));
    return FV_OK;
}

static fv_status dft(fv_onnx_node *node) {
    fv_value axis = {.type = FV_VALUE_INT, .integer = 1};
    FV_TRY(take(node, "axis", &axis));
    set_input(node, 2, integer(node->graph, axis.integer));
    return FV_OK;
}

/* ---- Names and defaults that changed ---- */

static fv_status drop_hints(fv_onnx_node *node) {
    drop(node, "broadcast");
    drop(node, "is_test");
    drop(node, "output_sequence");
    drop(node, "ratio");
    return FV_OK;
}

static fv_status concat(fv_onnx_node *node) {
    put_default(node, "axis", FV_VALUE(INT, .integer = 1));
    return FV_OK;
}

static fv_status roi_align(fv_onnx_node *node) {
    put_default(node, "coordinate_transformation_mode", FV_VALUE(STRING, .string = "output_half_pixel"));
    return FV_OK;
}

static fv_status scatter(fv_onnx_node *node) {
    node->type = "ScatterElements";
    return FV_OK;
}

/* "bilinear" and "bicubic" */
static fv_status drop_bi(fv_onnx_node *node) {
    fv_value mode = {.type = FV_VALUE_STRING, .string = ""};
    FV_TRY(get(node, "mode", &mode));
    if (strncmp(mode.string, "bi", 2) == 0) put(node, "mode", FV_VALUE(STRING, .string = mode.string + 2));
    return FV_OK;
}

static fv_status refuse(fv_onnx_node *node) {
    return fv_fail(FV_ERROR_UNSUPPORTED, "its form in opset %" PRId64 " is not supported", node->opset);
}

/* ---- Broadcasting from a given axis ---- */

static void align_second_input(fv_onnx_node *node, int64_t axis) {
    fv_graph *graph = node->graph;
    fv_tensor *a = node->inputs[0], *b = node->inputs[1];
    fv_tensor *rank =
        axis < 0 ? fv_neg(graph, integer(graph, axis)) : fv_sub(graph, rank_of(graph, a), integer(graph, axis));
    fv_tensor *added = fv_apply(graph, "Range", NULL, FV_INPUTS(rank_of(graph, b), rank, integer(graph, 1)));
    set_input(node, 1, fv_apply(graph, "Unsqueeze", NULL, FV_INPUTS(b, added)));
}

static fv_status broadcast(fv_onnx_node *node) {
    fv_value enabled = {.type = FV_VALUE_INT}, axis = {.type = FV_VALUE_INT, .integer = FV_ABSENT};
    FV_TRY(take(node, "broadcast", &enabled));
    FV_TRY(take(node, "axis", &axis));
    if (enabled.integer && axis.integer != FV_ABSENT) align_second_input(node, axis.integer);
    return FV_OK;
}

static fv_status prelu(fv_onnx_node *node) {
    align_second_input(node, 1);
    return FV_OK;
}

/* ---- Normalisation ---- */

/* Scale and bias had a value for each group; now they have one for each channel. */
static fv_status group_normalization(fv_onnx_node *node) {
    fv_value groups = {.type = FV_VALUE_INT};
    FV_TRY(get(node, "num_groups", &groups));
    FV_REQUIRE(groups.integer > 0, "attribute 'num_groups' must be positive");
    fv_graph *graph = node->graph;
    fv_tensor *channels = fv_apply(graph, "Shape", FV_ATTRS(shape, .start = 1, .end = 2), FV_INPUTS(node->inputs[0]));
    fv_tensor *repeats = fv_div(graph, channels, integer(graph, groups.integer));
    for (int port = 1; port <= 2; port++) {
        fv_tensor *column = fv_reshape(graph, node->inputs[port], FV_SHAPE(-1, 1));
        set_input(node, port,
                  fv_reshape(graph, fv_apply(graph, "Expand", NULL, FV_INPUTS(column, repeats)), FV_SHAPE(-1)));
    }
    return FV_OK;
}

/* ---- Resizing ---- */

static bool only_enlarges(const fv_tensor *scales) {
    if (!scales || !fv_tensor_data(scales)) return false;
    for (int64_t i = 0; i < fv_shape_count(fv_tensor_shape(scales)); i++)
        if (fv_load_real(fv_tensor_data(scales), fv_tensor_dtype(scales), i) < 1) return false;
    return true;
}

static fv_status asymmetric_resize(fv_onnx_node *node) {
    node->type = "Resize";
    put(node, "coordinate_transformation_mode", FV_VALUE(STRING, .string = "asymmetric"));
    put(node, "nearest_mode", FV_VALUE(STRING, .string = "floor"));
    set_input(node, 2, node->inputs[1]);
    node->inputs[1] = NULL;
    return drop_bi(node);
}

/* The nearest element was found by rounding down on axes that grow, and up on those that shrink. */
static fv_status resize(fv_onnx_node *node) {
    fv_value mode = {.type = FV_VALUE_STRING, .string = "nearest"};
    FV_TRY(get(node, "mode", &mode));
    if (strcmp(mode.string, "nearest") == 0 && !only_enlarges(node->inputs[1])) {
        fv_graph *graph = node->graph;
        fv_tensor *one = fv_constant_scalar(graph, FV_F32, 1);
        node->inputs[0] = fv_apply(
            graph, "Resize", FV_ATTRS(resize, .coordinate_transformation_mode = FV_ASYMMETRIC, .nearest_mode = FV_CEIL),
            FV_INPUTS(node->inputs[0], NULL, fv_minimum(graph, node->inputs[1], one)));
        node->inputs[1] = fv_maximum(graph, node->inputs[1], one);
    }
    return asymmetric_resize(node);
}

static fv_status upsample(fv_onnx_node *node) {
    fv_value height = {.type = FV_VALUE_FLOAT, .real = 1}, width = height;
    FV_TRY(take(node, "height_scale", &height));
    FV_TRY(take(node, "width_scale", &width));
    fv_value scales = {.type = FV_VALUE_FLOATS, .floats = FV_FLOATS(1, 1, height.real, width.real)};
    FV_TRY(take(node, "scales", &scales));
    if (node->opset < 9)
        set_input(
            node, 1,
            fv_constant(node->graph, NULL, FV_ARRAY(FV_F32, FV_SHAPE(scales.floats.count), scales.floats.values)));
    return asymmetric_resize(node);
}

/* ---- Scan with a batch axis: an outer Scan over the batch, whose body is the inner one ---- */

static fv_status build_inner_scan(fv_onnx_node *node, fv_graph *wrapper, fv_tensor *inputs[]) {
    fv_value body = {.type = FV_VALUE_GRAPH}, scanned = {.type = FV_VALUE_INT}, directions = {.type = FV_VALUE_INTS};
    FV_TRY(take(node, "body", &body));
    FV_TRY(take(node, "num_scan_inputs", &scanned));
    FV_TRY(take(node, "directions", &directions));
    const int captures = fv_onnx_capture_count(node), count = node->input_count + captures;
    for (int i = 0; i < count; i++) inputs[i] = fv_input(wrapper, NULL, FV_NO_DTYPE, NULL);
    const fv_scan_attrs *attrs = FV_ATTRS(scan, .body = body.graph, .captures = captures,
                                          .num_scan_inputs = scanned.integer, .scan_input_directions = directions.ints);
    const fv_tensor *first = fv_apply(wrapper, "Scan", attrs, count, inputs);
    FV_TRY(fv_graph_status(wrapper));
    FV_TRY(fv_node_set_output_count(fv_tensor_node(first), node->output_count));
    for (int i = 0; i < node->output_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "result#%d", i);
        fv_output(wrapper, name, fv_node_output(fv_tensor_node(first), i));
    }
    return fv_graph_status(wrapper);
}

static fv_status scan(fv_onnx_node *node) {
    if (node->inputs[0]) return fv_fail(FV_ERROR_UNSUPPORTED, "the input 'sequence_lens' of opset 8 is not supported");
    FV_REQUIRE(node->input_count > 1, "it has nothing to scan");
    memmove((void *)node->inputs, (void *)(node->inputs + 1), (size_t)--node->input_count * sizeof(fv_tensor *));

    fv_tensor **inputs = NULL;
    FV_TRY(fv_new(inputs, node->input_count + fv_onnx_capture_count(node)));
    fv_graph *wrapper = fv_graph_create();
    const fv_status status = build_inner_scan(node, wrapper, inputs);
    free((void *)inputs);
    put(node, "num_scan_inputs", FV_VALUE(INT, .integer = node->input_count));
    put(node, "body", FV_VALUE(GRAPH, .graph = wrapper));
    node->attributes[node->attribute_count - 1].graph = wrapper;
    return status;
}

/* ---- The table ---- */

const fv_onnx_translation fv_onnx_upgrades[] = {
    {4, concat, "Concat"},
    {5, reshape, "Reshape"},
    {6, refuse, "Cast Tile"},
    {7, broadcast, "Add And Div Equal Greater Less Mul Or Pow Sub Xor"},
    {7, drop_hints, "Gemm GRU LSTM RNN"},
    {7, prelu, "PRelu"},
    {9, scan, "Scan"},
    {10, slice, "Slice"},
    {10, top_k, "TopK"},
    {11, clip, "Clip"},
    {11, pad, "Pad"},
    {11, resize, "Resize"},
    {12, drop_hints, "Dropout"},
    {13, axes, "ReduceSum Squeeze Unsqueeze"},
    {13, fv_onnx_defer_flattening, "Hardmax LogSoftmax Softmax"},
    {13, split, "Split"},
    {16, roi_align, "RoiAlign"},
    {18, axes,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare"},
    {20, dft, "DFT"},
    {20, drop_bi, "GridSample"},
    {21, group_normalization, "GroupNormalization"},
    {ALWAYS, scatter, "Scatter"},
    {ALWAYS, upsample, "Upsample"},
    {0},
};
