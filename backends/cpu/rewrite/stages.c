/* Fused convolutions as the code in compute/ describes them. */
#include "rewrite/rewrite.h"

#include "kernels/kernels.h"

#include <string.h>

bool cpu_is_tuned(const fv_node *node) {
    const fv_kernel *best = fv_kernel_at("cpu", fv_node_type(node)->name, 0);
    return best && best->name && strcmp(best->name, "tuned") == 0;
}

static bool is_tuned(const fv_node *node, void *user) {
    (void)user;
    return cpu_is_tuned(node) && fv_output_dtype(node, 0) == FV_F32;
}

fv_status cpu_rewrite_around(fv_graph *graph, const char *op, const fv_rule rules[]) {
    static const fv_predicate predicates[] = {{"tuned", is_tuned}, {NULL, NULL}};
    FV_EACH_NODE (node, graph)
        if (fv_node_is(node, op)) return fv_graph_rewrite(graph, rules, predicates, NULL);
    return FV_OK;
}

cpu_stage cpu_stage_of(const fv_node *conv) {
    fv_window window = fv_node_window(conv);
    return (cpu_stage){cpu_window_of(&window), window.input_channels, window.output_channels, window.groups,
                       ((const fv_fused_window_attrs *)fv_node_attrs(conv))->epilogue};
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

cpu_conv cpu_conv_of_node(const fv_node *node) {
    const cpu_stage stage = cpu_stage_of(node);
    cpu_conv conv = cpu_conv_of(&stage);
    for (int port = FV_FUSED_MORE; port < fv_node_input_count(node); port++) {
        const fv_shape *shape = fv_input_shape(node, port);
        conv.source_channels[conv.sources++] = shape->dims[shape->rank - 1];
        conv.source_channels[0] -= shape->dims[shape->rank - 1];
    }
    return conv;
}
