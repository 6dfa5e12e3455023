#include "cases.h"

#include <stdlib.h>

static const double tolerance = 1e-5;
static const char *const output_names[] = {"y0", "y1", "y2", "y3"};

/* Static inputs are constants, and the others are inputs of the graph. */
typedef struct built {
    fv_graph *graph;
    fv_node *node;
    fv_array inputs[MOST_PORTS];
    void *owned[MOST_PORTS];
} built;

static built build(const node_case *given) {
    built made = {fv_graph_create()};
    fv_operator *op = NULL;
    assert_ok(fv_operator_create(given->type, NULL, &op));
    fv_tensor *ports[MOST_PORTS] = {0};
    uint64_t seed = 7;
    int count = 0;
    for (int i = 0; i < MOST_PORTS; i++) {
        if (!given->inputs[i]) continue;
        count = i + 1;
        fv_array array = *given->inputs[i];
        if (!array.data) array.data = made.owned[i] = random_array(&seed, array.dtype, &array.shape).data;
        if (fv_operator_type_input(fv_operator_type_of(op), i)->flags & FV_PORT_STATIC) {
            ports[i] = fv_constant(made.graph, NULL, &array);
        } else {
            made.inputs[fv_graph_input_count(made.graph)] = array;
            ports[i] = fv_input(made.graph, (char[]){'x', (char)('0' + i), 0}, array.dtype, &array.shape);
        }
    }
    fv_operator_destroy(op);
    fv_tensor *first = fv_apply(made.graph, given->type, given->attrs, count, ports);
    made.node = first ? fv_tensor_node(first) : NULL;
    return made;
}

static built build_valid(const node_case *given) {
    const built made = build(given);
    assert_ok(fv_graph_status(made.graph));
    assert_ok(fv_graph_infer(made.graph));
    return made;
}

static void discard(built *made) {
    fv_graph_destroy(made->graph);
    for (int i = 0; i < MOST_PORTS; i++) free(made->owned[i]);
}

static void free_arrays(fv_array arrays[]) {
    for (int i = 0; i < MOST_PORTS; i++) free(arrays[i].data);
}

static fv_report assert_runs_to(const built *made, const fv_options *options, const fv_array want[]) {
    fv_array got[MOST_PORTS] = {0};
    fv_report report;
    run_graph(made->graph, options, made->inputs, got, &report);
    for (int i = 0; i < fv_graph_output_count(made->graph); i++)
        assert_close(&got[i], &want[i], want[i].dtype == FV_F16 ? 2e-3 : tolerance);
    free_arrays(got);
    return report;
}

void assert_outputs(const node_case *node, const fv_array *const want[]) {
    built made = build_valid(node);
    fv_array used[MOST_PORTS];
    for (int i = 0; i < fv_node_output_count(made.node); i++) {
        if (!want[i]) continue;
        used[fv_graph_output_count(made.graph)] = *want[i];
        fv_output(made.graph, output_names[i], fv_node_output(made.node, i));
    }
    assert_runs_to(&made, FV_OPTIONS(.backend = "reference"), used);
    assert_runs_to(&made, FV_OPTIONS(.backend = "cpu", .threads = 1), used);
    discard(&made);
}

void assert_invalid(const node_case *node, const char *part) {
    built made = build(node);
    assert_refused(fv_graph_status(made.graph), part);
    assert_refused(fv_graph_status(made.graph), node->type);
    discard(&made);
}

void assert_field(const node_case *node, const fv_region *region, const fv_region *const want[]) {
    built made = build_valid(node);
    fv_region boxes[MOST_PORTS];
    assert_ok(fv_node_field(made.node, 0, region, MOST_PORTS, boxes));
    for (int i = 0; i < MOST_PORTS; i++) {
        if (!want[i] || (fv_region_empty(want[i]) && fv_region_empty(&boxes[i]))) continue;
        const fv_text got = fv_region_text(&boxes[i]), wanted = fv_region_text(want[i]);
        cr_assert_str_eq(got.text, wanted.text, "%s reads %s of input %d, not %s", node->type, got.text, i,
                         wanted.text);
    }
    discard(&made);
}

/* Makes every output of the node one of the graph, and runs it whole. */
static built build_and_run(const node_case *node, fv_array outputs[]) {
    const built made = build_valid(node);
    for (int i = 0; i < fv_node_output_count(made.node); i++)
        fv_output(made.graph, output_names[i], fv_node_output(made.node, i));
    run_graph(made.graph, FV_OPTIONS(.backend = "reference"), made.inputs, outputs, NULL);
    return made;
}

void assert_expands(const node_case *node) {
    fv_array want[MOST_PORTS] = {0};
    built made = build_and_run(node, want);
    assert_ok(fv_node_expand(made.node));
    assert_runs_to(&made, FV_OPTIONS(.backend = "reference"), want);
    free_arrays(want);
    discard(&made);
}

void assert_tiles(const node_case *node) {
    fv_array want[MOST_PORTS] = {0};
    built made = build_and_run(node, want);
    for (int64_t edge = 1; edge <= 3; edge++) {
        fv_options options = *FV_OPTIONS(.backend = "reference", .tile = want[0].shape);
        for (int64_t axis = 0; axis < options.tile.rank; axis++) options.tile.dims[axis] = edge;
        const fv_report report = assert_runs_to(&made, &options, want);
        cr_assert(edge > 1 || report.tiles > report.stages, "%s ran whole", node->type);
    }
    free_arrays(want);
    discard(&made);
}

void assert_fits(const node_case *node, uint64_t memory) {
    fv_array want[MOST_PORTS] = {0};
    built made = build_and_run(node, want);
    for (int i = 0; i < 2; i++) {
        const fv_options *options =
            FV_OPTIONS(.backend = i ? "cpu" : "reference", .threads = 1, .memory = memory, .flags = FV_NO_SPILL);
        const fv_report report = assert_runs_to(&made, options, want);
        cr_assert(report.peak_bytes <= memory, "%s went over its budget", node->type);
    }
    free_arrays(want);
    discard(&made);
}

void assert_permutes(const node_case *node) {
    const fv_ints *order = FV_AXES(0, 2, 3, 1);
    fv_array want[MOST_PORTS] = {0};
    built made = build_and_run(node, want);
    fv_tensor *inputs[MOST_PORTS] = {0}, *outputs[MOST_PORTS] = {0};
    for (int i = 0; i < fv_node_input_count(made.node); i++) inputs[i] = fv_node_input(made.node, i);
    inputs[0] = fv_transpose(made.graph, inputs[0], order);
    assert_ok(fv_node_type(made.node)->permute(made.node, order->values, made.graph, inputs, outputs));
    for (int i = 0; i < fv_node_output_count(made.node); i++) {
        fv_tensor *restored = fv_transpose(made.graph, outputs[i], FV_AXES(0, 3, 1, 2));
        assert_ok(fv_tensor_replace(fv_node_output(made.node, i), restored));
    }
    fv_node_destroy(made.node);
    assert_runs_to(&made, FV_OPTIONS(.backend = "reference"), want);
    free_arrays(want);
    discard(&made);
}
