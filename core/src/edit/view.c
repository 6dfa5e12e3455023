/* Views: a set of nodes and its boundary. Sorted lists stand in for tables, so no cost depends on the graph's size. */
#include "view.h"
#include "prune.h"

#include <fovea/operator_type.h>
#include <stdlib.h>

/* A node or a tensor, and its place in a list. */
typedef struct entry {
    int64_t id, place;
    void *object;
} entry;

struct fv_view {
    int node_count, input_count, data_input_count, output_count;
    fv_node **nodes;
    fv_tensor **inputs, **outputs;
    entry *nodes_by_id, *inputs_by_id;
};

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }
static int by_id(const void *a, const void *b) { return compare(((const entry *)a)->id, ((const entry *)b)->id); }
static int by_place(const void *a, const void *b) {
    return compare(((const entry *)a)->place, ((const entry *)b)->place);
}

static int place_of(const entry list[], int count, int64_t id) {
    const entry *found = bsearch(&(entry){.id = id}, list, (size_t)count, sizeof *list, by_id);
    return found ? (int)found->place : -1;
}

bool view_has(const fv_view *view, const fv_node *node) {
    return place_of(view->nodes_by_id, view->node_count, fv_node_id(node)) >= 0;
}

/* Keeps the first place of each object, and sorts by place. */
static int drop_repeats(entry list[], int count) {
    qsort(list, (size_t)count, sizeof *list, by_id);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (kept && list[kept - 1].id == list[i].id)
            list[kept - 1].place = fv_min(list[kept - 1].place, list[i].place);
        else
            list[kept++] = list[i];
    }
    qsort(list, (size_t)kept, sizeof *list, by_place);
    return kept;
}

static void index_by_id(entry list[], int count) {
    for (int i = 0; i < count; i++) list[i].place = i;
    qsort(list, (size_t)count, sizeof *list, by_id);
}

static void list_nodes(fv_view *view, int count, fv_node *const nodes[]) {
    for (int i = 0; i < count; i++) view->nodes_by_id[i] = (entry){fv_node_id(nodes[i]), i, nodes[i]};
    view->node_count = drop_repeats(view->nodes_by_id, count);
    for (int i = 0; i < view->node_count; i++) view->nodes[i] = view->nodes_by_id[i].object;
    index_by_id(view->nodes_by_id, view->node_count);
}

static void list_inputs(fv_view *view) {
    const int64_t parameters = INT32_MAX;
    entry *list = view->inputs_by_id;
    int count = 0;
    for (int i = 0; i < view->node_count; i++)
        for (int port = 0; port < fv_node_input_count(view->nodes[i]); port++) {
            fv_tensor *input = fv_node_input(view->nodes[i], port);
            if (!input || view_has(view, fv_tensor_node(input))) continue;
            const bool parameter = fv_node_has(fv_tensor_node(input), FV_OP_PRODUCER);
            list[count] = (entry){fv_tensor_id(input), count + (parameter ? parameters : 0), input};
            count++;
        }
    view->input_count = drop_repeats(list, count);
    for (int i = 0; i < view->input_count; i++) {
        view->inputs[i] = list[i].object;
        view->data_input_count += list[i].place < parameters;
    }
    index_by_id(list, view->input_count);
}

static bool leaves(const fv_view *view, const fv_tensor *tensor) {
    for (int i = 0; i < fv_tensor_consumer_count(tensor); i++)
        if (!view_has(view, fv_tensor_consumer(tensor, i, NULL))) return true;
    return fv_tensor_is_output(tensor);
}

static void list_outputs(fv_view *view) {
    for (int i = 0; i < view->node_count; i++)
        for (int port = 0; port < fv_node_output_count(view->nodes[i]); port++) {
            fv_tensor *output = fv_node_output(view->nodes[i], port);
            if (leaves(view, output) || (port == 0 && !node_is_read(view->nodes[i])))
                view->outputs[view->output_count++] = output;
        }
}

