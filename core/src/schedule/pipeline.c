/* Gathers the nodes of a graph into groups. */
#include "schedule/pipeline.h"

#include <fovea/geometry.h>
#include <math.h>

/* By node id. */
typedef struct grouping {
    const fv_node *root;
    bool generated; /* from shapes alone */
    size_t size;    /* of the group, on its root */
    fv_group *group;
    fv_member *member;
} grouping;

static bool is_croppable(const fv_node *node) {
    const fv_operator_type *type = node->type;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i) && !fv_input_has(node, i, FV_PORT_STATIC | FV_PORT_VARIADIC) &&
            !fv_shape_count(fv_input_shape(node, i)))
            return false;
    for (int i = 1; i < fv_node_output_count(node); i++)
        if (fv_output_used(node, i) && fv_output_shape(node, i)->rank != fv_output_shape(node, 0)->rank) return false;
    return type->crop && (type->field || type->cover) && fv_shape_count(fv_output_shape(node, 0));
}

static fv_merge merge_of(const fv_pipeline *pipeline, const fv_node *node, uint32_t *axes) {
    const bool in_parts = !pipeline->live && node->type->reduction && is_croppable(node) &&
                          fv_reads_widely(node, &pipeline->engine->options.tile);
    const fv_merge merge = in_parts ? node->type->reduction(node, axes) : 0;
    if (!merge) *axes = 0;
    return merge;
}

bool fv_can_continue(const fv_node *node, fv_continuation *how) {
    return node->type->continuation && node->type->continuation(node, how);
}

/* ---- Which nodes go together ---- */

/* Whether the reader takes each element of the tensor once, so that computing the two together repeats nothing. */
static bool reads_pointwise(const fv_node *reader, const fv_tensor *tensor) {
    return fv_node_has(reader, FV_OP_ELEMENTWISE | FV_OP_VIEW | FV_OP_TRANSPOSITION) && is_croppable(reader) &&
           fv_shape_count(fv_output_shape(reader, 0)) == fv_shape_count(&tensor->shape);
}

static void find_generated(const fv_graph *graph, grouping nodes[]) {
    FV_EACH_NODE (node, graph) {
        bool *generated = &nodes[node->id].generated;
        *generated = !fv_node_has(node, FV_OP_INPUT);
        VECTOR_EACH (link, &node->inputs) *generated &= !link->tensor || nodes[link->tensor->node->id].generated;
    }
}

/* Floats between a dequantiser and a quantiser stay inside a group, so that bytes are carried and a backend sees all
 * that lies between them. Bytes end a group, unless it goes on to as many. */
static bool stays_between_bytes(const fv_node *node, const fv_use *use, const fv_node *root) {
    const fv_node *reader = use->node;
    if (!is_croppable(reader)) return false;
    if (fv_node_has(reader, FV_OP_QUANTIZES)) return use->port == 0;
    if (fv_node_has(node, FV_OP_DEQUANTIZES)) return fv_node_has(reader, FV_OP_ELEMENTWISE | FV_OP_REDUCTION);
    return fv_node_has(node, FV_OP_QUANTIZES) && fv_node_has(reader, FV_OP_DEQUANTIZES) && use->port == 0 &&
           fv_tensor_bytes(fv_node_output(root, 0)) == fv_tensor_bytes(fv_node_output(node, 0)) &&
           fv_output_dtype(root, 0) == fv_output_dtype(node, 0);
}

/* Besides those that are read pointwise, two kinds of node are made with their reader, whose kernel may not need them
 * written out: the slices of a join, unless they are worth keeping, and the last steps of a mask. */
static bool joins(const fv_node *node, const fv_node *reader, const grouping nodes[]) {
    if (reads_pointwise(reader, fv_node_output(node, 0))) return true;
    if (!is_croppable(reader) || reader->type->reduction || fv_node_has(reader, FV_OP_WINDOW)) return false;
    if (fv_node_has(node, FV_OP_SLICE)) return fv_node_has(reader, FV_OP_JOIN) && !fv_pin_of_roll(node);
    return nodes[node->id].generated && fv_node_has(node, FV_OP_ELEMENTWISE | FV_OP_VIEW) &&
           !fv_node_has(reader, FV_OP_PRODUCT);
}

static const fv_node *root_for(const fv_pipeline *pipeline, const fv_node *node, const grouping nodes[]) {
    const fv_tensor *output = fv_node_output(node, 0);
    if (!output->uses.count || output->output_uses || !is_croppable(node) || merge_of(pipeline, node, &(uint32_t){0}))
        return node;
    if (pipeline->live && (fv_can_continue(node, &(fv_continuation){0}) ||
                           fv_node_has(fv_tensor_node(fv_node_input(node, 0)), FV_OP_INPUT)))
        return node;
    for (int i = 1; i < fv_node_output_count(node); i++)
        if (fv_output_used(node, i)) return node;
    const fv_node *root = nodes[output->uses.items->node->id].root;
    VECTOR_EACH (use, &output->uses)
        if (nodes[use->node->id].root != root ||
            !(joins(node, use->node, nodes) || stays_between_bytes(node, use, root)))
            return node;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): readers come later, and so have their roots */
    return root->device == node->device ? root : node;
}

