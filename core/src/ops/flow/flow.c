/* If, Loop, Scan and SequenceMap. An If becomes its branch once the condition is known; kernels run the others' bodies.
 */
#include "ops/shape/common.h"
#include <fovea/ops/flow.h>

static fv_status check_body(const fv_graph *body, const char *name, int64_t inputs, int64_t outputs) {
    FV_REQUIRE(body, "'%s' is required", name);
    FV_REQUIRE(fv_graph_input_count(body) == inputs && fv_graph_output_count(body) == outputs,
               "'%s' has %d inputs and %d outputs, but the node calls for %lld and %lld", name,
               fv_graph_input_count(body), fv_graph_output_count(body), (long long)inputs, (long long)outputs);
    return FV_OK;
}

static fv_status check_connected(const fv_node *node, int first) {
    for (int i = first; i < fv_node_input_count(node); i++)
        FV_REQUIRE(fv_node_input(node, i), "input %d is not connected", i);
    return FV_OK;
}

/* ---- If ---- */

static fv_status expand_if(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_if_attrs *attrs = fv_node_attrs(node);
    FV_TRY(fv_require_single(node, 0));
    FV_TRY(check_connected(node, 1));
    FV_TRY(check_body(attrs->then_branch, "then_branch", fv_node_input_count(node) - 1, fv_node_output_count(node)));
    FV_TRY(check_body(attrs->else_branch, "else_branch", fv_node_input_count(node) - 1, fv_node_output_count(node)));
    const uint8_t *condition = fv_input_data(node, 0);
    if (!condition) return fv_fail(FV_ERROR_UNSUPPORTED, "the condition is not known yet");
    return fv_apply_graph(graph, *condition ? attrs->then_branch : attrs->else_branch, inputs + 1, outputs);
}

/* ---- Loop and Scan ---- */

enum { TRIP_COUNT, CONDITION, LOOP_CARRIED };

/* The body's last outputs are the node's. One whose type the body does not declare gets it when the node runs,
 * and so does one that is optional, or starts as an optional. */
static fv_status take_types(fv_node *node, const fv_graph *body, int first_carried) {
    const int count = fv_node_output_count(node), skipped = fv_graph_output_count(body) - count;
    for (int i = 0; i < count; i++) {
        const fv_tensor *output = fv_graph_output(body, skipped + i);
        const fv_dtype dtype = fv_tensor_dtype(output) ? fv_tensor_dtype(output) : fv_tensor_declared_dtype(output);
        const bool optional = dtype == FV_OPTIONAL || fv_input_dtype(node, first_carried + i) == FV_OPTIONAL;
        if (dtype && !optional) FV_TRY(fv_set_output(node, i, dtype, NULL));
    }
    return FV_OK;
}

static fv_status infer_loop(fv_node *node) {
    const fv_loop_attrs *attrs = fv_node_attrs(node);
    const int64_t inputs = fv_max(fv_node_input_count(node), LOOP_CARRIED),
                  carried = inputs - LOOP_CARRIED - attrs->captures;
    FV_REQUIRE(fv_node_input(node, TRIP_COUNT) || fv_node_input(node, CONDITION),
               "with neither a trip count nor a condition, the loop would never end");
    FV_TRY(fv_require_single(node, TRIP_COUNT));
    FV_TRY(fv_require_single(node, CONDITION));
    FV_TRY(check_connected(node, LOOP_CARRIED));
    FV_REQUIRE(carried >= 0 && carried <= fv_node_output_count(node), "%lld carried values do not suit %d outputs",
               (long long)carried, fv_node_output_count(node));
    FV_TRY(check_body(attrs->body, "body", inputs, 1 + fv_node_output_count(node)));
    return take_types(node, attrs->body, LOOP_CARRIED);
}

static int scan_carried(const fv_node *node) {
    const fv_scan_attrs *attrs = fv_node_attrs(node);
    return (int)(fv_node_input_count(node) - attrs->captures - attrs->num_scan_inputs);
}

