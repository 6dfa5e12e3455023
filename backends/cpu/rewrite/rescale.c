/* A normalisation by channel ends in four passes over its input: less the mean, times a factor, plus a term, and an
 * activation. This makes them one. */
#include "rewrite/rewrite.h"

#define fv_rescale_defaults
typedef rescale_attrs fv_rescale_attrs;

static const fv_attr attributes[] = {FV_ATTR(rescale_attrs, kind, .max = FV_ACTIVATION_KINDS - 1),
                                     FV_ATTR(rescale_attrs, alpha, ), FV_ATTR(rescale_attrs, beta, )};

/* Whether there is a value for each channel of the last axis, and perhaps for each sample. */
static bool is_by_channel(const fv_shape *x, const fv_shape *values) {
    if (x->rank < 2 || !values->rank || values->rank > x->rank) return false;
    const int64_t channels = x->dims[x->rank - 1], samples = values->rank == x->rank ? values->dims[0] : 1;
    return values->dims[values->rank - 1] == channels && fv_shape_count(values) == samples * channels &&
           (samples == 1 || samples == x->dims[0]);
}

static fv_status infer(fv_node *node) {
    for (int port = RESCALE_CENTRES; port < RESCALE_PORTS; port++)
        FV_REQUIRE(is_by_channel(fv_input_shape(node, 0), fv_input_shape(node, port)),
                   "it was not made by the cpu backend");
    return fv_infer_like_input(node);
}

const fv_operator_type cpu_rescale_type = {
    .struct_size = sizeof(fv_operator_type),
    .name = "cpu.Rescale",
    .doc = "An activation of (X - centres) factors + terms, by channel",
    .inputs = FV_PORTS({"X", 0, FV_TYPE(FV_F32)}, {"centres", FV_PORT_LIKE_FIRST}, {"factors", FV_PORT_LIKE_FIRST},
                       {"terms", FV_PORT_LIKE_FIRST}),
    .outputs = FV_PORTS({"Y"}),
    FV_ATTR_TABLE(attributes, rescale),
    .flags = FV_OP_PRIVATE,
    .infer = infer,
};

static fv_tensor *rescale(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    fv_tensor *inputs[] = {fv_match_tensor(match, "x"), fv_match_tensor(match, "centres"),
                           fv_match_tensor(match, "factors"), fv_match_tensor(match, "terms")};
    for (int port = RESCALE_CENTRES; port < RESCALE_PORTS; port++)
        if (!is_by_channel(fv_tensor_shape(inputs[0]), fv_tensor_shape(inputs[port]))) return NULL;
    return fv_apply(graph, cpu_rescale_type.name, NULL, RESCALE_PORTS, inputs);
}

static fv_tensor *activate(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_node(match, "rescale");
    const fv_activation how = fv_node_activation(fv_match_last(match));
    const bool is_free = ((const rescale_attrs *)fv_node_attrs(node))->kind == FV_ACTIVATION_NONE;
    if (!is_free || how.kind == FV_ACTIVATION_NONE || how.kind == FV_ACTIVATION_PRELU) return NULL;
    fv_tensor *inputs[RESCALE_PORTS];
    for (int port = 0; port < RESCALE_PORTS; port++) inputs[port] = fv_node_input(node, port);
    return fv_apply_like(graph, node, FV_ATTRS(rescale, .kind = how.kind, .alpha = how.alpha, .beta = how.beta),
                         RESCALE_PORTS, inputs);
}

fv_status cpu_join_rescalings(fv_graph *graph) {
    static const fv_rule rules[] = {
        {"Add[tuned]{Mul[tuned]{Sub[tuned]($x, $centres), $factors}, $terms}", rescale},
        {".[tuned](cpu.Rescale#rescale)", activate},
        {NULL, NULL},
    };
    return cpu_rewrite_around(graph, "Sub", rules);
}
