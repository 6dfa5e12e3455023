#include "schedule/narrow.h"

#include "schedule/crop.h"

fv_status fv_narrower_init(fv_narrower *narrower, fv_engine *engine, fv_graph *graph) {
    *narrower = (fv_narrower){.pipeline.graph = graph};
    fv_effort_begin(graph, FV_PLANNING);
    FV_TRY(fv_effort_end(fv_expose_locality(engine, graph, false)));
    FV_TRY(fv_pipeline_init(&narrower->pipeline, engine, graph, false));
    VECTOR_EACH (group, &narrower->pipeline.groups) { /* one box has nothing to be merged with */
        if (group->merge) group->domain = *fv_output_shape(group->root, 0);
        group->merge = 0;
        group->merged_axes = 0;
    }
    return fv_new(narrower->wanted, narrower->pipeline.groups.count);
}

void fv_narrower_free(fv_narrower *narrower) {
    fv_pipeline_free(&narrower->pipeline);
    free(narrower->wanted);
}

static fv_region *wanted_of(const fv_narrower *narrower, const fv_group *group) {
    return &narrower->wanted[group - narrower->pipeline.groups.items];
}

static const fv_group *maker_of(const fv_narrower *narrower, const fv_tensor *output) {
    const fv_group *group = vector_last(&narrower->pipeline.groups);
    while (group->root != output->node) group--;
    return group;
}

static void want(const fv_narrower *narrower, const fv_group *maker, const fv_tensor *tensor, const fv_region *box) {
    if (!maker || fv_region_empty(box)) return;
    const fv_region domain = fv_domain_box(maker, tensor, box);
    fv_region_include(wanted_of(narrower, maker), &domain);
}

double fv_narrower_aim(const fv_narrower *narrower, const fv_region boxes[]) {
    const fv_pipeline *pipeline = &narrower->pipeline;
    double work = 0;
    VECTOR_EACH (group, &pipeline->groups) *wanted_of(narrower, group) = fv_region_none(NULL);
    VECTOR_EACH (output, &pipeline->graph->outputs)
        want(narrower, maker_of(narrower, output->tensor), output->tensor, boxes++);
    for (size_t position = pipeline->groups.count; position-- > 0;) {
        fv_group *group = &pipeline->groups.items[position];
        if (fv_region_empty(wanted_of(narrower, group))) continue;
        fv_infer_bounds(group, wanted_of(narrower, group));
        VECTOR_EACH (edge, &group->edges) want(narrower, edge->maker, edge->tensor, &edge->needed);
        VECTOR_EACH (member, &group->members) {
            if (!member->active) continue;
            const double all = (double)fv_max(fv_shape_count(fv_output_shape(member->node, 0)), 1);
            work += (double)fv_region_count(&member->output) * (1 + fv_node_arithmetic(member->node) / all);
        }
    }
    return work;
}

static fv_region held_of(const fv_narrower *narrower, const fv_group *maker, const fv_tensor *tensor) {
    return maker ? fv_result_box(maker, tensor, wanted_of(narrower, maker)) : fv_region_whole(&tensor->shape);
}

static fv_status build(const fv_narrower *narrower, const fv_region boxes[], fv_graph *graph) {
    const fv_pipeline *pipeline = &narrower->pipeline;
    const fv_cropper cropper = {pipeline->engine, graph, pipeline->parts};
    FV_TRY(fv_graph_status(graph));
    graph->unlisted = true;
    (void)fv_narrower_aim(narrower, boxes);
    VECTOR_EACH (input, &pipeline->graph->inputs)
        cropper.parts[(*input)->id] = fv_input(graph, fv_tensor_name(*input), (*input)->dtype, &(*input)->shape);
    VECTOR_EACH (group, &pipeline->groups) {
        if (fv_region_empty(wanted_of(narrower, group))) continue;
        VECTOR_EACH (edge, &group->edges)
            if (!fv_region_empty(&edge->needed)) edge->given = held_of(narrower, edge->maker, edge->tensor);
        FV_TRY(fv_crop_group(&cropper, group, wanted_of(narrower, group)));
    }
    VECTOR_EACH (output, &pipeline->graph->outputs) {
        const fv_region held = held_of(narrower, maker_of(narrower, output->tensor), output->tensor);
        const fv_region box = fv_region_within(boxes++, &held);
        fv_tensor *part = fv_cut(graph, cropper.parts[output->tensor->id], &box);
        FV_TRY(fv_graph_status(graph));
        FV_TRY(fv_graph_add_output(graph, output->name, part));
    }
    return fv_fold(&pipeline->engine->folding, graph, true);
}

fv_status fv_graph_narrow(fv_engine *engine, const fv_region boxes[], fv_graph **graph) {
    fv_narrower narrower;
    fv_status status = fv_narrower_init(&narrower, engine, *graph);
    *graph = fv_graph_create();
    if (!status) status = build(&narrower, boxes, *graph);
    fv_narrower_free(&narrower);
    return status;
}
