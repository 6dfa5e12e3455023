/* Gives each layer its private form. A window goes between a Transpose to channels last and one back, and leaves it to
 * fv_cancel_transposes() to remove those between layers. */
#include "lower_passes.h"

typedef struct progress {
    const lowering *how;
    bool windows, products; /* whether the pass has made any yet */
} progress;

static const char *fused_type(const fv_node *node) {
    if (fv_node_is(node, "MaxPool")) return "fused.MaxPool";
    if (fv_node_is(node, "AveragePool")) return "fused.AveragePool";
    return fv_node_is(node, "ConvTranspose") ? "fused.ConvTranspose" : "fused.Conv";
}

static fv_tensor *apply_window(fv_graph *graph, const fv_node *node, fv_tensor *x, fv_tensor *weights) {
    const fv_window window = fv_node_window(node);
    const int64_t rank = window.rank;
    int64_t kernel[FV_MAX_RANK], strides[FV_MAX_RANK], dilations[FV_MAX_RANK], output[FV_MAX_RANK];
    int64_t pads[2 * FV_MAX_RANK];
    for (int64_t i = 0; i < rank; i++) {
        kernel[i] = window.axes[i].kernel;
        strides[i] = window.axes[i].stride;
        dilations[i] = window.axes[i].dilation;
        output[i] = window.axes[i].output;
        pads[i] = window.axes[i].pad_begin;
        pads[rank + i] = window.axes[i].pad_end;
    }
    const bool counts_pads =
        fv_node_is(node, "AveragePool") && ((const fv_pool_attrs *)fv_node_attrs(node))->count_include_pad;
    const fused_conv_attrs *attrs = FV_ATTRS(
        fused_conv, .kernel = {rank, kernel}, .strides = {rank, strides}, .dilations = {rank, dilations},
        .pads = {2 * rank, pads}, .output = {rank, output}, .groups = window.groups, .count_include_pad = counts_pads);
    return fv_apply(graph, fused_type(node), attrs, FV_INPUTS(x, weights, fv_node_input(node, FUSED_BIAS)));
}

/* Kernels keep tables by tap and by phase of a transposed stride, and a few attributes can ask for any number. */
static bool has_modest_tables(const fv_node *node, const fv_window *window) {
    enum { MOST_TAPS = 1 << 24, MOST_PHASES = 1 << 16 };
    double taps = 1, phases = 1;
    for (int64_t i = 0; i < window->rank; i++) {
        taps *= (double)window->axes[i].kernel;
        phases *= (double)window->axes[i].stride;
    }
    return taps <= MOST_TAPS && (phases <= MOST_PHASES || !fv_node_is(node, "ConvTranspose"));
}

static fv_tensor *lower_window(fv_graph *graph, const fv_match *match, void *user) {
    progress *state = user;
    const fv_node *node = fv_match_last(match);
    if (!lower_accepts(state->how, node) || fv_output_used(node, 1)) return NULL;
    const fv_window window = fv_node_window(node);
    if (window.rank > state->how->most_spatial_axes || !has_modest_tables(node, &window)) return NULL;
    const fv_conv_attrs *conv = fv_node_is(node, "Conv") ? fv_node_attrs(node) : FV_ATTRS(conv);
    fv_tensor *x = fv_node_input(node, 0), *weights = fv_node_input(node, 1);
    if (conv->filter_layout == FV_OHWI) weights = lower_move_channels(graph, weights, false);
    state->windows = true;
    if (conv->layout == FV_NHWC) return apply_window(graph, node, x, weights);
    return lower_move_channels(graph, apply_window(graph, node, lower_move_channels(graph, x, true), weights), false);
}

static fv_tensor *apply_product(fv_graph *graph, fv_tensor *a, fv_tensor *b, bool transposed) {
    const fv_node *source = fv_tensor_node(b);
    if (source && fv_node_is(source, "Transpose")) {
        int64_t order[2];
        fv_node_permutation(source, order);
        transposed ^= order[0] == 1;
        b = fv_node_input(source, 0);
    }
    return fv_apply(graph, "fused.Gemm", FV_ATTRS(fused_gemm, .transposed = transposed), FV_INPUTS(a, b));
}

static fv_tensor *lower_matmul(fv_graph *graph, const fv_match *match, void *user) {
    progress *state = user;
    const fv_node *node = fv_match_last(match);
    if (!lower_accepts(state->how, node)) return NULL;
    const fv_shape *b = fv_input_shape(node, 1);
    if (b->rank < 2 || fv_shape_product(b, 0, b->rank - 2) != 1) return NULL;
    state->products = true;
    fv_tensor *matrix =
        fv_reshaped(graph, fv_node_input(node, 1), FV_SHAPE(b->dims[b->rank - 2], b->dims[b->rank - 1]));
    return fv_reshaped(graph, apply_product(graph, fv_node_input(node, 0), matrix, false), fv_output_shape(node, 0));
}

static fv_tensor *scaled(fv_graph *graph, fv_tensor *x, float factor) {
    return factor == 1 ? x : fv_mul(graph, x, fv_constant_scalar(graph, fv_tensor_dtype(x), factor));
}

/* Spelled out, for the epilogues to merge what they can. */
static fv_tensor *lower_gemm(fv_graph *graph, const fv_match *match, void *user) {
    progress *state = user;
    const fv_node *node = fv_match_last(match);
    const fv_gemm_attrs *attrs = fv_node_attrs(node);
    if (!lower_accepts(state->how, node)) return NULL;
    state->products = true;
    fv_tensor *a = fv_node_input(node, 0), *c = fv_node_input(node, 2);
    if (attrs->transA) a = fv_transpose(graph, a, FV_AXES(1, 0));
    fv_tensor *y = scaled(graph, apply_product(graph, a, fv_node_input(node, 1), attrs->transB), attrs->alpha);
    return c && attrs->beta != 0 ? fv_add(graph, y, scaled(graph, c, attrs->beta)) : y;
}

