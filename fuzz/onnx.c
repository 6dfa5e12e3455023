/* An ONNX model through all that `fovea info`, `field` and planning do, and through a run and a save if cheap. */
#include "fuzz.h"

#include <fovea/operator_type.h>
#include <stdio.h>
#include <unistd.h>

enum { ASSUMED_EXTENT = 12, MOST_TO_RUN = 1 << 16 };

static void settle(fv_tensor *input) {
    if (!fv_tensor_declared_shape(input)) return;
    fv_shape shape = *fv_tensor_declared_shape(input);
    for (int64_t axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == FV_DYNAMIC) shape.dims[axis] = axis ? ASSUMED_EXTENT : 1;
    fv_tensor_declare(input, fv_tensor_declared_dtype(input), &shape);
}

/* Returns whether the graph's work is known, and little. */
static bool describe(const fv_graph *graph) {
    double work = 0;
    FV_EACH_NODE (node, graph) {
        char attributes[256];
        fv_operator_print(fv_node_operator(node), attributes, sizeof attributes);
        work += fv_node_arithmetic(node) + (double)fv_node_parameter_count(node);
        for (int i = 0; i < fv_node_output_count(node); i++) {
            const fv_shape *shape = fv_output_shape(node, i);
            if (shape) work += (double)fv_shape_count(shape);
            if (!shape && (i == 0 || fv_output_used(node, i))) work += MOST_TO_RUN;
        }
    }
    return work < MOST_TO_RUN;
}

static fv_region middle(const fv_shape *shape) {
    fv_region region = fv_region_whole(shape);
    for (int64_t axis = 0; axis < shape->rank; axis++)
        region.spans[axis] = (fv_span){shape->dims[axis] / 2, shape->dims[axis] / 2 + 1};
    return region;
}

static void ask_for_fields(const fv_tensor *input, const fv_tensor *output) {
    if (!fv_tensor_shape(input) || !fv_tensor_shape(output)) return;
    fv_field_summary *summary = NULL;
    fv_field_summary_create(input, &summary);
    fv_field_summary_destroy(summary);
    const fv_region of_output = middle(fv_tensor_shape(output)), of_input = middle(fv_tensor_shape(input));
    fv_region answer;
    fv_receptive_field(output, &of_output, input, &answer);
    fv_influence(input, &of_input, output, &answer);
}

/* Whole, by tiles or in a budget: planning takes most of the time, so the fuzzer tries one for each input. */
static fv_options choose_options(const fv_shape *output, size_t choice) {
    fv_options options = *FV_OPTIONS(.threads = 1, .flags = FV_NO_SPILL);
    const int64_t parts = choice % 256 < 4 ? 1 << 6 : 3;
    if (!output) return options;
    if (choice % 8 == 1) options.memory = (8 << 10) + (uint64_t)(fv_shape_count(output) / parts) * sizeof(float);
    if (choice % 4 == 2) options.tile.rank = fv_min(output->rank, 2);
    for (int64_t back = 1; back <= options.tile.rank; back++)
        options.tile.dims[options.tile.rank - back] = output->dims[output->rank - back] / parts + 1;
    return options;
}

static void try_planning(const fv_graph *graph, size_t choice, bool runs) {
    const fv_options options = choose_options(fv_tensor_shape(fv_graph_output(graph, 0)), choice);
    fv_plan *plan = NULL;
    const bool planned = fv_compile(graph, &options, &plan) == FV_OK && fv_plan_prepare(plan) == FV_OK;
    if (planned && runs) run_on_small_numbers(graph, plan);
    fv_plan_destroy(plan);
}

/* The writer reads again what the reader has kept of the file. */
static void try_saving(const fv_graph *graph) {
    char path[64];
    snprintf(path, sizeof path, P_tmpdir "/fovea-fuzz-%d.onnx", (int)getpid());
    if (fv_onnx_save(graph, path) == FV_OK) unlink(path);
}

static void try_model(fv_graph *graph, size_t size) {
    for (int i = 0; i < fv_graph_input_count(graph); i++) settle(fv_graph_input(graph, i));
    const bool inferred = fv_graph_infer(graph) == FV_OK, small = describe(graph);
    if (!fv_graph_output_count(graph)) return;
    const fv_tensor *output = fv_graph_output(graph, 0);
    if (fv_graph_input_count(graph)) ask_for_fields(fv_graph_input(graph, 0), output);
    for (size_t way = 0; inferred && way < (REPLAYING ? 8 : 1); way++) try_planning(graph, size + way, small);
    if (small && (REPLAYING || size % 8 == 3)) try_saving(graph);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fv_graph *graph = NULL;
    if (fv_onnx_load(as_file(data, size), &graph) == FV_OK) try_model(graph, size);
    fv_graph_destroy(graph);
    return 0;
}