/* ---- Members and edges ---- */

static fv_status add_group(fv_pipeline *pipeline, const fv_node *root, grouping *entry) {
    FV_TRY(vector_push(&pipeline->groups, (fv_group){.root = root}));
    fv_group *group = entry->group = vector_last(&pipeline->groups);
    group->merge = merge_of(pipeline, root, &group->merged_axes);
    group->continued = pipeline->live && fv_can_continue(root, &group->continuation);
    if (is_croppable(root) || group->continued)
        group->domain = *(group->merge ? fv_input_shape(root, 0) : fv_output_shape(root, 0));
    return vector_reserve(&group->members, entry->size);
}

static fv_status add_member(fv_group *group, const fv_node *node, grouping *entry) {
    FV_TRY(vector_push(&group->members, (fv_member){.node = node}));
    fv_member *member = entry->member = vector_last(&group->members);
    const fv_shape *counted = group->merge ? fv_input_shape(node, 0) : &fv_node_output(node, 0)->shape;
    member->croppable = is_croppable(node) || group->continued;
    member->arithmetic = fv_node_arithmetic(node) / (double)fv_max(fv_shape_count(counted), 1);
    FV_TRY(fv_new(member->inputs, node->inputs.count));
    return fv_new(member->sources, node->inputs.count);
}

/* `edges` has, by tensor id, the edge last made for it. */
static fv_status connect(fv_pipeline *pipeline, fv_group *group, const grouping nodes[], fv_edge *edges[]) {
    size_t ports = 0;
    VECTOR_EACH (member, &group->members) ports += member->node->inputs.count;
    FV_TRY(vector_reserve(&group->edges, ports));
    VECTOR_EACH (member, &group->members) {
        for (int port = 0; port < fv_node_input_count(member->node); port++) {
            const fv_tensor *input = fv_node_input(member->node, port);
            if (!input || input->value) continue;
            const grouping *maker = &nodes[input->node->id];
            if (maker->root == group->root) {
                member->sources[port].member = maker->member;
                continue;
            }
            if (!edges[input->id]) {
                FV_TRY(vector_push(&group->edges, (fv_edge){.tensor = input, .maker = maker->group}));
                edges[input->id] = vector_last(&group->edges);
            }
            member->sources[port].edge = edges[input->id];
            if (maker->group) maker->group->last_use = (size_t)(group - pipeline->groups.items);
        }
    }
    VECTOR_EACH (edge, &group->edges) edges[edge->tensor->id] = NULL;
    return FV_OK;
}

/* ---- What the cost model knows of a group ---- */

static double parameter_bytes(const fv_node *node) {
    double bytes = 0;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_input_has_data(node, i) && fv_input_has(node, i, FV_PORT_PARAMETER))
            bytes += (double)fv_tensor_bytes(fv_node_input(node, i));
    return bytes;
}

/* Inside a group, views take no memory and elementwise nodes work in place, so at most two tensors are alive. */
static void weigh(fv_group *group) {
    const double elements = group->elements = fmax((double)fv_shape_count(&group->domain), 1);
    const fv_node *writer = NULL; /* of the result */
    double largest = 0;
    int moves = 0;
    group->dilation = 1;
    VECTOR_EACH (member, &group->members) {
        if (fv_node_has(member->node, FV_OP_CONVOLUTION)) {
            const fv_window window = fv_node_window(member->node);
            group->dilation = (double)window.axes[window.rank - 1].dilation;
        }
        group->arithmetic += fv_node_arithmetic(member->node) / elements;
        group->weight_bytes += parameter_bytes(member->node);
        if (fv_node_has(member->node, FV_OP_VIEW)) continue;
        if (writer) {
            largest = fmax(largest, (double)fv_tensor_bytes(fv_node_output(writer, 0)));
            moves += !moves || !fv_node_has(writer, FV_OP_ELEMENTWISE);
        }
        writer = member->node;
    }
    group->interior_bytes = largest * fmin(moves, 2) / elements;
    VECTOR_EACH (output, &group->root->outputs)
        if (fv_is_result(group, *output)) group->result_bytes += (double)fv_tensor_bytes(*output) / elements;
}

