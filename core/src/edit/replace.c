/* Edits that are checked before they take effect: the new nodes are built beside the old, and dropped if they do not
 * fit. */
#include "prune.h"
#include "view.h"

#include <fovea/operator_type.h>
#include <stdlib.h>

static fv_status check_fit(const fv_tensor *old, const fv_tensor *fresh) {
    const fv_dtype was = fv_tensor_dtype(old), is = fv_tensor_dtype(fresh);
    FV_REQUIRE(!was || !is || was == is, "'%s' is %s, but its replacement is %s", fv_tensor_name(old),
               fv_dtype_name(was), fv_dtype_name(is));
    const fv_shape *before = fv_tensor_shape(old), *after = fv_tensor_shape(fresh);
    FV_REQUIRE(!before || !after || fv_shape_equal(before, after), "'%s' is %s, but its replacement is %s",
               fv_tensor_name(old), fv_shape_text(before).text, fv_shape_text(after).text);
    return FV_OK;
}

/* Undoes the building that followed `mark` if `status` is a failure, which it returns. */
static fv_status settle(fv_graph *graph, const fv_node *mark, fv_status status) {
    if (!status) return FV_OK;
    while (fv_graph_last(graph) != mark) fv_node_destroy(fv_graph_last(graph));
    fv_graph_clear_status(graph);
    return status;
}

static fv_status search_for_return(const fv_view *view, bool seen[], const fv_node *stack[]) {
    int64_t count = 0;
    for (int i = 0; i < fv_view_node_count(view); i++) stack[count++] = fv_view_node(view, i);
    while (count) {
        const fv_node *node = stack[--count];
        for (int port = 0; port < fv_node_output_count(node); port++)
            for (int i = 0; i < fv_tensor_consumer_count(fv_node_output(node, port)); i++) {
                const fv_node *reader = fv_tensor_consumer(fv_node_output(node, port), i, NULL);
                const bool inside = view_has(view, reader);
                FV_REQUIRE(!inside || view_has(view, node), "a path leaves the view and returns through '%s'",
                           fv_node_name(node));
                if (inside || seen[fv_node_id(reader)]) continue;
                seen[fv_node_id(reader)] = true;
                stack[count++] = reader;
            }
    }
    return FV_OK;
}

/* With one output, every node leads to it, so a path that left and returned would already be a cycle. */
static fv_status check_no_return(const fv_graph *graph, const fv_view *view) {
    if (fv_view_output_count(view) == 1) return FV_OK;
    bool *seen = calloc((size_t)fv_graph_id_limit(graph), sizeof *seen);
    const fv_node **stack = calloc((size_t)fv_graph_node_count(graph), sizeof(fv_node *));
    const fv_status status = seen && stack ? search_for_return(view, seen, stack) : fv_out_of_memory();
    free(seen);
    free(stack);
    return status;
}

typedef fv_status (*stand_in_fn)(fv_graph *graph, const void *what, fv_tensor *const inputs[], fv_tensor *outputs[]);

static fv_status build_fitting(fv_graph *graph, const fv_view *view, stand_in_fn build, const void *what,
                               fv_tensor *const inputs[], fv_tensor *outputs[]) {
    FV_TRY(build(graph, what, inputs, outputs));
    for (int i = 0; i < fv_view_output_count(view); i++) FV_TRY(check_fit(fv_view_output(view, i), outputs[i]));
    return FV_OK;
}

static fv_status swap_in(const fv_view *view, fv_tensor *const outputs[]) {
    for (int i = 0; i < fv_view_output_count(view); i++) FV_TRY(fv_tensor_replace(fv_view_output(view, i), outputs[i]));
    for (int i = 0; i < fv_view_node_count(view); i++) fv_node_destroy(fv_view_node(view, i));
    for (int i = fv_view_data_input_count(view); i < fv_view_input_count(view); i++)
        FV_TRY(prune_from(fv_tensor_node(fv_view_input(view, i))));
    return FV_OK;
}

static fv_status replace_view(const fv_view *view, stand_in_fn build, const void *what) {
    fv_graph *graph = fv_node_graph(fv_view_node(view, 0));
    FV_TRY(fv_graph_status(graph));
    for (int i = 0; i < fv_view_node_count(view); i++)
        FV_REQUIRE(!fv_node_has(fv_view_node(view, i), FV_OP_INPUT), "the view holds the graph's input '%s'",
                   fv_node_name(fv_view_node(view, i)));
    FV_TRY(check_no_return(graph, view));

    const int count = fv_view_input_count(view);
    fv_tensor **inputs = calloc((size_t)count + (size_t)fv_view_output_count(view) + 1, sizeof(fv_tensor *));
    if (!inputs) return fv_out_of_memory();
    for (int i = 0; i < count; i++) inputs[i] = fv_view_input(view, i);
    const fv_node *mark = fv_graph_last(graph);
    fv_status status = settle(graph, mark, build_fitting(graph, view, build, what, inputs, inputs + count));
    if (!status) status = swap_in(view, inputs + count);
    free(inputs);
    return status;
}