static fv_tensor *expanded(fv_graph *graph, const fv_node *node, const progress *state) {
    enum { MOST_PORTS = 8 };
    if (!node || !lower_accepts(state->how, node) || fv_output_used(node, 1)) return NULL;
    fv_tensor *inputs[MOST_PORTS], *outputs[MOST_PORTS] = {0};
    for (int i = 0; i < MOST_PORTS; i++) inputs[i] = fv_node_input(node, i);
    return fv_node_type(node)->expand(node, graph, inputs, outputs) ? NULL : outputs[0];
}

static fv_tensor *spell_out(fv_graph *graph, const fv_match *match, void *user) {
    return expanded(graph, fv_match_last(match), user);
}

/* After a Reshape no Transpose can reach it, and it may yet be part of a group normalisation. */
static fv_tensor *lower_instance_norm(fv_graph *graph, const fv_match *match, void *user) {
    return fv_node_is(fv_tensor_node(fv_match_tensor(match, "x")), "Reshape") ? NULL : spell_out(graph, match, user);
}

/* Before ONNX had GroupNormalization, exporters made each group an instance. */
static fv_tensor *lower_grouped_instances(fv_graph *graph, const fv_match *match, void *user) {
    const fv_node *norm = fv_match_node(match, "norm");
    fv_tensor *inputs[3] = {fv_match_tensor(match, "x")};
    const fv_shape *x = fv_tensor_shape(inputs[0]), *y = fv_output_shape(fv_match_last(match), 0);
    if (!y || !lower_accepts(((const progress *)user)->how, norm) || x->rank < 3 || !fv_shape_equal(x, y)) return NULL;
    const int64_t *grouped = fv_input_shape(norm, 0)->dims, groups = grouped[1];
    if (grouped[0] != x->dims[0] || x->dims[1] % groups) return NULL;
    for (int i = 1; i < 3; i++) {
        fv_tensor *column = fv_reshaped(graph, fv_node_input(norm, i), FV_SHAPE(groups, 1));
        inputs[i] =
            fv_reshaped(graph, fv_expand(graph, column, FV_SHAPE(groups, x->dims[1] / groups)), FV_SHAPE(x->dims[1]));
    }
    const float epsilon = ((const fv_norm_attrs *)fv_node_attrs(norm))->epsilon;
    const fv_norm_attrs *attrs = FV_ATTRS(norm, .num_groups = groups, .epsilon = epsilon);
    return expanded(graph, fv_tensor_node(fv_apply(graph, "GroupNormalization", attrs, 3, inputs)), user);
}

static bool follows_windows(const fv_node *node, void *user) {
    (void)node;
    return ((const progress *)user)->windows;
}

static bool follows_layers(const fv_node *node, void *user) {
    return follows_windows(node, user) || ((const progress *)user)->products;
}

/* A pair of Transposes at one end of a shuffle: one cancels outside it, and the other merges into it. The Reshape keeps
 * them from cancelling each other. */
static fv_tensor *keep_channels_last(fv_graph *graph, fv_tensor *y) {
    fv_tensor *last = lower_move_channels(graph, y, true);
    return last ? lower_move_channels(graph, fv_reshape(graph, last, fv_tensor_shape(last)), false) : NULL;
}

static fv_tensor *lower_blocks(fv_graph *graph, const fv_match *match, void *user) {
    fv_tensor *y = spell_out(graph, match, user);
    return follows_windows(NULL, user) ? keep_channels_last(graph, y) : y;
}

static fv_tensor *lower_shuffle(fv_graph *graph, const fv_match *match, void *user) {
    const fv_node *node = fv_match_last(match);
    const fv_shape *x = fv_tensor_shape(fv_match_tensor(match, "x")), *y = fv_output_shape(node, 0);
    if (!lower_accepts(((const progress *)user)->how, node) || x->rank != 4 || y->rank != 4 || x->dims[0] != y->dims[0])
        return NULL;
    const bool keeps_aspect =
        x->dims[2] / y->dims[2] == x->dims[3] / y->dims[3] && y->dims[2] / x->dims[2] == y->dims[3] / x->dims[3];
    if (!keeps_aspect) return NULL;
    const fv_node *shuffle = fv_tensor_node(fv_node_input(node, 0));
    fv_tensor *split =
        fv_reshape(graph, keep_channels_last(graph, fv_match_tensor(match, "x")), fv_input_shape(shuffle, 0));
    return keep_channels_last(graph, fv_reshape(graph, fv_apply_like(graph, shuffle, NULL, 1, &split), y));
}

fv_status lower_layers(fv_graph *graph, const lowering *how) {
    static const fv_predicate predicates[] = {{"late", follows_windows}, {"inner", follows_layers}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {"Conv|ConvDepthWise|ConvTranspose|MaxPool|AveragePool", lower_window},
        {"MatMul", lower_matmul},
        {"Gemm", lower_gemm},
        {"GlobalAveragePool|GlobalMaxPool", spell_out},
        {"BatchNormalization[inner]", spell_out},
        {"GroupNormalization[late]", spell_out},
        {"InstanceNormalization[late]($x)", lower_instance_norm},
        {"Reshape[late](InstanceNormalization#norm(Reshape($x)))", lower_grouped_instances},
        {"DepthToSpace|SpaceToDepth", lower_blocks},
        {"Reshape[late](Transpose(Reshape($x)))", lower_shuffle},
        {NULL, NULL},
    };
    return fv_graph_rewrite(graph, rules, predicates, &(progress){.how = how});
}
