/* Shifted windows have a mask for each window and a bias for each head. Their sum is as large as all the scores, so
 * attention takes the two apart. */
#include "rewrite/rewrite.h"

enum { QUERY, KEY, VALUE, MASK, SECOND_MASK };

static const fv_attr attributes[] = {FV_ATTR(fv_fused_attention_attrs, scale, )};

fv_shape cpu_shape_of_masks(const fv_node *node) {
    fv_shape both = {.rank = FV_MAX_RANK};
    for (int64_t back = 1; back <= both.rank; back++) {
        both.dims[both.rank - back] = 1;
        for (int port = MASK; port <= SECOND_MASK; port++) {
            const fv_shape *mask = fv_input_shape(node, port);
            if (back <= mask->rank && mask->dims[mask->rank - back] != 1)
                both.dims[both.rank - back] = mask->dims[mask->rank - back];
        }
    }
    return both;
}

static fv_status infer(fv_node *node) {
    const fv_shape *queries = fv_input_shape(node, QUERY), *keys = fv_input_shape(node, KEY);
    const fv_shape masks = cpu_shape_of_masks(node);
    FV_REQUIRE(queries->rank == 4 && keys->rank == 4 && fv_shape_equal(keys, fv_input_shape(node, VALUE)) &&
                   fv_shape_count(&masks),
               "it was not made by the cpu backend");
    return fv_infer_like_input(node);
}

static double arithmetic(const fv_node *node) {
    return 4 * (double)fv_shape_count(fv_input_shape(node, QUERY)) * (double)fv_input_shape(node, KEY)->dims[1];
}

const fv_operator_type cpu_attention_type = {
    .struct_size = sizeof(fv_operator_type),
    .name = "cpu.Attention",
    .doc = "fused.Attention with the sum of two masks, whose leading axes are together the batch",
    .inputs = FV_PORTS({"Q", 0, FV_TYPE(FV_F32)}, {"K", FV_PORT_LIKE_FIRST}, {"V", FV_PORT_LIKE_FIRST},
                       {"mask", FV_PORT_LIKE_FIRST}, {"second_mask", FV_PORT_LIKE_FIRST}),
    .outputs = FV_PORTS({"Y"}),
    FV_ATTR_TABLE(attributes, fused_attention),
    .flags = FV_OP_PRIVATE,
    .infer = infer,
    .arithmetic = arithmetic,
};

static fv_tensor *take_apart(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *attention = fv_match_last(match), *sum = fv_match_node(match, "sum");
    const fv_shape *whole = fv_output_shape(sum, 0), *mask = fv_input_shape(attention, MASK);
    if (whole->rank < 3 || !fv_shape_count(whole) || fv_shape_product(mask, 1, mask->rank) < 2) return NULL;
    for (int64_t back = 1; back <= 3; back++)
        if (back > mask->rank || whole->dims[whole->rank - back] != mask->dims[mask->rank - back]) return NULL;
    return fv_apply(graph, cpu_attention_type.name, fv_node_attrs(attention),
                    FV_INPUTS(fv_node_input(attention, QUERY), fv_node_input(attention, KEY),
                              fv_node_input(attention, VALUE), fv_node_input(sum, 0), fv_node_input(sum, 1)));
}

fv_status cpu_keep_masks_apart(fv_graph *graph) {
    static const fv_rule rules[] = {{"fused.Attention[tuned]($, $, $, Reshape(Add#sum[tuned])?)", take_apart},
                                    {NULL, NULL}};
    return cpu_rewrite_around(graph, "fused.Attention", rules);
}
