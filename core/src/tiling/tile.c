#include "tiling/tile.h"

fv_status fv_tile_builder_init(fv_tile_builder *builder, fv_tiler *tiler, fv_feed_list *feeds) {
    *builder = (fv_tile_builder){.tiler = tiler, .graph = fv_graph_create(), .feeds = feeds};
    FV_TRY(fv_graph_status(builder->graph));
    FV_TRY(fv_new(builder->wholes, tiler->graph->id_limit));
    return fv_new(builder->parts, tiler->graph->id_limit);
}

void fv_tile_builder_free(fv_tile_builder *builder) {
    free(builder->wholes);
    free(builder->parts);
}

void fv_fill_feed(const fv_feed *feed, void *data) {
    const fv_share *share = feed->share;
    if (feed->fill)
        feed->fill(share->node, &share->output, share->inputs, feed->argument, data);
    else
        fv_region_read(feed->tensor->value->data, &feed->tensor->shape, fv_dtype_size(feed->tensor->dtype),
                       &share->inputs[feed->port], data);
}

static fv_tensor *add_feed(const fv_tile_builder *builder, fv_feed feed, fv_dtype dtype, const fv_shape *shape) {
    fv_tensor *input = fv_input(builder->graph, NULL, dtype, shape);
    if (input) feed.bytes = fv_tensor_bytes(input);
    return input && vector_push(builder->feeds, feed) ? fv_graph_fail(builder->graph, FV_ERROR_MEMORY) : input;
}

/* What a `crop` hook is given, with what fv_crop_position_input() needs behind it. */
typedef struct crop_context {
    fv_crop crop;
    const fv_tile_builder *builder;
    const fv_share *share;
} crop_context;

fv_tensor *fv_crop_position_input(const fv_crop *crop, fv_dtype dtype, const fv_shape *shape, fv_position_fn fill,
                                  int64_t argument) {
    const crop_context *context = (const crop_context *)crop;
    const fv_feed feed = {.share = context->share, .fill = fill, .argument = argument};
    if (context->builder->feeds) return add_feed(context->builder, feed, dtype, shape);
    fv_tensor *constant = fv_producer(crop->graph, NULL, dtype, shape);
    if (!constant) return NULL;
    if (fv_blob_allocate(fv_tensor_bytes(constant), &constant->value))
        return fv_graph_fail(crop->graph, FV_ERROR_MEMORY);
    fill(crop->node, crop->output, crop->boxes, argument, constant->value->data);
    fv_blob_identify(constant->value, fv_fresh_identity());
    return constant;
}

static fv_tensor *whole(const fv_tile_builder *builder, const fv_tensor *tensor) {
    fv_tensor **known = &builder->wholes[tensor->id];
    if (*known) return *known;
    *known = tensor->value ? fv_stand_in(builder->graph, tensor)
                           : fv_constant(builder->graph, NULL, FV_ARRAY(tensor->dtype, &tensor->shape, NULL));
    return *known;
}

static fv_tensor *fetch(const fv_tile_builder *builder, fv_feed feed, const fv_region *box) {
    const fv_shape shape = fv_region_shape(box);
    if (builder->feeds) return add_feed(builder, feed, feed.tensor->dtype, &shape);
    return fv_cut(builder->graph, whole(builder, feed.tensor), box);
}

static fv_tensor *cut_from(const fv_tile_builder *builder, const fv_stage *stage, const fv_tensor *tensor,
                           const fv_region *box) {
    const fv_region held = fv_held_box(builder->tiler, stage, tensor), cut = fv_region_within(box, &held);
    return fv_cut(builder->graph, builder->parts[tensor->id], &cut);
}

