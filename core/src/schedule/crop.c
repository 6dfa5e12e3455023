#include "schedule/crop.h"

#include "base/error.h"
#include "graph/crop.h"

void fv_fill_feed(const fv_feed *feed, void *data) {
    const fv_member *member = feed->member;
    const fv_tensor *constant = fv_node_input(member->node, feed->port);
    if (feed->fill)
        feed->fill(member->node, &member->output, member->inputs, feed->argument, data);
    else
        fv_region_read(fv_blob_bytes(constant->value), &constant->shape, fv_dtype_size(constant->dtype),
                       &member->inputs[feed->port], data);
}

static fv_tensor *add_feed(const fv_cropper *cropper, fv_feed feed, fv_dtype dtype, const fv_shape *shape) {
    fv_tensor *input = fv_input(cropper->graph, NULL, dtype, shape);
    if (input) feed.bytes = fv_tensor_bytes(input);
    return input && vector_push(cropper->feeds, feed) ? fv_graph_fail(cropper->graph, FV_ERROR_MEMORY) : input;
}

/* What a `crop` hook is given, with what position_input() needs behind it. */
typedef struct crop_context {
    fv_crop_request request;
    const fv_cropper *cropper;
    const fv_member *member;
} crop_context;

static fv_tensor *position_input(const fv_crop *crop, fv_dtype dtype, const fv_shape *shape, fv_position_fn fill,
                                 int64_t argument) {
    const crop_context *context = (const crop_context *)crop;
    const fv_feed feed = {.member = context->member, .fill = fill, .argument = argument};
    if (context->cropper->feeds) return add_feed(context->cropper, feed, dtype, shape);
    fv_tensor *constant = fv_producer(crop->graph, NULL, dtype, shape);
    if (!constant) return NULL;
    if (fv_blob_allocate(fv_tensor_bytes(constant), &constant->value))
        return fv_graph_fail(crop->graph, FV_ERROR_MEMORY);
    fill(crop->node, crop->output, crop->boxes, argument, constant->value->data);
    fv_blob_identify(constant->value, fv_fresh_identity());
    return constant;
}

/* Of a constant, or of a tensor without elements. */
static fv_tensor *whole(const fv_cropper *cropper, const fv_tensor *tensor) {
    fv_tensor **known = &cropper->parts[tensor->id];
    if (!tensor->value) return fv_constant(cropper->graph, NULL, FV_ARRAY(tensor->dtype, &tensor->shape, NULL));
    if (!*known) *known = fv_stand_in(cropper->graph, tensor);
    return *known;
}

static fv_tensor *cut_from(const fv_cropper *cropper, const fv_tensor *tensor, const fv_region *held,
                           const fv_region *box) {
    const fv_region cut = fv_region_within(box, held);
    return fv_cut(cropper->graph, cropper->parts[tensor->id], &cut);
}

static fv_tensor *input_of(const fv_cropper *cropper, const fv_member *member, int port) {
    const fv_tensor *input = fv_node_input(member->node, port);
    const fv_region *box = &member->inputs[port];
    if (!input) return NULL;
    if (fv_input_has(member->node, port, FV_PORT_STATIC) || !fv_shape_count(&input->shape))
        return whole(cropper, input);
    if (fv_region_empty(box)) return NULL;
    if (!input->value) return cut_from(cropper, input, fv_held_box(member, port), box);
    if (!cropper->feeds || fv_region_is_whole(box, &input->shape) || fv_slices_weights(member, port))
        return fv_cut(cropper->graph, whole(cropper, input), box);
    const fv_shape shape = fv_region_shape(box);
    return add_feed(cropper, (fv_feed){.member = member, .port = port}, input->dtype, &shape);
}

static fv_status take_output(const fv_cropper *cropper, const fv_member *member, const fv_tensor *output,
                             fv_tensor *part) {
    const fv_region computed = fv_computed_box(member, output);
    const fv_shape shape = fv_region_shape(&computed);
    if (part && !fv_tensor_shape(part)) FV_TRY(fv_infer(&cropper->engine->folding, cropper->graph));
    FV_REQUIRE(fv_tensor_shape(part) && fv_shape_equal(&part->shape, &shape), "its crop for region %s has shape %s",
               fv_region_text(&computed).text, fv_shape_text(fv_tensor_shape(part)).text);
    cropper->parts[output->id] = part;
    return FV_OK;
}

/* The new nodes run where the old one does, if they can, and bear its name in profiles. */
static fv_status inherit(fv_graph *graph, int64_t first_new, const fv_node *node) {
    for (fv_node *made = graph->last; made && made->id >= first_new; made = made->previous) {
        if (fv_node_has(made, FV_OP_SOURCE)) continue;
        made->device = node->device;
        if (node->op->backend) FV_TRY(fv_node_set_backend(made, node->op->backend));
        if (graph->unlisted) FV_TRY(fv_node_set_name(made, fv_node_name(node)));
    }
    return FV_OK;
}

static fv_status crop_member(const fv_cropper *cropper, const fv_group *group, const fv_member *member,
                             fv_tensor *inputs[], fv_tensor *outputs[]) {
    const fv_node *node = member->node;
    const int64_t first_new = cropper->graph->id_limit;
    for (int i = 0; i < fv_node_input_count(node); i++) inputs[i] = input_of(cropper, member, i);
    FV_TRY(fv_graph_status(cropper->graph));
    const crop_context context = {
        {{node, &member->output, member->inputs, cropper->graph, inputs, outputs}, position_input}, cropper, member};
    const bool has_hook = member->croppable && !group->continued;
    FV_TRY(FV_CALL_OUT("its crop", (has_hook ? node->type->crop : fv_crop_aligned)(&context.request.crop)));
    FV_TRY(fv_graph_status(cropper->graph));
    FV_TRY(inherit(cropper->graph, first_new, node));
    VECTOR_EACH (output, &node->outputs)
        if (fv_is_result(group, *output)) FV_TRY(take_output(cropper, member, *output, outputs[(*output)->port]));
    return FV_OK;
}

static fv_status build_member(const fv_cropper *cropper, const fv_group *group, const fv_member *member) {
    const int inputs = fv_port_count(member->node);
    fv_tensor **ports = NULL;
    FV_TRY(fv_new(ports, inputs + fv_node_output_count(member->node)));
    const fv_status status = crop_member(cropper, group, member, ports, ports + inputs);
    free(ports);
    return fv_node_blame(member->node, status);
}

fv_status fv_crop_group(const fv_cropper *cropper, const fv_group *group, const fv_region *box) {
    VECTOR_EACH (member, &group->members)
        if (member->active) FV_TRY(build_member(cropper, group, member));
    VECTOR_EACH (result, &group->root->outputs) {
        if (!fv_is_result(group, *result)) continue;
        const fv_region computed = fv_computed_box(fv_group_root(group), *result);
        const fv_region wanted = fv_result_box(group, *result, box);
        cropper->parts[(*result)->id] = cut_from(cropper, *result, &computed, &wanted);
    }
    return fv_graph_status(cropper->graph);
}