static fv_status scanned_axis(const fv_node *node, int index, int64_t *axis) {
    const fv_ints *axes = &((const fv_scan_attrs *)fv_node_attrs(node))->scan_input_axes;
    return fv_resolve_axis(axes->count ? axes->values[index] : 0,
                           fv_input_shape(node, scan_carried(node) + index)->rank, axis);
}

static bool absent_or_of_length(const fv_ints *list, int64_t length) { return !list->count || list->count == length; }

static fv_status infer_scan(fv_node *node) {
    const fv_scan_attrs *attrs = fv_node_attrs(node);
    FV_TRY(check_connected(node, 0));
    FV_REQUIRE(attrs->captures + attrs->num_scan_inputs <= fv_node_input_count(node),
               "there are too few inputs to scan %lld", (long long)attrs->num_scan_inputs);
    const int carried = scan_carried(node), stacked = fv_node_output_count(node) - carried;
    FV_REQUIRE(stacked >= 0, "%d carried values do not suit %d outputs", carried, fv_node_output_count(node));
    FV_REQUIRE(absent_or_of_length(&attrs->scan_input_axes, attrs->num_scan_inputs) &&
                   absent_or_of_length(&attrs->scan_input_directions, attrs->num_scan_inputs) &&
                   absent_or_of_length(&attrs->scan_output_axes, stacked) &&
                   absent_or_of_length(&attrs->scan_output_directions, stacked),
               "axes and directions must be listed for all %lld scanned inputs, or all %d stacked outputs",
               (long long)attrs->num_scan_inputs, stacked);
    for (int64_t i = 0, steps = 0, axis = 0; i < attrs->num_scan_inputs; i++) {
        FV_TRY(scanned_axis(node, (int)i, &axis));
        const int64_t length = fv_input_shape(node, carried + (int)i)->dims[axis];
        FV_REQUIRE(!i || length == steps, "scanned inputs are %lld and %lld long", (long long)steps, (long long)length);
        steps = length;
    }
    FV_TRY(check_body(attrs->body, "body", fv_node_input_count(node), fv_node_output_count(node)));
    return take_types(node, attrs->body, 0);
}

static fv_status infer_map(fv_node *node) {
    const fv_loop_attrs *attrs = fv_node_attrs(node);
    FV_TRY(check_connected(node, 0));
    FV_REQUIRE(attrs->captures < fv_node_input_count(node), "all of its inputs are captures");
    FV_TRY(check_body(attrs->body, "body", fv_node_input_count(node), fv_node_output_count(node)));
    for (int i = 0; i < fv_node_output_count(node); i++) FV_TRY(fv_set_output(node, i, FV_SEQUENCE, FV_SCALAR));
    return FV_OK;
}

/* ---- Descriptors ---- */

#define CAPTURES_ROW(attrs)                                                                                            \
    FV_ATTR(attrs, captures, .max = INT32_MAX, .doc = "Trailing inputs that are passed on unchanged")

static const fv_attr if_attrs[] = {
    FV_ATTR(fv_if_attrs, then_branch, .required = true, .doc = "The graph for a true condition"),
    FV_ATTR(fv_if_attrs, else_branch, .required = true, .doc = "The graph for a false condition"),
    CAPTURES_ROW(fv_if_attrs),
};

static const fv_attr loop_attrs[] = {
    FV_ATTR(fv_loop_attrs, body, .required = true, .doc = "The graph of one iteration"),
    CAPTURES_ROW(fv_loop_attrs),
};

