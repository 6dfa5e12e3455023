/* Gives each layer its fused form. A window goes between a Transpose to the backend's layout and one back, and leaves
 * it to a later pass to remove those between layers. */
#include "passes.h"

typedef struct progress {
    const lowering *how;
    bool layers, channels_last; /* whether the pass has made any layer yet, and a window with its channels last */
} progress;

static fv_tensor *fuse_window(fv_graph *graph, const fv_match *match, progress *state, uint64_t fusion,
                              const char *type) {
    const fv_node *node = fv_match_last(match);
    if (!lower_fuses(state->how, fusion) || !lower_accepts(state->how, node) || fv_output_used(node, 1)) return NULL;
    const window_form form = window_form_of(node);
    const int64_t layout = state->how->asked.layout;
    fv_fused_window_attrs attrs = *FV_ATTRS(fused_window);
    window_lists lists;
    if (!lower_window(state->how, node, &lists, &attrs.window)) return NULL;
    if (!form.weights) attrs.count_include_pad = ((const fv_pool_attrs *)fv_node_attrs(node))->count_include_pad;
    state->layers = true;
    state->channels_last = layout == FV_NHWC;
    fv_tensor *weights = lower_to_layout(graph, fv_node_input(node, 1), form.filter_layout, FV_OIHW);
    fv_tensor *x = lower_to_layout(graph, fv_node_input(node, 0), form.layout, layout);
    fv_tensor *y = fv_apply(graph, type, &attrs, FV_INPUTS(x, weights, fv_node_input(node, FV_FUSED_BIAS)));
    return lower_to_layout(graph, y, layout, form.layout);
}

static fv_tensor *lower_conv(fv_graph *graph, const fv_match *match, void *state) {
    return fuse_window(graph, match, state, FV_FUSE_CONV, "fused.Conv");
}

static fv_tensor *lower_conv_transpose(fv_graph *graph, const fv_match *match, void *state) {
    return fuse_window(graph, match, state, FV_FUSE_CONV_TRANSPOSE, "fused.ConvTranspose");
}

static fv_tensor *lower_max_pool(fv_graph *graph, const fv_match *match, void *state) {
    return fuse_window(graph, match, state, FV_FUSE_POOLS, "fused.MaxPool");
}

static fv_tensor *lower_average_pool(fv_graph *graph, const fv_match *match, void *state) {
    return fuse_window(graph, match, state, FV_FUSE_POOLS, "fused.AveragePool");
}

static fv_tensor *apply_product(fv_graph *graph, fv_tensor *a, fv_tensor *b, bool transposed) {
    const fv_node *source = fv_tensor_node(b);
    if (fv_node_has(source, FV_OP_TRANSPOSITION)) {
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
    if (!lower_fuses(state->how, FV_FUSE_GEMM) || !lower_accepts(state->how, node)) return NULL;
    const fv_shape *b = fv_input_shape(node, 1);
    if (b->rank < 2 || fv_shape_product(b, 0, b->rank - 2) != 1 || lower_is_long_product(node)) return NULL;
    state->layers = true;
    fv_tensor *matrix =
        fv_reshaped(graph, fv_node_input(node, 1), FV_SHAPE(b->dims[b->rank - 2], b->dims[b->rank - 1]));
    return fv_reshaped(graph, apply_product(graph, fv_node_input(node, 0), matrix, false), fv_output_shape(node, 0));
}

static fv_tensor *times(fv_graph *graph, fv_tensor *x, float factor) {
    return factor == 1 ? x : fv_mul(graph, x, fv_constant_scalar(graph, fv_tensor_dtype(x), factor));
}

/* Spelled out, for the epilogues to merge what they can. */
static fv_tensor *lower_gemm(fv_graph *graph, const fv_match *match, void *user) {
    progress *state = user;
    const fv_node *node = fv_match_last(match);
    const fv_gemm_attrs *attrs = fv_node_attrs(node);
    if (!lower_fuses(state->how, FV_FUSE_GEMM) || !lower_accepts(state->how, node)) return NULL;
    state->layers = true;
    fv_tensor *a = fv_node_input(node, 0), *c = fv_node_input(node, 2);
    if (attrs->transA) a = fv_transpose(graph, a, FV_AXES(1, 0));
    fv_tensor *y = times(graph, apply_product(graph, a, fv_node_input(node, 1), attrs->transB), attrs->alpha);
    return c && attrs->beta != 0 ? fv_add(graph, y, times(graph, c, attrs->beta)) : y;
}

static fv_tensor *spell_out(fv_graph *graph, const fv_match *match, void *user) {
    const fv_node *node = fv_match_last(match);
    return lower_accepts(((const progress *)user)->how, node) && !fv_output_used(node, 1) ? lower_expansion(graph, node)
                                                                                          : NULL;
}

/* After a view no Transpose can reach it. */
static fv_tensor *lower_norm(fv_graph *graph, const fv_match *match, void *user) {
    return fv_node_has(fv_tensor_node(fv_match_tensor(match, "x")), FV_OP_VIEW) ? NULL : spell_out(graph, match, user);
}

static bool follows_windows(const fv_node *node, void *user) {
    (void)node;
    return ((const progress *)user)->channels_last;
}

static bool wants_channels_last(const fv_node *node, void *user) {
    (void)node;
    return ((const progress *)user)->how->asked.layout == FV_NHWC;
}

static bool follows_layers(const fv_node *node, void *user) {
    (void)node;
    return ((const progress *)user)->layers;
}

/* A pair of Transposes at one end of a shuffle: one cancels outside it, and the other merges into it. The Reshape keeps
 * them from cancelling each other. */
static fv_tensor *keep_channels_last(fv_graph *graph, fv_tensor *y) {
    fv_tensor *last = fv_move_channels(graph, y, FV_NHWC);
    return last ? fv_move_channels(graph, fv_reshape(graph, last, fv_tensor_shape(last)), FV_NCHW) : NULL;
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
    static const fv_predicate predicates[] = {
        {"late", follows_windows}, {"inner", follows_layers}, {"last", wants_channels_last}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {"Conv|ConvDepthWise", lower_conv},
        {"ConvTranspose", lower_conv_transpose},
        {"MaxPool", lower_max_pool},
        {"AveragePool", lower_average_pool},
        {"MatMul", lower_matmul},
        {"Gemm", lower_gemm},
        {"GlobalAveragePool|GlobalMaxPool[last]", spell_out},
        {"BatchNormalization[inner]", spell_out},
        {"GroupNormalization|InstanceNormalization[late]($x)", lower_norm},
        {"DepthToSpace|SpaceToDepth[last]", lower_blocks},
        {"Reshape[late](Transpose(Reshape($x)))", lower_shuffle},
        {NULL, NULL},
    };
    progress state = {how};
    FV_EACH_NODE (node, graph) {
        state.layers |= fv_fused_epilogue(node, fv_node_attrs(node)) != NULL;
        state.channels_last |=
            fv_node_has(node, FV_OP_FUSED) && fv_node_has(node, FV_OP_WINDOW) && wants_channels_last(node, &state);
    }
    return fv_graph_rewrite(graph, rules, predicates, &state);
}
