/* A plan lowers once for all sizes what it can, which must not show. */
#include "support/rewriting.h"

static int unfused_sightings;

/* It passes its input on, and notes if that does not come from a fused layer. */
static fv_status infer_spy(fv_node *node) {
    unfused_sightings += !fv_node_has(fv_tensor_node(fv_node_input(node, 0)), FV_OP_FUSED);
    return fv_infer_like_input(node);
}

static fv_status load_spy(fv_registrar *registrar) {
    static const fv_port port[] = {{"x"}, {NULL}};
    return fv_register_operator(registrar, FV_OPERATOR_TYPE(.name = "Spy", .inputs = port, .outputs = port,
                                                            .flags = FV_OP_VIEW, .infer = infer_spy));
}

static void bind_and_run(fv_plan *plan, const fv_array *x, fv_array *y) {
    assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = x->dtype, .shape = &x->shape, .data = x->data)));
    assert_ok(fv_plan_run(plan));
    assert_ok(fv_plan_output(plan, "y", y));
}

/* Gives how often the spy was surprised, by `plan` alone. */
static int assert_like_a_new_plan(fv_plan *plan, const fv_graph *graph, const fv_shape *shape, uint64_t *seed) {
    fv_array x = random_array(seed, FV_F32, shape), got, want;
    fv_plan *fresh = NULL;
    assert_ok(fv_compile(graph, FV_OPTIONS(.threads = 1), &fresh));
    bind_and_run(fresh, &x, &want);
    unfused_sightings = 0;
    bind_and_run(plan, &x, &got);
    assert_close(&got, &want, 0);
    fv_plan_destroy(fresh);
    free(x.data);
    return unfused_sightings;
}

static fv_tensor *dense(fv_graph *g, uint64_t *seed, fv_tensor *x, int64_t width) {
    fv_tensor *weights = random_constant(g, seed, FV_F32, FV_SHAPE(fv_tensor_shape(x)->dims[2], width));
    return fv_add(g, fv_matmul(g, x, weights), random_constant(g, seed, FV_F32, FV_SHAPE(width)));
}

static fv_tensor *reshape_as(fv_graph *g, fv_tensor *x, const fv_ints *extents) {
    return fv_apply(g, "Reshape", NULL, FV_INPUTS(x, fv_constant_ints(g, extents->count, extents->values)));
}

static fv_tensor *heads(fv_graph *g, uint64_t *seed, fv_tensor *x, const fv_ints *order) {
    return fv_transpose(g, reshape_as(g, dense(g, seed, x, 8), FV_AXES(0, 0, 2, 4)), order);
}

Test(sizes, of_sentences_start_from_fused_layers) {
    static const fv_plugin spy = {FV_REVISION, load_spy};
    uint64_t seed = 1;
    fv_graph *g = NULL;
    assert_ok(fv_plugin_add(&spy));
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 8, 8));
    fv_tensor *q = heads(g, &seed, x, FV_AXES(0, 2, 1, 3)), *k = heads(g, &seed, x, FV_AXES(0, 2, 3, 1));
    fv_tensor *weights = fv_softmax(g, fv_div(g, fv_matmul(g, q, k), scalar(g, 2)), NULL);
    fv_tensor *mixed = fv_matmul(g, weights, heads(g, &seed, x, FV_AXES(0, 2, 1, 3)));
    mixed = reshape_as(g, fv_transpose(g, mixed, FV_AXES(0, 2, 1, 3)), FV_AXES(0, 0, 8));
    const fv_attention_attrs *plain = FV_ATTRS(attention, .q_num_heads = 2, .kv_num_heads = 2);
    const fv_attention_attrs *causal = FV_ATTRS(attention, .q_num_heads = 2, .kv_num_heads = 2, .is_causal = 1);
    mixed = fv_apply(g, "Attention", plain, FV_INPUTS(mixed, x, x, weights));
    mixed = fv_apply(g, "Attention", causal, FV_INPUTS(mixed, x, x));
    fv_tensor *y = fv_relu(g, fv_add(g, dense(g, &seed, mixed, 8), x));
    fv_output(g, "y", fv_apply(g, "Spy", NULL, FV_INPUTS(y)));
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, FV_OPTIONS(.threads = 1), &plan));
    cr_assert_gt(assert_like_a_new_plan(plan, g, FV_SHAPE(1, 8, 8), &seed), 0);
    assert_like_a_new_plan(plan, g, FV_SHAPE(1, 4, 8), &seed);
    for (int64_t length = 2; length < 12; length++)
        cr_assert_eq(assert_like_a_new_plan(plan, g, FV_SHAPE(1, length, 8), &seed), 0);
    for (int i = 0; i < 20; i++)
        assert_like_a_new_plan(plan, g, FV_SHAPE(random_below(&seed, 3), 1 + random_below(&seed, 4), 8), &seed);
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
}

