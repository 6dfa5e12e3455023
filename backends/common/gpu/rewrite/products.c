/* Gives lowered products more of the work around them, or a form that costs less. */
#include "internal.h"
#include "ops/product/product.h"

#include <fovea/edit.h>
#include <fovea/ops/nn.h>
#include <fovea/ops/shape.h>

/* The kernel fetches eight channels at once, and cannot split the depth of normalised rows. */
enum { OCTET = 8, LONGEST_ROW = 2048 };
enum { NORM_SCALE = 1, NORM_BIAS };

/* ---- Layer and RMS normalisation before a Gemm ---- */

static bool is_plain_gemm(const fv_node *node, int64_t depth) {
    if (!fv_node_is(node, "fused.Gemm") || fv_node_input(node, FV_FUSED_SCALES)) return false;
    const fv_shape *a = fv_input_shape(node, FV_FUSED_X);
    const bool halves =
        fv_input_dtype(node, FV_FUSED_X) == FV_F16 || ((const fv_fused_gemm_attrs *)fv_node_attrs(node))->narrowed;
    return halves && a->dims[a->rank - 1] == depth && fv_input_has_data(node, FV_FUSED_WEIGHTS);
}

static bool only_feeds_gemms(const fv_tensor *x, int64_t depth) {
    for (int i = 0, port = 0; i < fv_tensor_consumer_count(x); i++) {
        const fv_node *reader = fv_tensor_consumer(x, i, &port);
        if (port != 0 || !(fv_node_has(reader, FV_OP_VIEW) ? only_feeds_gemms(fv_node_output(reader, 0), depth)
                                                           : is_plain_gemm(reader, depth)))
            return false;
    }
    return !fv_tensor_is_output(x);
}

static bool can_be_absorbed(const fv_node *norm) {
    if (!fv_node_is(norm, "LayerNormalization") && !fv_node_is(norm, "RMSNormalization")) return false;
    const fv_shape *x = fv_input_shape(norm, 0);
    const int64_t depth = x->dims[x->rank - 1];
    for (int port = NORM_SCALE; port <= NORM_BIAS; port++) {
        const fv_shape *shape = fv_input_shape(norm, port);
        if (shape && (!fv_input_has_data(norm, port) || !fv_shape_equal(shape, FV_SHAPE(depth)))) return false;
        if (port < fv_node_output_count(norm) && fv_output_used(norm, port)) return false;
    }
    return fv_input_dtype(norm, 0) == FV_F16 && depth > 0 && depth % OCTET == 0 && depth <= LONGEST_ROW &&
           fv_node_reduced_axes(norm) == 1U << (x->rank - 1) && only_feeds_gemms(fv_node_output(norm, 0), depth);
}

static fv_tensor *absorb_norm(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *gemm = fv_match_last(match), *norm = fv_tensor_node(fv_node_input(gemm, FV_FUSED_X));
    while (fv_node_has(norm, FV_OP_VIEW)) norm = fv_tensor_node(fv_node_input(norm, 0));
    if (!can_be_absorbed(norm)) return NULL;
    const fv_fused_gemm_attrs *given = fv_node_attrs(gemm);
    const bool centered = fv_node_is(norm, "LayerNormalization");
    const fv_normalized_gemm_attrs *attrs =
        FV_ATTRS(normalized_gemm, .epilogue = given->epilogue, .transposed = given->transposed,
                 .norm = centered ? NORM_CENTERED : NORM_OF_SQUARES, .dtype = fv_output_dtype(gemm, 0),
                 .epsilon = ((const fv_norm_attrs *)fv_node_attrs(norm))->epsilon);
    return fv_apply(graph, gpu_normalized_gemm_type.name, attrs,
                    FV_INPUTS(fv_reshaped(graph, fv_node_input(norm, 0), fv_input_shape(gemm, FV_FUSED_X)),
                              fv_node_input(gemm, FV_FUSED_WEIGHTS), fv_node_input(gemm, FV_FUSED_BIAS),
                              fv_node_input(gemm, FV_FUSED_RESIDUAL), fv_node_input(gemm, FV_FUSED_SLOPE),
                              fv_node_input(norm, NORM_SCALE), fv_node_input(norm, NORM_BIAS)));
}

/* ---- Patches of an image with few channels ---- */

/* Where windows follow each other along a row, their pixels are just more channels, which fill whole vectors. */
static fv_tensor *widen_pixels(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *conv = fv_match_last(match);
    const fv_window window = fv_node_window(conv);
    const fv_window_axis *down = &window.axes[0], *across = &window.axes[1];
    fv_tensor *inputs[FV_FUSED_MORE];
    for (int i = 0; i < FV_FUSED_MORE; i++) inputs[i] = fv_node_input(conv, i);
    if (window.rank != 2 || window.groups != 1 || window.input_channels % OCTET == 0 ||
        fv_node_input(conv, FV_FUSED_MORE) || !fv_tensor_is_constant(inputs[FV_FUSED_WEIGHTS]))
        return NULL;
    if (across->kernel == 1 || across->stride != across->kernel || across->dilation != 1 || across->pad_begin ||
        across->input != across->output * across->kernel)
        return NULL;
    const int64_t channels = across->kernel * window.input_channels;
    fv_fused_window_attrs attrs = *(const fv_fused_window_attrs *)fv_node_attrs(conv);
    attrs.window = (fv_fused_window){FV_INTS(down->kernel, 1),
                                     FV_INTS(down->stride, 1),
                                     FV_INTS(down->dilation, 1),
                                     FV_INTS(down->pad_begin, 0, down->pad_end, 0),
                                     .group = 1,
                                     .layout = FV_NHWC};
    inputs[FV_FUSED_X] =
        fv_reshape(graph, inputs[FV_FUSED_X], FV_SHAPE(window.batch, down->input, across->output, channels));
    inputs[FV_FUSED_WEIGHTS] = fv_reshape(graph, fv_transpose(graph, inputs[FV_FUSED_WEIGHTS], FV_AXES(0, 3, 1, 2)),
                                          FV_SHAPE(window.output_channels, channels, down->kernel, 1));
    return fv_apply_like(graph, conv, &attrs, FV_FUSED_MORE, inputs);
}

fv_status gpu_improve_products(const gpu_device *device, fv_graph *graph) {
    static const fv_rule rules[] = {{"fused.Gemm", absorb_norm}, {"fused.Conv", widen_pixels}, {NULL, NULL}};
    return fv_graph_rewrite(graph, gpu_matrix_pieces(device, FV_F16) ? rules : rules + 1, NULL, NULL);
}