static fv_status form_groups(fv_pipeline *pipeline, grouping nodes[], fv_edge *edges[]) {
    const fv_graph *graph = pipeline->graph;
    size_t count = 0;
    find_generated(graph, nodes);
    for (const fv_node *node = graph->last; node; node = node->previous) {
        if (fv_node_has(node, FV_OP_SOURCE)) continue;
        const fv_node *root = nodes[node->id].root = root_for(pipeline, node, nodes);
        count += !nodes[root->id].size++;
    }
    FV_TRY(vector_reserve(&pipeline->groups, count));
    FV_EACH_NODE (node, graph)
        if (nodes[node->id].root == node) FV_TRY(add_group(pipeline, node, &nodes[node->id]));
    FV_EACH_NODE (node, graph)
        if (nodes[node->id].root) FV_TRY(add_member(nodes[nodes[node->id].root->id].group, node, &nodes[node->id]));
    VECTOR_EACH (group, &pipeline->groups) {
        FV_TRY(connect(pipeline, group, nodes, edges));
        weigh(group);
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each output's node is the root of a group */
    VECTOR_EACH (output, &graph->outputs) nodes[output->tensor->node->id].group->last_use = count;
    return FV_OK;
}

/* An output may be a stream that cannot be read back, so each gets a node that makes nothing else and feeds nothing.
 * The states that a live stream carries are the exception: they go from their node to memory and back. */
static fv_status separate_outputs(fv_graph *graph, bool live) {
    VECTOR_EACH (output, &graph->outputs) {
        const fv_tensor *tensor = output->tensor;
        bool shared = tensor->uses.count || tensor->output_uses > 1 || fv_node_has(tensor->node, FV_OP_SOURCE);
        VECTOR_EACH (sibling, &tensor->node->outputs) shared |= *sibling != tensor && fv_tensor_is_used(*sibling);
        if (tensor->port ? live && fv_can_continue(tensor->node, &(fv_continuation){0}) : !shared) continue;
        FV_TRY(fv_graph_redirect_output(output, fv_identity(graph, output->tensor)));
        output->tensor->node->device = tensor->node->device;
    }
    return FV_OK;
}

/* Each reader of bytes gets a dequantiser of its own, which can then join it. */
static fv_status separate_dequantizers(fv_graph *graph) {
    FV_EACH_NODE (node, graph) {
        const fv_tensor *floats = fv_node_output(node, 0);
        while (fv_node_has(node, FV_OP_DEQUANTIZES) && !fv_input_has_data(node, 0) && floats->uses.count > 1) {
            const fv_use use = *vector_last(&floats->uses);
            fv_node *copy = NULL;
            FV_TRY(fv_node_copy_into(graph, node, FV_SHARE_WEIGHTS, &copy));
            copy->device = node->device;
            for (int port = 0; port < fv_node_input_count(node); port++)
                FV_TRY(fv_node_link(copy, port, fv_node_input(node, port)));
            FV_TRY(fv_node_link(use.node, use.port, fv_node_output(copy, 0)));
        }
    }
    return fv_graph_sort(graph);
}

fv_status fv_pipeline_init(fv_pipeline *pipeline, fv_engine *engine, fv_graph *graph, bool live) {
    grouping *nodes = NULL;
    fv_edge **edges = NULL;
    *pipeline = (fv_pipeline){.engine = engine, .graph = graph, .live = live};
    pipeline->threaded = !engine->trace && engine->devices.count == 1 && fv_is_host(fv_engine_first(engine)->home) &&
                         engine->threads > 1;
    FV_TRY(separate_dequantizers(graph));
    if (!live) FV_TRY(fv_unflatten(graph, &pipeline->unflattened));
    if (pipeline->unflattened.graph) {
        pipeline->flat = graph;
        graph = pipeline->graph = pipeline->unflattened.graph;
    }
    FV_TRY(separate_outputs(graph, live));
    FV_TRY(fv_new(pipeline->parts, graph->id_limit));
    fv_status status = fv_new(nodes, graph->id_limit);
    if (!status) status = fv_new(edges, graph->id_limit);
    if (!status) status = form_groups(pipeline, nodes, edges);
    free(nodes);
    free(edges);
    if (!status) status = fv_find_dimensions(pipeline);
    if (!status) fv_find_dependences(pipeline);
    return status;
}

void fv_pipeline_free(fv_pipeline *pipeline) {
    VECTOR_EACH (group, &pipeline->groups) {
        VECTOR_EACH (member, &group->members) {
            free(member->inputs);
            free(member->sources);
        }
        free(group->members.items);
        free(group->edges.items);
    }
    free(pipeline->groups.items);
    free(pipeline->dimensions.items);
    free(pipeline->parts);
    fv_unflattened_free(&pipeline->unflattened);
    fv_graph_destroy(pipeline->flat ? pipeline->flat : pipeline->graph);
}

int fv_group_axis_in(const fv_group *group, int dimension) {
    for (int axis = 0; axis < group->domain.rank; axis++)
        if (group->axes[axis].local && group->axes[axis].dimension == dimension) return axis;
    return FV_NO_AXIS;
}
