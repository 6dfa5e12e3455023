#include "common.h"

fv_tensor *fv_abs(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Abs", NULL, 1, &x); }
fv_tensor *fv_neg(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Neg", NULL, 1, &x); }
fv_tensor *fv_sqrt(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Sqrt", NULL, 1, &x); }
fv_tensor *fv_reciprocal(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Reciprocal", NULL, 1, &x); }
fv_tensor *fv_exp(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Exp", NULL, 1, &x); }
fv_tensor *fv_log(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Log", NULL, 1, &x); }
fv_tensor *fv_erf(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Erf", NULL, 1, &x); }
fv_tensor *fv_relu(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Relu", NULL, 1, &x); }
fv_tensor *fv_sigmoid(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Sigmoid", NULL, 1, &x); }
fv_tensor *fv_tanh(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Tanh", NULL, 1, &x); }
fv_tensor *fv_softplus(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Softplus", NULL, 1, &x); }
fv_tensor *fv_mish(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Mish", NULL, 1, &x); }
fv_tensor *fv_hard_swish(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "HardSwish", NULL, 1, &x); }

fv_tensor *fv_hard_sigmoid(fv_graph *graph, fv_tensor *x, const fv_hard_sigmoid_attrs *attrs) {
    return fv_apply(graph, "HardSigmoid", attrs, 1, &x);
}

fv_tensor *fv_leaky_relu(fv_graph *graph, fv_tensor *x, const fv_leaky_relu_attrs *attrs) {
    return fv_apply(graph, "LeakyRelu", attrs, 1, &x);
}

fv_tensor *fv_elu(fv_graph *graph, fv_tensor *x, const fv_elu_attrs *attrs) {
    return fv_apply(graph, "Elu", attrs, 1, &x);
}

fv_tensor *fv_swish(fv_graph *graph, fv_tensor *x, const fv_swish_attrs *attrs) {
    return fv_apply(graph, "Swish", attrs, 1, &x);
}

fv_tensor *fv_gelu(fv_graph *graph, fv_tensor *x, const fv_gelu_attrs *attrs) {
    return fv_apply(graph, "Gelu", attrs, 1, &x);
}

fv_tensor *fv_arg_max(fv_graph *graph, fv_tensor *x, const fv_arg_attrs *attrs) {
    return fv_apply(graph, "ArgMax", attrs, 1, &x);
}

fv_tensor *fv_arg_min(fv_graph *graph, fv_tensor *x, const fv_arg_attrs *attrs) {
    return fv_apply(graph, "ArgMin", attrs, 1, &x);
}

fv_tensor *fv_softmax(fv_graph *graph, fv_tensor *x, const fv_softmax_attrs *attrs) {
    return fv_apply(graph, "Softmax", attrs, 1, &x);
}

fv_tensor *fv_log_softmax(fv_graph *graph, fv_tensor *x, const fv_softmax_attrs *attrs) {
    return fv_apply(graph, "LogSoftmax", attrs, 1, &x);
}

fv_tensor *fv_cast(fv_graph *graph, fv_tensor *x, fv_dtype to) {
    return fv_apply(graph, "Cast", FV_ATTRS(cast, .to = to), 1, &x);
}

fv_tensor *fv_add(fv_graph *graph, fv_tensor *a, fv_tensor *b) { return fv_apply(graph, "Add", NULL, FV_INPUTS(a, b)); }

fv_tensor *fv_sub(fv_graph *graph, fv_tensor *a, fv_tensor *b) { return fv_apply(graph, "Sub", NULL, FV_INPUTS(a, b)); }

fv_tensor *fv_mul(fv_graph *graph, fv_tensor *a, fv_tensor *b) { return fv_apply(graph, "Mul", NULL, FV_INPUTS(a, b)); }

fv_tensor *fv_div(fv_graph *graph, fv_tensor *a, fv_tensor *b) { return fv_apply(graph, "Div", NULL, FV_INPUTS(a, b)); }

fv_tensor *fv_pow(fv_graph *graph, fv_tensor *a, fv_tensor *b) { return fv_apply(graph, "Pow", NULL, FV_INPUTS(a, b)); }

fv_tensor *fv_equal(fv_graph *graph, fv_tensor *a, fv_tensor *b) {
    return fv_apply(graph, "Equal", NULL, FV_INPUTS(a, b));
}

fv_tensor *fv_less(fv_graph *graph, fv_tensor *a, fv_tensor *b) {
    return fv_apply(graph, "Less", NULL, FV_INPUTS(a, b));
}

fv_tensor *fv_greater(fv_graph *graph, fv_tensor *a, fv_tensor *b) {
    return fv_apply(graph, "Greater", NULL, FV_INPUTS(a, b));
}

fv_tensor *fv_matmul(fv_graph *graph, fv_tensor *a, fv_tensor *b) {
    return fv_apply(graph, "MatMul", NULL, FV_INPUTS(a, b));
}

fv_tensor *fv_maximum(fv_graph *graph, fv_tensor *a, fv_tensor *b) {
    return fv_apply(graph, "Max", NULL, FV_INPUTS(a, b));
}

fv_tensor *fv_minimum(fv_graph *graph, fv_tensor *a, fv_tensor *b) {
    return fv_apply(graph, "Min", NULL, FV_INPUTS(a, b));
}

fv_tensor *fv_prelu(fv_graph *graph, fv_tensor *x, fv_tensor *slope) {
    return fv_apply(graph, "PRelu", NULL, FV_INPUTS(x, slope));
}

fv_tensor *fv_clip(fv_graph *graph, fv_tensor *x, fv_tensor *min, fv_tensor *max) {
    return fv_apply(graph, "Clip", NULL, FV_INPUTS(x, min, max));
}

fv_tensor *fv_where(fv_graph *graph, fv_tensor *condition, fv_tensor *x, fv_tensor *y) {
    return fv_apply(graph, "Where", NULL, FV_INPUTS(condition, x, y));
}

fv_tensor *fv_reduce_sum(fv_graph *graph, fv_tensor *x, fv_tensor *axes, const fv_reduce_attrs *attrs) {
    return fv_apply(graph, "ReduceSum", attrs, FV_INPUTS(x, axes));
}

fv_tensor *fv_reduce_mean(fv_graph *graph, fv_tensor *x, fv_tensor *axes, const fv_reduce_attrs *attrs) {
    return fv_apply(graph, "ReduceMean", attrs, FV_INPUTS(x, axes));
}

fv_tensor *fv_reduce_max(fv_graph *graph, fv_tensor *x, fv_tensor *axes, const fv_reduce_attrs *attrs) {
    return fv_apply(graph, "ReduceMax", attrs, FV_INPUTS(x, axes));
}

fv_tensor *fv_reduce_min(fv_graph *graph, fv_tensor *x, fv_tensor *axes, const fv_reduce_attrs *attrs) {
    return fv_apply(graph, "ReduceMin", attrs, FV_INPUTS(x, axes));
}

fv_tensor *fv_gemm(fv_graph *graph, fv_tensor *a, fv_tensor *b, fv_tensor *c, const fv_gemm_attrs *attrs) {
    return fv_apply(graph, "Gemm", attrs, FV_INPUTS(a, b, c));
}

fv_tensor *fv_einsum(fv_graph *graph, const char *equation, int count, fv_tensor *const inputs[]) {
    return fv_apply(graph, "Einsum", FV_ATTRS(einsum, .equation = equation), count, inputs);
}