static const fv_attr scan_attrs[] = {
    FV_ATTR(fv_scan_attrs, body, .required = true, .doc = "The graph of one step"),
    CAPTURES_ROW(fv_scan_attrs),
    FV_ATTR(fv_scan_attrs, num_scan_inputs, .required = true, .min = 1, .max = INT32_MAX,
            .doc = "Inputs that are scanned"),
    FV_ATTR(fv_scan_attrs, scan_input_axes, .doc = "The axis along which each input is scanned"),
    FV_ATTR(fv_scan_attrs, scan_input_directions, .max = 1, .doc = "1 for each input that is scanned backwards"),
    FV_ATTR(fv_scan_attrs, scan_output_axes, .doc = "The axis along which each output is stacked"),
    FV_ATTR(fv_scan_attrs, scan_output_directions, .max = 1, .doc = "1 for each output that is stacked backwards"),
};

#define ANY_NUMBER FV_PORT_VARIADIC | FV_PORT_OPTIONAL, FV_VALUE_TYPES

/* clang-format off */
OPERATORS(flow,
    {.name = "If", .doc = "One of two subgraphs",
     .inputs = FV_PORTS({"cond", FV_PORT_STATIC, FV_TYPE(FV_BOOL)}, {"captures", ANY_NUMBER}),
     .outputs = FV_PORTS({"outputs", FV_PORT_VARIADIC}), FV_ATTR_TABLE(if_attrs, if), .expand = expand_if},
    {.name = "Loop", .doc = "Repeats a subgraph, up to a count or while a condition holds",
     .inputs = FV_PORTS({"M", FV_PORT_OPTIONAL, FV_TYPE(FV_I64)}, {"cond", FV_PORT_OPTIONAL, FV_TYPE(FV_BOOL)},
                        {"v_initial", ANY_NUMBER}),
     .outputs = FV_PORTS({"v_final_and_scan_outputs", FV_PORT_VARIADIC}), FV_ATTR_TABLE(loop_attrs, loop),
     .flags = FV_OP_DYNAMIC, .infer = infer_loop},
    {.name = "Scan", .doc = "Repeats a subgraph for each slice of its inputs",
     .inputs = FV_PORTS({"initial_state_and_scan_inputs", FV_PORT_VARIADIC, FV_VALUE_TYPES}),
     .outputs = FV_PORTS({"final_state_and_scan_outputs", FV_PORT_VARIADIC}), FV_ATTR_TABLE(scan_attrs, scan),
     .flags = FV_OP_DYNAMIC, .infer = infer_scan},
    {.name = "SequenceMap", .doc = "Applies a subgraph to each item of its sequences",
     .inputs = FV_PORTS({"input_sequence", 0, FV_TYPE(FV_SEQUENCE)}, {"additional_inputs", ANY_NUMBER}),
     .outputs = FV_PORTS({"out_sequence", FV_PORT_VARIADIC}), FV_ATTR_TABLE(loop_attrs, loop), .infer = infer_map});
/* clang-format on */

/* Without a body there is still one output, so that the node itself says what is wrong. */
static int result_count(const fv_graph *body, int conditions) {
    return (int)fv_max(fv_graph_output_count(body) - conditions, 1);
}

fv_tensor *fv_if(fv_graph *graph, int count, fv_tensor *const inputs[], const fv_if_attrs *attrs,
                 fv_tensor *outputs[]) {
    return fv_apply_many(graph, "If", attrs, count, inputs, result_count(attrs ? attrs->then_branch : NULL, 0),
                         outputs);
}

fv_tensor *fv_loop(fv_graph *graph, int count, fv_tensor *const inputs[], const fv_loop_attrs *attrs,
                   fv_tensor *outputs[]) {
    return fv_apply_many(graph, "Loop", attrs, count, inputs, result_count(attrs ? attrs->body : NULL, 1), outputs);
}

fv_tensor *fv_scan(fv_graph *graph, int count, fv_tensor *const inputs[], const fv_scan_attrs *attrs,
                   fv_tensor *outputs[]) {
    return fv_apply_many(graph, "Scan", attrs, count, inputs, result_count(attrs ? attrs->body : NULL, 0), outputs);
}
