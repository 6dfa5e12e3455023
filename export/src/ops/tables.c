/* An activation between 8-bit tensors has only 256 values. A table of them is quicker than floats, takes no more memory
 * than the bytes, and gives exactly what the cpu backend does. */
#include "ops/built_in.h"

#include <fovea/edit.h>

enum { ENTRIES = 256, MOST_PORTS = 3 };

typedef struct fv_table_attrs {
    size_t struct_size;
    fv_ints bytes;
    int64_t dtype;
} fv_table_attrs;
#define fv_table_defaults

static const fv_attr attributes[] = {FV_ATTR(fv_table_attrs, bytes, ), FV_ATTR(fv_table_attrs, dtype, )};

static fv_status infer(fv_node *node) {
    const fv_table_attrs *attrs = fv_node_attrs(node);
    FV_REQUIRE(attrs->bytes.count == ENTRIES && (attrs->dtype == FV_U8 || attrs->dtype == FV_I8),
               "it was not made by an export");
    return fv_set_output(node, 0, (fv_dtype)attrs->dtype, fv_input_shape(node, 0));
}

const fv_operator_type table_type = {
    .struct_size = sizeof(fv_operator_type),
    .name = "export.Table",
    .doc = "Replaces each byte by that entry of a table",
    .inputs = FV_PORTS({"X", 0, BYTES}),
    .outputs = FV_PORTS({"Y"}),
    FV_ATTR_TABLE(attributes, table),
    .flags = FV_OP_PRIVATE | FV_OP_ELEMENTWISE,
    .infer = infer,
    .field = fv_field_elementwise,
    .crop = fv_crop_aligned,
};

/* ---- The rewrite ---- */

static fv_tensor *apply_copy(fv_graph *graph, const fv_node *node, fv_tensor *x) {
    fv_tensor *inputs[MOST_PORTS] = {x};
    for (int i = 1; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i))
            inputs[i] = fv_constant(graph, NULL,
                                    FV_ARRAY(fv_input_dtype(node, i), fv_input_shape(node, i), fv_input_data(node, i)));
    return fv_apply_like(graph, node, NULL, fv_node_input_count(node), inputs);
}

static fv_status run_on_all_bytes(const fv_match *match, uint8_t results[ENTRIES]) {
    const fv_node *source = fv_match_node(match, "source");
    const fv_dtype dtype = fv_input_dtype(source, 0);
    fv_shape shape = {fv_max(fv_input_shape(source, 0)->rank, 1), {ENTRIES}};
    uint8_t bytes[ENTRIES];
    for (int i = 0; i < ENTRIES; i++) bytes[i] = (uint8_t)i;
    for (int64_t axis = 1; axis < shape.rank; axis++) shape.dims[axis] = 1;

    fv_graph *graph = fv_graph_create();
    fv_plan *plan = NULL;
    fv_tensor *real = apply_copy(graph, source, fv_input(graph, "x", dtype, &shape));
    fv_output(graph, "y", apply_copy(graph, fv_match_last(match), apply_copy(graph, fv_match_node(match, "f"), real)));
    fv_status status = fv_compile(graph, FV_OPTIONS(.threads = 1), &plan);
    if (!status) status = fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = dtype, .shape = &shape, .data = bytes));
    if (!status) status = fv_plan_bind_output(plan, NULL, FV_DATA(.data = results));
    if (!status) status = fv_plan_run(plan);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    return status;
}

static fv_tensor *make_table(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    uint8_t results[ENTRIES] = {0};
    int64_t entries[ENTRIES];
    const fv_status status = run_on_all_bytes(match, results);
    if (status) return fv_graph_fail(graph, status);
    for (int i = 0; i < ENTRIES; i++) entries[i] = results[i];
    return fv_apply(graph, table_type.name,
                    FV_ATTRS(table, .bytes = {ENTRIES, entries}, .dtype = fv_output_dtype(fv_match_last(match), 0)),
                    FV_INPUTS(fv_node_input(fv_match_node(match, "source"), 0)));
}

static bool converts_bytes(const fv_node *node, void *user) {
    (void)user;
    return fv_input_data(node, 1) && (!fv_node_input(node, 2) || fv_input_data(node, 2)) && !supports_conversion(node);
}

static bool is_function(const fv_node *node, void *user) {
    (void)user;
    const int64_t kind = fv_node_activation(node).kind;
    return kind != FV_ACTIVATION_NONE && kind != FV_ACTIVATION_PRELU;
}

fv_status make_tables(void *context, fv_graph *graph) {
    (void)context;
    static const fv_predicate predicates[] = {{"bytes", converts_bytes}, {"function", is_function}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {"QuantizeLinear[bytes](.#f[function](DequantizeLinear#source[bytes]&))", make_table}, {NULL, NULL}};
    return fv_graph_rewrite(graph, rules, predicates, NULL);
}

/* ---- The kernel ---- */

static fv_status emit(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    uint8_t bytes[ENTRIES];
    for (int i = 0; i < ENTRIES; i++)
        bytes[i] = (uint8_t)((const fv_table_attrs *)fv_node_attrs(node))->bytes.values[i];
    use_file(out, "look_up.c");
    fv_emit_statement(out, "model_look_up(%s, %d, $x0, $y0);", fv_emit_array(out, "table", FV_U8, ENTRIES, bytes),
                      result_count(node));
    return FV_OK;
}

const fv_export_kernel table_kernels[] = {{.op = "export.Table", .in_place = 1, .emit = emit}, {0}};