fv_status fv_view_create(int count, fv_node *const nodes[], fv_view **view) {
    *view = NULL;
    FV_REQUIRE(count > 0, "a view needs at least one node");
    size_t inputs = 1, outputs = 1;
    for (int i = 0; i < count; i++) {
        FV_REQUIRE(nodes[i] && fv_node_graph(nodes[i]), "node %d of the view is in no graph", i);
        FV_REQUIRE(fv_node_graph(nodes[i]) == fv_node_graph(nodes[0]), "'%s' and '%s' are in different graphs",
                   fv_node_name(nodes[0]), fv_node_name(nodes[i]));
        inputs += (size_t)fv_node_input_count(nodes[i]);
        outputs += (size_t)fv_node_output_count(nodes[i]);
    }
    fv_view *made = calloc(1, sizeof *made);
    if (!made) return fv_out_of_memory();
    made->nodes = calloc((size_t)count, sizeof(fv_node *));
    made->nodes_by_id = calloc((size_t)count, sizeof(entry));
    made->inputs = calloc(inputs, sizeof(fv_tensor *));
    made->inputs_by_id = calloc(inputs, sizeof(entry));
    made->outputs = calloc(outputs, sizeof(fv_tensor *));
    if (!made->nodes || !made->nodes_by_id || !made->inputs || !made->inputs_by_id || !made->outputs) {
        fv_view_destroy(made);
        return fv_out_of_memory();
    }
    list_nodes(made, count, nodes);
    list_inputs(made);
    list_outputs(made);
    *view = made;
    return FV_OK;
}

void fv_view_destroy(fv_view *view) {
    if (!view) return;
    free(view->nodes);
    free(view->nodes_by_id);
    free(view->inputs);
    free(view->inputs_by_id);
    free(view->outputs);
    free(view);
}

int fv_view_node_count(const fv_view *view) { return view->node_count; }
int fv_view_input_count(const fv_view *view) { return view->input_count; }
int fv_view_data_input_count(const fv_view *view) { return view->data_input_count; }
int fv_view_output_count(const fv_view *view) { return view->output_count; }

fv_node *fv_view_node(const fv_view *view, int index) {
    return index >= 0 && index < view->node_count ? view->nodes[index] : NULL;
}

fv_tensor *fv_view_input(const fv_view *view, int index) {
    return index >= 0 && index < view->input_count ? view->inputs[index] : NULL;
}

fv_tensor *fv_view_output(const fv_view *view, int index) {
    return index >= 0 && index < view->output_count ? view->outputs[index] : NULL;
}

static fv_tensor *copy_of(const fv_view *view, const fv_graph *block, fv_node *const copies[],
                          const fv_tensor *tensor) {
    const int node = place_of(view->nodes_by_id, view->node_count, fv_node_id(fv_tensor_node(tensor)));
    if (node >= 0) return fv_node_output(copies[node], fv_tensor_port(tensor));
    return fv_graph_input(block, place_of(view->inputs_by_id, view->input_count, fv_tensor_id(tensor)));
}

static fv_status copy_nodes(const fv_view *view, fv_graph *block, fv_node *copies[]) {
    for (int i = 0; i < view->node_count; i++) {
        FV_REQUIRE(!fv_node_has(view->nodes[i], FV_OP_INPUT), "the view holds the graph's input '%s'",
                   fv_node_name(view->nodes[i]));
        FV_TRY(fv_node_clone(view->nodes[i], FV_SHARE_WEIGHTS, &copies[i]));
        const fv_status status = fv_graph_add(block, copies[i]);
        if (status) fv_node_destroy(copies[i]);
        FV_TRY(status);
    }
    return FV_OK;
}

static fv_status fill_block(const fv_view *view, fv_graph *block, fv_node *copies[]) {
    for (int i = 0; i < view->input_count; i++) {
        const fv_tensor *input = view->inputs[i];
        fv_input(block, fv_tensor_name(input), fv_tensor_dtype(input), fv_tensor_shape(input));
    }
    FV_TRY(fv_graph_status(block));
    FV_TRY(copy_nodes(view, block, copies));
    for (int i = 0; i < view->node_count; i++)
        for (int port = 0; port < fv_node_input_count(view->nodes[i]); port++) {
            const fv_tensor *input = fv_node_input(view->nodes[i], port);
            if (input) FV_TRY(fv_node_set_input(copies[i], port, copy_of(view, block, copies, input)));
        }
    for (int i = 0; i < view->output_count; i++)
        fv_output(block, fv_tensor_name(view->outputs[i]), copy_of(view, block, copies, view->outputs[i]));
    FV_TRY(fv_graph_status(block));
    return fv_graph_sort(block);
}

fv_status fv_view_create_block(const fv_view *view, fv_graph **block) {
    fv_node **copies = calloc((size_t)view->node_count, sizeof(fv_node *));
    *block = fv_graph_create();
    const fv_status status = copies && *block ? fill_block(view, *block, copies) : fv_out_of_memory();
    free(copies);
    if (status) {
        fv_graph_destroy(*block);
        *block = NULL;
    }
    return status;
}
