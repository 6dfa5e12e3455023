#include <fovea/edit.h>
#include <stdlib.h>

static fv_status apply_block(fv_graph *graph, const fv_graph *block, fv_tensor *x, fv_tensor **result) {
    FV_TRY(fv_graph_status(block));
    FV_REQUIRE(fv_graph_input_count(block) == 1 && fv_graph_output_count(block) == 1,
               "a block must have one input and one output, not %d and %d", fv_graph_input_count(block),
               fv_graph_output_count(block));
    return fv_apply_graph(graph, block, &x, result);
}

fv_tensor *fv_sequential(fv_graph *graph, fv_tensor *x, int count, const fv_graph *const blocks[]) {
    fv_status status = fv_graph_status(graph);
    if (!status && !x) status = fv_fail(FV_ERROR_INVALID, "a block's input is NULL");
    for (int i = 0; !status && i < count; i++) status = apply_block(graph, blocks[i], x, &x);
    return status ? fv_graph_fail(graph, status) : x;
}

fv_tensor *fv_parallel(fv_graph *graph, fv_tensor *x, const char *join, const void *attrs, int count,
                       const fv_graph *const blocks[]) {
    if (count < 1) return fv_graph_fail(graph, fv_fail(FV_ERROR_INVALID, "there are no blocks to join"));
    fv_tensor **branches = calloc((size_t)count, sizeof(fv_tensor *));
    if (!branches) return fv_graph_fail(graph, fv_out_of_memory());
    for (int i = 0; i < count; i++) branches[i] = fv_sequential(graph, x, 1, &blocks[i]);
    fv_tensor *joined = fv_apply(graph, join, attrs, count, branches);
    free(branches);
    return joined;
}

fv_tensor *fv_residual(fv_graph *graph, fv_tensor *x, int count, const fv_graph *const blocks[]) {
    return fv_apply(graph, "Add", NULL, FV_INPUTS(x, fv_sequential(graph, x, count, blocks)));
}