static fv_tensor *input_of(const fv_tile_builder *builder, const fv_stage *stage, const fv_share *share, int port) {
    const fv_tensor *input = fv_node_input(share->node, port);
    const fv_region *box = &share->inputs[port];
    if (!input) return NULL;
    if (fv_input_has(share->node, port, FV_PORT_STATIC) || !fv_shape_count(&input->shape)) return whole(builder, input);
    if (fv_region_empty(box)) return NULL;
    if (!input->value) return cut_from(builder, stage, input, box);
    if (fv_region_is_whole(box, &input->shape) || fv_slices_weights(share, port))
        return fv_cut(builder->graph, whole(builder, input), box);
    return fetch(builder, (fv_feed){.tensor = input, .share = share, .port = port}, box);
}

static fv_status take_output(const fv_tile_builder *builder, const fv_stage *stage, const fv_tensor *output,
                             fv_tensor *part) {
    const fv_region held = fv_held_box(builder->tiler, stage, output);
    const fv_shape shape = fv_region_shape(&held);
    if (part && !fv_tensor_shape(part)) FV_TRY(fv_infer(&builder->tiler->engine->folding, builder->graph));
    FV_REQUIRE(fv_tensor_shape(part) && fv_shape_equal(&part->shape, &shape), "its crop for region %s has shape %s",
               fv_region_text(&held).text, fv_shape_text(fv_tensor_shape(part)).text);
    builder->parts[output->id] = part;
    return FV_OK;
}

static fv_status crop_node(const fv_tile_builder *builder, const fv_stage *stage, const fv_share *share,
                           fv_tensor *inputs[], fv_tensor *outputs[]) {
    const fv_node *node = share->node;
    for (int i = 0; i < fv_node_input_count(node); i++) inputs[i] = input_of(builder, stage, share, i);
    FV_TRY(fv_graph_status(builder->graph));
    const int64_t first_new = builder->graph->id_limit;
    const crop_context context = {
        {node, &share->output, share->inputs, builder->graph, inputs, outputs}, builder, share};
    FV_TRY((share->croppable ? node->type->crop : fv_crop_aligned)(&context.crop));
    FV_TRY(fv_graph_status(builder->graph));
    for (fv_node *made = builder->graph->last; node->op->backend && made && made->id >= first_new;
         made = made->previous)
        FV_TRY(fv_node_set_backend(made, node->op->backend));
    for (int i = 0; i < fv_node_output_count(node); i++)
        if (fv_is_tile_result(share, fv_node_output(node, i)))
            FV_TRY(take_output(builder, stage, fv_node_output(node, i), outputs[i]));
    return FV_OK;
}

static fv_status build_share(const fv_tile_builder *builder, const fv_stage *stage, const fv_share *share) {
    const fv_input_counts counts = fv_operator_input_counts(share->node->op);
    const int64_t inputs = fv_max(fv_node_input_count(share->node), counts.data + counts.parameters);
    fv_tensor **ports = NULL;
    FV_TRY(fv_new(ports, inputs + fv_node_output_count(share->node)));
    const fv_status status = crop_node(builder, stage, share, ports, ports + inputs);
    free(ports);
    return fv_node_blame(share->node, status);
}

fv_status fv_build_tile(const fv_tile_builder *builder, const fv_stage *stage, const fv_region *tile) {
    fv_walk_tile(builder->tiler, stage, tile);
    VECTOR_EACH (source, &stage->sources) {
        const fv_region *box = &builder->tiler->wanted[(*source)->id];
        if (!fv_region_empty(box)) builder->parts[(*source)->id] = fetch(builder, (fv_feed){.tensor = *source}, box);
    }
    VECTOR_EACH (share, &stage->shares)
        if ((*share)->active) FV_TRY(build_share(builder, stage, *share));
    VECTOR_EACH (result, &fv_stage_root(stage)->node->outputs) {
        if (!fv_is_tile_result(fv_stage_root(stage), *result)) continue;
        const fv_region box = fv_result_box(stage, *result, tile);
        builder->parts[(*result)->id] = cut_from(builder, stage, *result, &box);
    }
    return fv_graph_status(builder->graph);
}
