/* An Einsum that is inferred also runs. The input is an equation, and after each semicolon the shape of an operand, a
 * character for each axis: "ij,jk->ik;23;34". */
#include "fuzz.h"

enum { MOST_OPERANDS = 8, MOST_ARITHMETIC = 1 << 14 };

static fv_shape parse_shape(const char *text) {
    static const int64_t extents[16] = {0, 1, 2, 3, 4, 5, 1, 1, 2, 3, 1, 2, 3, 1 << 16, 1 << 28, 1LL << 53};
    fv_shape shape = {0};
    for (; *text && shape.rank < FV_MAX_RANK; text++) shape.dims[shape.rank++] = extents[*text & 15];
    return shape;
}

static bool is_small(const fv_graph *graph) {
    FV_EACH_NODE (node, graph)
        if (fv_node_arithmetic(node) > MOST_ARITHMETIC ||
            fv_shape_count(fv_tensor_shape(fv_node_output(node, 0))) > MOST_ARITHMETIC)
            return false;
    return true;
}

static void try_einsum(fv_graph *graph, const fv_tensor *result) {
    const fv_region whole = fv_region_whole(fv_tensor_shape(result));
    fv_region field;
    if (!fv_region_empty(&whole)) fv_receptive_field(result, &whole, fv_graph_input(graph, 0), &field);
    if (!is_small(graph)) return;
    fv_plan *plan = NULL;
    expect(fv_compile(graph, FV_OPTIONS(.backend = "reference"), &plan) == FV_OK);
    expect(run_on_small_numbers(graph, plan) == FV_OK);
    fv_plan_destroy(plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = as_text(data, size), *rest = text;
    const char *equation = strsep(&rest, ";");
    fv_graph *graph = fv_graph_create();
    fv_tensor *operands[MOST_OPERANDS];
    int count = 0;
    for (; rest && count < MOST_OPERANDS; count++) {
        const fv_shape shape = parse_shape(strsep(&rest, ";"));
        operands[count] = fv_input(graph, (char[]){(char)('a' + count), '\0'}, FV_F32, &shape);
    }
    const fv_tensor *result = fv_output(graph, "result", fv_einsum(graph, equation, count, operands));
    if (result && fv_graph_infer(graph) == FV_OK) try_einsum(graph, result);
    fv_graph_destroy(graph);
    free(text);
    return 0;
}
