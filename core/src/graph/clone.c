/* Copies of nodes, of graphs, and of parts of graphs. */
#include "graph/internal.h"

static fv_status copy_tensor(fv_tensor *copy, const fv_tensor *model, fv_weights weights, bool inferred) {
    const bool source = fv_node_has(model->node, FV_OP_SOURCE);
    if (model->declared_shape) {
        FV_TRY(fv_new(copy->declared_shape, 1));
        *copy->declared_shape = *model->declared_shape;
    }
    copy->declared_dtype = model->declared_dtype;
    for (size_t i = 0; i < FV_COUNT(copy->contents); i++) copy->contents[i] = model->contents[i];
    copy->build = inferred ? model->build : 0;
    if (!source && !inferred) return FV_OK;
    copy->dtype = model->dtype;
    copy->shape = model->shape;
    copy->knowledge = model->knowledge;
    if (model->value && model->value->file && weights == FV_COPY_WEIGHTS)
        return fv_blob_load(model->value, &copy->value);
    if (model->value && weights == FV_COPY_WEIGHTS)
        return fv_blob_copy(FV_ARRAY(model->dtype, &model->shape, fv_tensor_data(model)), &copy->value);
    copy->value = fv_blob_retain(model->value);
    return FV_OK;
}

/* With `inferred`, also what inference found, which holds only for a copy that is connected like the model. */
static fv_status copy_node(fv_graph *graph, const fv_node *model, fv_weights weights, bool inferred, fv_node **copy) {
    fv_operator *op = NULL;
    *copy = NULL;
    FV_TRY(fv_node_copy_operator(model, graph, &op));
    FV_TRY(graph ? fv_graph_new_namesake(graph, op, model->name, copy) : fv_node_create(op, model->name, copy));
    fv_status status = fv_node_set_output_count(*copy, fv_node_output_count(model));
    for (size_t i = 0; !status && i < model->outputs.count; i++)
        status = copy_tensor((*copy)->outputs.items[i], model->outputs.items[i], weights, inferred);
    if (status) {
        fv_node_destroy(*copy);
        *copy = NULL;
        return status;
    }
    (*copy)->inferred = inferred && model->inferred;
    (*copy)->cut = model->cut;
    if (!graph || !graph->unlisted) (*copy)->notes = fv_blob_retain(model->notes);
    return FV_OK;
}

fv_status fv_node_clone(const fv_node *node, fv_weights weights, fv_node **copy) {
    return copy_node(NULL, node, weights, false, copy);
}

fv_status fv_node_copy_into(fv_graph *graph, const fv_node *model, fv_weights weights, fv_node **copy) {
    return copy_node(graph, model, weights, true, copy);
}

static fv_status link_like(fv_node *twin, const fv_node *model, fv_tensor *const twins[]) {
    for (int i = 0; i < fv_node_input_count(model); i++)
        if (fv_node_input(model, i)) FV_TRY(fv_node_link(twin, i, twins[fv_node_input(model, i)->id]));
    return FV_OK;
}

void fv_graph_share_notes(fv_graph *graph, const fv_graph *model) {
    graph->notes = fv_blob_retain(model->notes);
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!graph->inputs.items[i]->notes)
            graph->inputs.items[i]->notes = fv_blob_retain(model->inputs.items[i]->notes);
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].notes = fv_blob_retain(model->outputs.items[i].notes);
}

static fv_status fill_clone(fv_graph *copy, const fv_graph *graph, fv_weights weights, fv_tensor *twins[]) {
    FV_EACH_NODE (node, graph) {
        fv_node *twin = NULL;
        FV_TRY(fv_node_copy_into(copy, node, weights, &twin));
        VECTOR_EACH (output, &node->outputs) {
            twins[(*output)->id] = fv_node_output(twin, (*output)->port);
            twins[(*output)->id]->name = fv_name_retain((*output)->name);
            FV_TRY(fv_tensor_register(twins[(*output)->id]));
            if (!copy->unlisted) twins[(*output)->id]->notes = fv_blob_retain((*output)->notes);
        }
        if (graph->sorted) FV_TRY(link_like(twin, node, twins));
    }
    for (fv_node *node = graph->first, *twin = copy->first; !graph->sorted && twin;
         node = node->next, twin = twin->next)
        FV_TRY(link_like(twin, node, twins));
    copy->sorted = graph->sorted;
    copy->conforms = graph->conforms;
    for (size_t i = 0; i < copy->inputs.count; i++) copy->inputs.items[i] = twins[graph->inputs.items[i]->id];
    VECTOR_EACH (output, &graph->outputs) FV_TRY(fv_graph_add_output(copy, output->name, twins[output->tensor->id]));
    VECTOR_EACH (notice, &graph->notices) FV_TRY(fv_graph_add_notice(copy, "%s", *notice));
    if (!copy->unlisted) fv_graph_share_notes(copy, graph);
    return FV_OK;
}

static fv_status clone_graph(const fv_graph *graph, fv_weights weights, bool unlisted, fv_graph **copy) {
    fv_tensor **twins = NULL;
    *copy = NULL;
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_new(twins, graph->id_limit));
    fv_status status = fv_new(*copy, 1);
    if (!status) (*copy)->unlisted = unlisted;
    if (!status) status = fill_clone(*copy, graph, weights, twins);
    free(twins);
    if (status) {
        fv_graph_destroy(*copy);
        *copy = NULL;
    }
    return status;
}