enum { CHANNELS = 8, KINDS = 14 };

static fv_tensor *mean_of_bytes(fv_graph *g, fv_tensor *x) {
    fv_tensor *scale = scalar(g, 0.125), *zero = fv_constant_scalar(g, FV_I8, 0);
    return fv_global_average_pool(
        g, fv_dequantize_linear(g, fv_quantize_linear(g, x, scale, zero, NULL), scale, zero, NULL));
}

/* Most have a lowering that is right at some sizes only. */
static fv_tensor *add_layer(fv_graph *g, fv_tensor *x, int64_t kind) {
    switch (kind) {
    case 0:
        return fv_conv(
            g, x, CHANNELS,
            FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .strides = FV_INTS(2, 2), .auto_pad = FV_SAME_UPPER));
    case 1:
        return fv_max_pool(g, x,
                           FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2), .strides = FV_INTS(2, 2),
                                    .pads = FV_INTS(1, 1, 0, 0), .ceil_mode = 1));
    case 2: return fv_slice(g, x, 3, 0, 7, 1);
    case 3: return fv_add(g, same_conv(g, x, CHANNELS, 1), fv_slice(g, x, 2, 0, 1, 1));
    case 4:
        return fv_add(g, same_conv(g, x, CHANNELS, 1), fv_transpose(g, fv_global_max_pool(g, x), FV_AXES(0, 1, 3, 2)));
    case 5: return fv_mul(g, x, mean_of_bytes(g, x));
    case 6: return fv_mul(g, x, fv_sigmoid(g, fv_global_average_pool(g, x)));
    case 7: return fv_instance_norm(g, x, NULL);
    case 8: return fv_group_norm(g, x, FV_ATTRS(norm, .num_groups = 2));
    case 9: return fv_pad(g, x, FV_AXES(0, 0, 1, 0, 0, 0, 0, 2), NULL);
    case 10: return fv_transpose(g, x, FV_AXES(0, 1, 3, 2));
    case 11:
        return fv_apply(g, "Resize", NULL,
                        FV_INPUTS(fv_resize(g, x, &(fv_floats)FV_FLOATS(1, 1, 2, 2), NULL), NULL, NULL,
                                  fv_apply(g, "Shape", NULL, FV_INPUTS(x))));
    case 12: return fv_cast(g, fv_apply(g, "DynamicQuantizeLinear", NULL, FV_INPUTS(x)), FV_F32);
    default: return fv_resize(g, x, &(fv_floats)FV_FLOATS(1, 1, 1.5F, 1), NULL);
    }
}

Test(sizes, of_images_give_what_a_new_plan_does) {
    uint64_t seed = 2;
    for (int64_t trial = 0; trial < 2 * (int64_t)KINDS; trial++) {
        fv_graph *g = NULL;
        fv_tensor *x = start_graph(&g, FV_SHAPE(1, CHANNELS, 6, 6));
        for (int i = 0; i < 2; i++) {
            x = fv_relu(g, fv_batch_norm(g, same_conv(g, x, CHANNELS, 1), NULL));
            x = add_layer(g, x, i ? random_below(&seed, KINDS) : trial % KINDS);
        }
        fv_output(g, "y", same_conv(g, x, CHANNELS, 1));
        finish_weights(g);
        fv_plan *plan = NULL;
        assert_ok(fv_compile(g, FV_OPTIONS(.threads = 1), &plan));
        for (int i = 0; i < 7; i++) {
            const int64_t height = 2 + random_below(&seed, 9), width = 2 + random_below(&seed, 9);
            assert_like_a_new_plan(plan, g, FV_SHAPE(1, CHANNELS, height, width), &seed);
        }
        fv_plan_destroy(plan);
        fv_graph_destroy(g);
    }
}
