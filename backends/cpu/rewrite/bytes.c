/* Fewer and lighter steps between 8-bit layers. Each gives the bytes that its nodes would. */
#include "kernels/kernels.h"
#include "rewrite/rewrite.h"
#include "rewrite/steps.h"

#include <fovea/edit.h>

enum { VALUES = 256, LEAST_RUN = 16 };

static bool is_tuned(const fv_node *node, void *user) {
    (void)user;
    return cpu_is_tuned(node);
}

/* Whether a QuantizeLinear or a DequantizeLinear is between float32 and bytes, by one known scale. */
static bool is_plain(const fv_node *node, void *user) {
    (void)user;
    const fv_kernel *best = fv_kernel_at("cpu", fv_node_type(node)->name, 0);
    return cpu_is_tuned(node) && !fv_kernel_accepts(best, node) && fv_input_data(node, 1) &&
           (!fv_node_input(node, 2) || fv_input_data(node, 2));
}

static cpu_encoding encoding_of(const fv_node *node) {
    const bool is_signed = fv_input_dtype(node, 0) == FV_I8 || fv_output_dtype(node, 0) == FV_I8;
    const uint8_t *zero = fv_node_input(node, 2) ? fv_input_data(node, 2) : NULL;
    return (cpu_encoding){*(const float *)fv_input_data(node, 1), zero ? cpu_byte_value(*zero, is_signed) : 0,
                          is_signed};
}

/* The node that makes `x` for one that `reads` it so often, perhaps in another shape, if it is an `op` on this backend.
 */
static const fv_node *sole_source(const fv_tensor *x, int reads, const char *op) {
    for (; fv_tensor_consumer_count(x) == reads && !fv_tensor_is_output(x); reads = 1) {
        const fv_node *node = fv_tensor_node(x);
        if (!fv_node_has(node, FV_OP_VIEW) || fv_node_has(node, FV_OP_JOIN))
            return fv_node_is(node, op) && cpu_is_tuned(node) ? node : NULL;
        x = fv_node_input(node, 0);
    }
    return NULL;
}

/* ---- Sums ---- */

/* The layer that makes an input of `add` for it alone, perhaps in another shape, if that layer rounds by scales. */
static const fv_node *layer_before(const fv_node *add, int port) {
    const fv_tensor *x = fv_node_input(add, port);
    for (int reads = 1 + (x == fv_node_input(add, !port));; reads = 1, x = fv_node_input(fv_tensor_node(x), 0)) {
        if (fv_tensor_consumer_count(x) != reads || fv_tensor_is_output(x)) return NULL;
        if (!fv_node_has(fv_tensor_node(x), FV_OP_VIEW)) break;
    }
    const fv_node *layer = fv_tensor_node(x);
    const bool is_layer = fv_node_has(layer, FV_OP_FUSED) && fv_node_has(layer, FV_OP_INTEGER) && cpu_is_tuned(layer);
    const bool rounds =
        is_layer && fv_node_input(layer, FV_INTEGER_W_SCALE) && !cpu_integer_layer_of(layer).fixed_point;
    return rounds && fv_output_dtype(layer, 0) == fv_input_dtype(add, port) ? layer : NULL;
}

static fv_tensor *join_sum(fv_graph *graph, const fv_match *match, void *user) {
    const cpu_machine *machine = user;
    const fv_node *add = fv_match_last(match);
    const int port = layer_before(add, 0) ? 0 : 1;
    const fv_node *node = layer_before(add, port);
    if (!node) return NULL;
    const cpu_byte_addition given = cpu_byte_addition_of(add);
    cpu_byte_addition addition = {
        {given.encodings[port], given.encodings[!port], given.encodings[2]}, given.low, given.high};
    const bool has_addend = addition.encodings[1].scale != 0;
    cpu_integer_layer layer = cpu_integer_layer_of(node);
    /* The layer passes its byte on less its own zero point. */
    const uint8_t *zero = fv_input_data(node, FV_INTEGER_Y_ZERO);
    if ((!zero && fv_node_input(node, FV_INTEGER_Y_ZERO)) ||
        (zero ? cpu_byte_value(*zero, layer.is_signed) : 0) + layer.output_bias != addition.encodings[0].zero)
        return NULL;
    if (has_addend && fv_node_input(add, 0) == fv_node_input(add, 1)) return NULL;
    const int64_t count = fv_shape_count(fv_output_shape(add, 0));
    if (!cpu_fit_byte_sum(machine->isa, &addition, count, &layer.sum)) return NULL;
    layer.has_sum = true;
    fv_tensor *inputs[CPU_INTEGER_ADDEND + 1] = {[CPU_INTEGER_ADDEND] = has_addend ? fv_node_input(add, !port) : NULL};
    for (int i = 0; i < FV_INTEGER_PORTS; i++) inputs[i] = fv_node_input(node, i);
    const cpu_step step = {"cpu.IntegerSum",        &layer, sizeof layer,
                           fv_output_dtype(add, 0), add,    fv_node_type(node)->arithmetic(node)};
    return cpu_apply_step(graph, &step, FV_COUNT(inputs), inputs);
}