fv_status fv_graph_clone(const fv_graph *graph, fv_weights weights, fv_graph **copy) {
    return clone_graph(graph, weights, false, copy);
}

fv_status fv_graph_clone_unlisted(const fv_graph *graph, fv_graph **copy) {
    return clone_graph(graph, FV_SHARE_WEIGHTS, true, copy);
}

/* ---- One graph into another ---- */

static fv_status splice_node(fv_graph *graph, const fv_node *node, fv_tensor *twins[]) {
    fv_node *twin = NULL;
    FV_TRY(copy_node(graph, node, FV_SHARE_WEIGHTS, false, &twin));
    FV_TRY(link_like(twin, node, twins));
    VECTOR_EACH (output, &node->outputs) twins[(*output)->id] = fv_node_output(twin, (*output)->port);
    return fv_node_infer(twin);
}

static fv_status splice(fv_graph *graph, const fv_graph *body, fv_tensor *const inputs[], fv_tensor *twins[]) {
    for (size_t i = 0; i < body->inputs.count; i++) {
        FV_REQUIRE(inputs[i] && inputs[i]->node->graph == graph, "the subgraph's input '%s' is not given",
                   fv_tensor_name(body->inputs.items[i]));
        twins[body->inputs.items[i]->id] = inputs[i];
    }
    fv_node_list order = {0};
    fv_status status = fv_graph_order(body, &order);
    for (size_t i = 0; !status && i < order.count; i++)
        if (!fv_node_has(order.items[i], FV_OP_INPUT)) status = splice_node(graph, order.items[i], twins);
    free(order.items);
    return status;
}

fv_status fv_apply_graph(fv_graph *graph, const fv_graph *body, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    fv_tensor **twins = NULL;
    FV_TRY(fv_graph_status(graph));
    fv_status status = fv_graph_status(body);
    if (!status) status = fv_new(twins, body->id_limit);
    if (!status) status = splice(graph, body, inputs, twins);
    for (int i = 0; i < fv_graph_output_count(body); i++)
        outputs[i] = status ? NULL : twins[fv_graph_output(body, i)->id];
    free(twins);
    fv_graph_fail(graph, status);
    return status;
}

/* ---- Extraction ---- */

static fv_status extract_node(const fv_node *node, fv_extract *extract) {
    VECTOR_EACH (link, &node->inputs) {
        fv_tensor *input = link->tensor;
        if (!input || input->twin) continue;
        input->twin = fv_stand_in(extract->graph, input);
        if (!input->twin) return fv_graph_status(extract->graph);
        if (!input->value) FV_TRY(vector_push(&extract->inputs, input));
    }
    fv_node *twin = NULL;
    FV_TRY(fv_node_copy_into(extract->graph, node, FV_SHARE_WEIGHTS, &twin));
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i)) FV_TRY(fv_node_link(twin, i, fv_node_input(node, i)->twin));
    VECTOR_EACH (output, &node->outputs) (*output)->twin = fv_node_output(twin, (*output)->port);
    return FV_OK;
}

static fv_status export_tensor(fv_tensor *tensor, const char *name, fv_extract *extract) {
    FV_TRY(vector_push(&extract->outputs, tensor));
    return fv_graph_add_output(extract->graph, name, tensor->twin);
}

static fv_status fill_extract(fv_node *const nodes[], size_t count, fv_extract *extract) {
    bool makes_outputs = false;
    FV_TRY(fv_new(extract->graph, 1));
    extract->graph->unlisted = extract->graph->sorted = true;
    for (size_t i = 0; i < count; i++) FV_TRY(extract_node(nodes[i], extract));
    for (size_t i = 0; i < count; i++) {
        VECTOR_EACH (output, &nodes[i]->outputs) {
            const bool read_outside = (*output)->uses.count > (*output)->twin->uses.count;
            if (read_outside && !(*output)->output_uses) FV_TRY(export_tensor(*output, "", extract));
            makes_outputs |= (*output)->output_uses;
        }
    }
    if (!makes_outputs) return FV_OK;
    VECTOR_EACH (output, &nodes[0]->graph->outputs)
        if (output->tensor->twin && !fv_node_has(output->tensor->twin->node, FV_OP_SOURCE))
            FV_TRY(export_tensor(output->tensor, output->name, extract));
    return FV_OK;
}

fv_status fv_extract_nodes(fv_node *const nodes[], size_t count, fv_extract *extract) {
    const fv_status status = fill_extract(nodes, count, extract);
    for (size_t i = 0; i < count; i++) {
        VECTOR_EACH (output, &nodes[i]->outputs) (*output)->twin = NULL;
        VECTOR_EACH (link, &nodes[i]->inputs)
            if (link->tensor) link->tensor->twin = NULL;
    }
    return status;
}

fv_status fv_put_back(fv_graph *graph, const fv_extract *extract) {
    fv_tensor **results = NULL;
    FV_TRY(fv_new(results, extract->outputs.count));
    fv_status status = fv_apply_graph(graph, extract->graph, extract->inputs.items, results);
    for (size_t i = 0; !status && i < extract->outputs.count; i++)
        status = fv_tensor_replace(extract->outputs.items[i], results[i]);
    free(results);
    return status;
}

void fv_extract_free(fv_extract *extract) {
    fv_graph_destroy(extract->graph);
    free(extract->inputs.items);
    free(extract->outputs.items);
}
