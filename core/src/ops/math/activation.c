/* The operators of the table of activations, and the way from a node to its row and back. */
#include "common.h"

#include <fovea/lower.h>
#include <math.h>

typedef struct row {
    const char *type;
    float alpha, beta; /* where the operator has no attributes for them */
    bool fixed;
} row;

#define ROW_FIXED(alpha, beta) alpha, beta, true
#define ROW_APPROXIMATE ROW_FIXED(0, 0)
#define ROW_ONE(...)
#define ROW_TWO(...)
#define ROW(number, KIND, type, meaning, ports, coefficients) [number] = {type, ROW_##coefficients},
static const row rows[] = {FV_ACTIVATIONS(ROW)};

/* Its address tells the operators of the table from others. */
static fv_status infer(fv_node *node) { return fv_infer_like_input(node); }

/* Leaves `value` as it is for an omitted input. */
static bool read_float(const fv_node *node, int port, float *value) {
    if (!fv_node_input(node, port)) return true;
    if (!fv_input_has_data(node, port) || fv_shape_count(fv_input_shape(node, port)) != 1) return false;
    const double exact = fv_load_real(fv_input_data(node, port), fv_input_dtype(node, port), 0);
    *value = (float)exact;
    return *value == exact;
}

static fv_activation from_row(const fv_node *node) {
    const row *own = fv_node_type(node)->family;
    const int64_t kind = own - rows;
    if (kind == FV_ACTIVATION_GELU && ((const fv_gelu_attrs *)fv_node_attrs(node))->approximate == FV_GELU_TANH)
        return (fv_activation){FV_ACTIVATION_GELU_TANH};
    if (own->fixed) return (fv_activation){kind, own->alpha, own->beta};
    const fv_activation_attrs *attrs = fv_node_attrs(node);
    return (fv_activation){kind, attrs->alpha, attrs->beta};
}

fv_activation fv_node_activation(const fv_node *node) {
    if (fv_node_type(node)->infer == infer) return from_row(node);
    if (fv_node_is(node, "fused.Activation")) {
        const fv_epilogue *own = &((const fv_fused_activation_attrs *)fv_node_attrs(node))->epilogue;
        return (fv_activation){own->activation, own->alpha, own->beta};
    }
    float low = -INFINITY, high = INFINITY, slope = 0;
    if (fv_node_is(node, "PRelu"))
        return read_float(node, 1, &slope) ? (fv_activation){FV_ACTIVATION_LEAKY, slope}
                                           : (fv_activation){FV_ACTIVATION_PRELU};
    const bool clips =
        fv_node_is(node, "Clip") && read_float(node, 1, &low) && read_float(node, 2, &high) && low <= high;
    return clips ? (fv_activation){FV_ACTIVATION_CLIP, low, high} : (fv_activation){FV_ACTIVATION_NONE};
}

fv_tensor *fv_activate(fv_graph *graph, fv_tensor *x, fv_activation how) {
    const row *own = &rows[how.kind];
    const fv_activation_attrs *attrs = FV_SIZED(fv_activation_attrs, .alpha = how.alpha, .beta = how.beta);
    const bool standard = how.alpha == own->alpha && how.beta == own->beta;
    if (how.kind == FV_ACTIVATION_NONE) return x;
    if (how.kind == FV_ACTIVATION_GELU_TANH) return fv_gelu(graph, x, FV_ATTRS(gelu, .approximate = FV_GELU_TANH));
    if (how.kind == FV_ACTIVATION_HARD_SWISH && !standard) return fv_mul(graph, x, fv_hard_sigmoid(graph, x, attrs));
    if (how.kind == FV_ACTIVATION_CLIP && !standard)
        return fv_clip(graph, x, fv_constant_scalar(graph, fv_tensor_dtype(x), how.alpha),
                       fv_constant_scalar(graph, fv_tensor_dtype(x), how.beta));
    return fv_apply(graph, own->type, own->fixed ? NULL : attrs, 1, &x);
}

static const fv_attr approximate[] = {
    FV_ATTR(fv_gelu_attrs, approximate, FV_CHOICES("none", "tanh"), .doc = "What stands in for the error function"),
};

#define PORTS(in, out, types) .inputs = FV_PORTS({in, 0, types}), .outputs = FV_PORTS({out})
#define PORTS_X PORTS("X", "Y", FV_FLOAT_TYPES)
#define PORTS_OWN_X PORTS_X, .domain = "ai.fovea"
#define PORTS_SIGNED_X PORTS("X", "Y", FV_FLOAT_TYPES | FV_SIGNED_TYPES)
#define PORTS_INPUT PORTS("input", "output", FV_FLOAT_TYPES)
#define PORTS_NUMBER_INPUT PORTS("input", "output", FV_NUMBER_TYPES)

#define COEFFICIENT(field) FV_ATTR(fv_activation_attrs, field, .doc = "Coefficient of the function")
#define ATTRS_FIXED(...)
#define ATTRS_APPROXIMATE FV_ATTR_TABLE(approximate, gelu)
#define ATTRS_ONE(kind, first) FV_ATTR_TABLE(((const fv_attr[]){COEFFICIENT(first)}), kind)
#define ATTRS_TWO(kind, first, second) FV_ATTR_TABLE(((const fv_attr[]){COEFFICIENT(first), COEFFICIENT(second)}), kind)

#define DESCRIPTOR(number, KIND, type, meaning, ports, coefficients)                                                   \
    {.name = (type),                                                                                                   \
     .doc = (meaning),                                                                                                 \
     ELEMENTWISE_AND(FV_OP_ACTIVATION),                                                                                \
     .family = &rows[number],                                                                                          \
     .infer = infer,                                                                                                   \
     PORTS_##ports,                                                                                                    \
     ATTRS_##coefficients},

const fv_operator_type fv_ops_activation[] = {FV_ACTIVATION_OPERATORS(DESCRIPTOR){0}};