/* ---- Joins ---- */

/* Takes into a part the Transpose that made `x` for it alone, if that is one that turns depth into space. */
static fv_tensor *take_exchange(fv_tensor *x, int reads, cpu_byte_join *details, int part) {
    const fv_node *node = sole_source(x, reads, "Transpose");
    if (!node) return x;
    const fv_shape *shape = fv_input_shape(node, 0);
    int64_t order[FV_MAX_RANK], axis = 0;
    fv_node_permutation(node, order);
    while (axis < shape->rank && order[axis] == axis) axis++;
    for (int64_t i = axis + 2; i < shape->rank; i++)
        if (order[i] != i) return x;
    if (axis + 2 >= shape->rank || fv_shape_product(shape, axis + 2, shape->rank) < LEAST_RUN) return x;
    details->parts[part].blocks = shape->dims[axis];
    details->parts[part].lines = shape->dims[axis + 1];
    details->parts[part].run = fv_shape_product(shape, axis + 2, shape->rank);
    return fv_node_input(node, 0);
}

static fv_tensor *join(fv_graph *graph, const fv_match *match, void *user) {
    const cpu_machine *machine = user;
    const fv_node *node = fv_match_last(match);
    const fv_shape *shape = fv_output_shape(node, 0);
    const int count = fv_node_input_count(node);
    const int64_t last = shape->rank - 1;
    if (count > CPU_MOST_JOINED || !fv_shape_count(shape) || shape->dims[last] > CPU_WIDEST_JOINED) return NULL;
    cpu_byte_join details = {0};
    fv_tensor *inputs[CPU_MOST_JOINED];
    bool changes = false;
    for (int i = 0; i < count; i++) {
        const fv_node *add = fv_tensor_node(inputs[i] = fv_node_input(node, i));
        const int64_t width = fv_input_shape(node, i)->dims[last];
        if (!width || width == shape->dims[last]) return NULL;
        if (!fv_node_is(add, "fused.IntegerAdd") || !cpu_is_tuned(add) || fv_tensor_consumer_count(inputs[i]) != 1)
            continue;
        const cpu_byte_addition addition = cpu_byte_addition_of(add);
        if (addition.encodings[1].scale != 0 ||
            !cpu_fit_byte_sum(machine->isa, &addition, fv_shape_count(shape), &details.parts[i].sum))
            continue;
        changes = details.parts[i].changes = true;
        details.parts[i].encoding = addition.encodings[0];
        inputs[i] = fv_node_input(add, 0);
    }
    for (int i = 0; changes && i < count; i++) {
        const fv_node *add = fv_tensor_node(fv_node_input(node, i));
        const bool twice = details.parts[i].changes && fv_node_input(add, 1) == inputs[i];
        inputs[i] = take_exchange(inputs[i], 1 + twice, &details, i);
    }
    const cpu_step step = {"cpu.ByteJoin", &details, sizeof details, fv_output_dtype(node, 0), node, 0};
    return changes ? cpu_apply_step(graph, &step, count, inputs) : NULL;
}

/* ---- Means ---- */

/* Lowering makes a mean of bytes a sum with a scale of 1. This takes those over neighbouring axes before the last. */
static fv_tensor *total(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *sum = fv_match_last(match), *source = fv_match_node(match, "x");
    const fv_shape *shape = fv_input_shape(sum, 0);
    const uint32_t axes = fv_node_reduced_axes(sum);
    if (!axes || !fv_shape_count(shape) || encoding_of(source).scale != 1) return NULL;
    const int first = __builtin_ctz(axes), end = first + __builtin_popcount(axes);
    if (axes >> end || end == shape->rank) return NULL;
    const cpu_byte_total details = {fv_shape_product(shape, 0, first), fv_shape_product(shape, first, end),
                                    fv_shape_product(shape, end, shape->rank), encoding_of(source), .factor = 1};
    return cpu_apply_step(graph, &(cpu_step){"cpu.ByteTotal", &details, sizeof details, FV_F32, sum},
                          FV_INPUTS(fv_node_input(source, 0)));
}

/* Where the mean is quantised again, it is never stored as floats. */
static fv_tensor *quantize_mean(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *last = fv_match_last(match), *product = sole_source(fv_node_input(last, 0), 1, "Mul");
    const fv_node *sum = product ? sole_source(fv_node_input(product, 0), 1, "cpu.ByteTotal") : NULL;
    if (!sum || fv_output_dtype(sum, 0) != FV_F32 || fv_shape_count(fv_input_shape(product, 1)) != 1 ||
        !fv_input_data(product, 1) || encoding_of(last).scale == 0)
        return NULL;
    cpu_byte_total details = *(const cpu_byte_total *)cpu_step_details(sum);
    details.result = encoding_of(last);
    details.factor = *(const float *)fv_input_data(product, 1);
    return cpu_apply_step(graph, &(cpu_step){"cpu.ByteTotal", &details, sizeof details, fv_output_dtype(last, 0), last},
                          FV_INPUTS(fv_node_input(sum, 0)));
}