static fv_status apply_block(fv_graph *graph, const void *block, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    return fv_apply_graph(graph, block, inputs, outputs);
}

fv_status fv_view_replace(const fv_view *view, const fv_graph *block) {
    FV_TRY(fv_graph_status(block));
    const int inputs = fv_graph_input_count(block), outputs = fv_graph_output_count(block);
    FV_REQUIRE(inputs == fv_view_input_count(view) || inputs == fv_view_data_input_count(view),
               "the replacement has %d inputs, but the view has %d, or %d without its weights", inputs,
               fv_view_input_count(view), fv_view_data_input_count(view));
    FV_REQUIRE(outputs == fv_view_output_count(view), "the replacement has %d outputs, but the view has %d", outputs,
               fv_view_output_count(view));
    return replace_view(view, apply_block, block);
}

static fv_status apply_meta(fv_graph *graph, const void *model, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_graph *body = fv_operator_body(fv_node_operator(model));
    const fv_tensor *first = fv_apply_like(graph, model, NULL, fv_graph_input_count(body), inputs);
    return fv_take_outputs(graph, first, fv_graph_output_count(body), outputs);
}

fv_status fv_view_group(const fv_view *view, const char *name) {
    fv_graph *body = NULL;
    fv_operator *op = NULL;
    fv_node *model = NULL;
    FV_TRY(fv_view_create_block(view, &body));
    fv_status status = fv_operator_create_meta(name, body, &op);
    fv_graph_destroy(body);
    FV_TRY(status);
    FV_TRY(fv_node_create(op, NULL, &model));
    status = replace_view(view, apply_meta, model);
    fv_node_destroy(model);
    return status;
}

static fv_status build_insertion(fv_graph *graph, const fv_graph *block, fv_tensor *input, fv_tensor **result) {
    *result = fv_sequential(graph, input, FV_BLOCKS(block));
    return *result ? check_fit(input, *result) : fv_graph_status(graph);
}

static fv_status graph_of(const fv_tensor *tensor, fv_graph **graph) {
    *graph = tensor ? fv_node_graph(fv_tensor_node(tensor)) : NULL;
    FV_REQUIRE(*graph, "there is no tensor of a graph at the place of the edit");
    return fv_graph_status(*graph);
}

fv_status fv_insert_before(fv_node *node, int input, const fv_graph *block) {
    fv_graph *graph = NULL;
    fv_tensor *result = NULL;
    FV_TRY(graph_of(fv_node_input(node, input), &graph));
    const fv_node *mark = fv_graph_last(graph);
    FV_TRY(settle(graph, mark, build_insertion(graph, block, fv_node_input(node, input), &result)));
    return fv_node_set_input(node, input, result);
}

/* The block is built on an Identity, so that its own nodes are not among the readers that move. */
fv_status fv_insert_after(fv_tensor *tensor, const fv_graph *block) {
    fv_graph *graph = NULL;
    fv_tensor *result = NULL;
    FV_TRY(graph_of(tensor, &graph));
    const fv_node *mark = fv_graph_last(graph);
    fv_tensor *entry = fv_apply(graph, "Identity", NULL, FV_INPUTS(tensor));
    FV_TRY(settle(graph, mark, build_insertion(graph, block, entry, &result)));
    FV_TRY(fv_node_set_input(fv_tensor_node(entry), 0, NULL));
    FV_TRY(fv_tensor_replace(tensor, result));
    FV_TRY(fv_tensor_replace(entry, tensor));
    fv_node_destroy(fv_tensor_node(entry));
    return FV_OK;
}

fv_status fv_node_remove(fv_node *node) {
    fv_tensor *input = fv_node_input(node, 0), *output = fv_node_output(node, 0);
    FV_REQUIRE(input, "'%s' has no input to stand for its result", fv_node_name(node));
    for (int i = 1; i < fv_node_output_count(node); i++)
        FV_REQUIRE(!fv_tensor_is_used(fv_node_output(node, i)), "output %d of '%s' is in use", i, fv_node_name(node));
    FV_TRY(check_fit(output, input));
    fv_view *view = NULL;
    FV_TRY(fv_view_create(1, &node, &view));
    const fv_status status = swap_in(view, &input);
    fv_view_destroy(view);
    return status;
}
