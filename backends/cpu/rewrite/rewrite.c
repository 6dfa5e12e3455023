#include "rewrite/rewrite.h"

#include "kernels/kernels.h"

#include <stdio.h>

fv_node *cpu_sole_source(const fv_tensor *tensor, const char *type) {
    if (!tensor || fv_tensor_consumer_count(tensor) != 1 || fv_tensor_is_output(tensor)) return NULL;
    return fv_node_is(fv_tensor_node(tensor), type) ? fv_tensor_node(tensor) : NULL;
}

fv_tensor *cpu_apply_for(const fv_node *model, const fv_operator_type *type, const void *attrs, int count,
                         fv_tensor *const inputs[]) {
    fv_graph *graph = fv_node_graph(model);
    fv_tensor *result = fv_apply(graph, type->name, attrs, count, inputs);
    fv_text name;
    snprintf(name.text, sizeof name.text, "%s+", fv_node_name(model));
    return fv_graph_find_node(graph, name.text) ? result : fv_named(graph, name.text, result);
}

cpu_stage cpu_stage_of(const fv_node *conv) {
    fv_window window = fused_window(conv);
    return (cpu_stage){cpu_window_of(&window), window.input_channels, window.output_channels, window.groups,
                       ((const fused_conv_attrs *)fv_node_attrs(conv))->epilogue};
}

const cpu_stage *cpu_stages_of(const fv_node *group) {
    return (const cpu_stage *)((const group_attrs *)fv_node_attrs(group))->stages.values;
}

cpu_conv cpu_conv_of(const cpu_stage *stage) {
    return (cpu_conv){.window = stage->window,
                      .inputs = stage->inputs,
                      .outputs = stage->outputs,
                      .groups = stage->groups,
                      .sources = 1,
                      .source_channels = {stage->inputs}};
}

fv_status cpu_register_operators(fv_registrar *registrar) {
    FV_TRY(lower_register(registrar));
    FV_TRY(fv_register_operator(registrar, &cpu_integer_conv_type));
    FV_TRY(fv_register_operator(registrar, &cpu_joined_conv_type));
    FV_TRY(fv_register_operator(registrar, &cpu_separable_type));
    return fv_register_operator(registrar, &cpu_integer_add_type);
}

fv_status cpu_rewrite(void *context, fv_graph *graph) {
    FV_TRY(cpu_rewrite_integers(graph));
    FV_TRY(lower_graph(
        graph, &(lowering){.types = FLOATS, .flags = LOWER_ATTENTION | LOWER_AFFINE, .most_spatial_axes = CPU_AXES}));
    return cpu_rewrite_groups(context, graph);
}