/* ---- Functions of one byte ---- */

static void list_values(const cpu_isa *isa, const fv_node *source, float values[VALUES]) {
    uint8_t bytes[VALUES];
    for (int i = 0; i < VALUES; i++) bytes[i] = (uint8_t)i;
    isa->dequantize(bytes, VALUES, encoding_of(source), values);
}

/* For a match that ends by quantising `values`, one for each byte that its node "x" reads. */
static fv_tensor *look_up(fv_graph *graph, const fv_match *match, const cpu_isa *isa, const float values[VALUES]) {
    const fv_node *last = fv_match_last(match);
    uint8_t table[VALUES];
    isa->quantize(values, VALUES, encoding_of(last), table);
    return cpu_apply_step(graph, &(cpu_step){"cpu.Lookup", table, sizeof table, fv_output_dtype(last, 0), last},
                          FV_INPUTS(fv_node_input(fv_match_node(match, "x"), 0)));
}

static fv_tensor *activate(fv_graph *graph, const fv_match *match, void *user) {
    const cpu_isa *isa = ((const cpu_machine *)user)->isa;
    const fv_activation how = fv_node_activation(fv_match_node(match, "function"));
    if (how.kind == FV_ACTIVATION_NONE || how.kind == FV_ACTIVATION_PRELU) return NULL;
    const cpu_epilogue function = {.function = (cpu_function)how.kind, .alpha = how.alpha, .beta = how.beta};
    float values[VALUES];
    list_values(isa, fv_match_node(match, "x"), values);
    isa->finish(values, 0, 1, VALUES, &(cpu_target){values, 0, 0, 0, &function});
    return look_up(graph, match, isa, values);
}

/* ---- Products ---- */

/* Of a byte and a function of it, as in a SiLU whose Sigmoid is quantised too. */
static fv_tensor *gate(fv_graph *graph, const fv_match *match, void *user) {
    const cpu_isa *isa = ((const cpu_machine *)user)->isa;
    const fv_node *lookup = fv_match_node(match, "lookup");
    if (fv_node_input(lookup, 0) != fv_node_input(fv_match_node(match, "x"), 0)) return NULL;
    float values[VALUES], gates[VALUES];
    list_values(isa, fv_match_node(match, "x"), values);
    isa->dequantize(cpu_step_details(lookup), VALUES, encoding_of(fv_match_node(match, "gate")), gates);
    for (int i = 0; i < VALUES; i++) values[i] *= gates[i];
    return look_up(graph, match, isa, values);
}

/* Of two tensors of one shape, or by a factor for each channel of each sample. */
static fv_tensor *multiply(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *a = fv_match_node(match, "a"), *b = fv_match_node(match, "b"), *last = fv_match_last(match);
    const fv_shape *shape = fv_output_shape(last, 0), *factors = fv_input_shape(b, 0);
    const int64_t count = fv_shape_count(shape);
    if (!count || !fv_shape_equal(fv_input_shape(a, 0), shape) || factors->rank != shape->rank) return NULL;
    cpu_byte_product details = {1, 1, count, {encoding_of(a), encoding_of(b), encoding_of(last)}};
    if (!fv_shape_equal(factors, shape)) {
        details.samples = shape->dims[0];
        details.columns = shape->dims[shape->rank - 1];
        if (shape->rank < 3 || factors->dims[0] != details.samples ||
            factors->dims[shape->rank - 1] != details.columns ||
            fv_shape_count(factors) != details.samples * details.columns)
            return NULL;
        details.rows = count / fv_shape_count(factors);
    }
    return cpu_apply_step(graph,
                          &(cpu_step){"cpu.ByteProduct", &details, sizeof details, fv_output_dtype(last, 0), last},
                          FV_INPUTS(fv_node_input(a, 0), fv_node_input(b, 0)));
}

#define BYTES(name) "DequantizeLinear#" name "[plain]&"

fv_status cpu_join_bytes(const cpu_machine *machine, fv_graph *graph) {
    static const fv_predicate predicates[] = {{"tuned", is_tuned}, {"plain", is_plain}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {"fused.IntegerAdd[tuned]", join_sum},
        {"Concat[tuned]", join},
        {"ReduceSum[tuned](" BYTES("x") ")", total},
        {"QuantizeLinear[plain]", quantize_mean},
        {"QuantizeLinear[plain](.#function[tuned](" BYTES("x") "))", activate},
        {"QuantizeLinear[plain](Mul[tuned]{" BYTES("x") ", DequantizeLinear#gate[plain](cpu.Lookup#lookup&)&})", gate},
        {"QuantizeLinear[plain](Mul[tuned]{" BYTES("a") ", " BYTES("b") "})", multiply},
        {NULL, NULL},
    };
    FV_EACH_NODE (node, graph) /* this runs for every tile, and most have no bytes */
        if (fv_input_dtype(node, 0) == FV_U8 || fv_input_dtype(node, 0) == FV_I8)
            return fv_graph_rewrite(graph, rules, predicates, (void *)machine);
    return FV_OK;
}
