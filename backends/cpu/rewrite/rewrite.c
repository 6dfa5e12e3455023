#include "rewrite/rewrite.h"

#include "rewrite/steps.h"

#include <fovea/ops/shape.h>
#include <stdio.h>
#include <string.h>

#define fv_group_defaults
typedef group_attrs fv_group_attrs;

static const fv_attr attributes[] = {FV_ATTR(group_attrs, stages, ), FV_ATTR(group_attrs, shape, )};

static fv_status infer(fv_node *node) {
    const group_attrs *attrs = fv_node_attrs(node);
    fv_shape shape = {attrs->shape.count, {0}};
    FV_REQUIRE(shape.rank <= FV_MAX_RANK && attrs->stages.count == CPU_STAGES * STAGE_WORDS,
               "it was not made by the cpu backend");
    for (int64_t axis = 0; axis < shape.rank; axis++) shape.dims[axis] = attrs->shape.values[axis];
    return fv_set_output(node, 0, FV_F32, &shape);
}

static double arithmetic(const fv_node *node) {
    double total = 0;
    for (int i = 0; i < CPU_STAGES; i++) {
        const cpu_stage *stage = &cpu_stages_of(node)[i];
        const cpu_window *w = &stage->window;
        if (stage->outputs)
            total += 2 * (double)(w->batch * cpu_volume(w->output)) *
                     (double)fv_shape_count(fv_input_shape(node, GROUP_WEIGHTS + i));
    }
    return total;
}

#define EACH_STAGE(name)                                                                                               \
    {name "0", FV_PORT_OPTIONAL | FV_PORT_PARAMETER}, {name "1", FV_PORT_OPTIONAL | FV_PORT_PARAMETER}, {              \
        name "2", FV_PORT_OPTIONAL | FV_PORT_PARAMETER                                                                 \
    }

const fv_operator_type cpu_separable_type = {
    .struct_size = sizeof(fv_operator_type),
    .name = "cpu.Separable",
    .doc = "A depthwise convolution with its neighbours",
    .inputs = FV_PORTS({"X"}, {"residual", FV_PORT_OPTIONAL}, EACH_STAGE("W"), EACH_STAGE("B"), EACH_STAGE("slope")),
    .outputs = FV_PORTS({"Y"}),
    FV_ATTR_TABLE(attributes, group),
    .flags = FV_OP_PRIVATE,
    .infer = infer,
    .arithmetic = arithmetic,
};

/* ---- Several sources ---- */

static int count_sources(const fv_node *conv) { return 1 + (int)fv_max(fv_node_input_count(conv) - FV_FUSED_MORE, 0); }

/* A builder: the convolution's whole input. */
static fv_tensor *joined_input(const fv_node *conv) {
    fv_tensor *sources[CPU_MOST_SOURCES] = {fv_node_input(conv, FV_FUSED_X)};
    const int count = count_sources(conv);
    for (int i = 1; i < count; i++) sources[i] = fv_node_input(conv, FV_FUSED_MORE + i - 1);
    return count == 1 ? sources[0] : fv_concat(fv_node_graph(conv), -1, count, sources);
}

static fv_tensor *join_sources(const cpu_machine *machine, const fv_node *node) {
    if (count_sources(node) == 1) return NULL;
    cpu_conv conv = cpu_conv_of_node(node);
    cpu_conv_plan(machine, &conv);
    if (conv.joins_sources) return NULL;
    fv_tensor *inputs[FV_FUSED_MORE] = {joined_input(node)};
    for (int i = FV_FUSED_WEIGHTS; i < FV_FUSED_MORE; i++) inputs[i] = fv_node_input(node, i);
    return fv_apply_like(fv_node_graph(node), node, NULL, FV_FUSED_MORE, inputs);
}

/* ---- Separable blocks ---- */

typedef struct {
    fv_tensor *inputs[GROUP_PORTS];
    cpu_stage stages[CPU_STAGES];
} group;

static void add_stage(group *all, int stage, const fv_node *conv) {
    all->stages[stage] = cpu_stage_of(conv);
    all->inputs[GROUP_WEIGHTS + stage] = fv_node_input(conv, FV_FUSED_WEIGHTS);
    all->inputs[GROUP_BIASES + stage] = fv_node_input(conv, FV_FUSED_BIAS);
    all->inputs[GROUP_SLOPES + stage] = fv_node_input(conv, FV_FUSED_SLOPE);
    all->inputs[GROUP_RESIDUAL] = fv_node_input(conv, FV_FUSED_RESIDUAL);
}

/* The node is named after the last stage, so that a profile can be read. */
static fv_tensor *apply(const group *all, const fv_node *last) {
    fv_graph *graph = fv_node_graph(last);
    const fv_shape *shape = fv_output_shape(last, 0);
    const group_attrs *attrs =
        FV_ATTRS(group, .stages = {(int64_t)CPU_STAGES * STAGE_WORDS, (const int64_t *)all->stages},
                 .shape = {shape->rank, shape->dims});
    fv_tensor *result = fv_apply(graph, cpu_separable_type.name, attrs, GROUP_PORTS, all->inputs);
    fv_text name;
    snprintf(name.text, sizeof name.text, "%s+", fv_node_name(last));
    return fv_graph_find_node(graph, name.text) ? result : fv_named(graph, name.text, result);
}

static bool is_depthwise(const fv_node *conv) {
    cpu_stage stage = cpu_stage_of(conv);
    return stage.groups > 1 && stage.groups == stage.inputs && stage.groups == stage.outputs;
}

/* The convolution whose whole result `conv` alone reads. */
static const fv_node *conv_before(const fv_node *conv) {
    const fv_tensor *x = fv_node_input(conv, FV_FUSED_X);
    const fv_node *before = fv_tensor_node(x);
    if (count_sources(conv) > 1 || fv_tensor_consumer_count(x) != 1 || fv_tensor_is_output(x)) return NULL;
    return fv_node_is(before, "fused.Conv") && !fv_node_input(before, FV_FUSED_RESIDUAL) ? before : NULL;
}

static fv_tensor *chain(const cpu_machine *machine, const fv_node *expand, const fv_node *filter,
                        const fv_node *project) {
    const fv_node *nodes[CPU_STAGES] = {expand, filter, project};
    group all = {0};
    cpu_separable planned = {0};
    if (!expand && !project) return NULL;
    for (int stage = 0; stage < CPU_STAGES; stage++) {
        if (!nodes[stage]) continue;
        add_stage(&all, stage, nodes[stage]);
        planned.stages[stage] = cpu_conv_of(&all.stages[stage]);
    }
    if (project && !cpu_conv_is_product(&planned.stages[CPU_PROJECT])) return NULL;
    if (!cpu_separable_plan(machine, &planned) || !cpu_separable_pays(machine, &planned)) return NULL;
    all.inputs[GROUP_X] = joined_input(expand ? expand : filter);
    return apply(&all, project ? project : filter);
}

/* The longest block that ends with `last`. */
static fv_tensor *chain_up_to(const cpu_machine *machine, const fv_node *last) {
    const fv_node *filter = is_depthwise(last) ? last : conv_before(last), *project = filter == last ? NULL : last;
    if (!filter || !is_depthwise(filter)) return NULL;
    const fv_node *expand = conv_before(filter);
    bool widens = expand && cpu_stage_of(expand).inputs < cpu_stage_of(expand).outputs;
    fv_tensor *whole = widens ? chain(machine, expand, filter, project) : NULL;
    return whole ? whole : chain(machine, NULL, filter, project);
}

fv_status cpu_rewrite(void *context, fv_graph *graph) {
    const cpu_machine *machine = context;
    /* A block would pass over another plugin's kernel for convolutions. */
    const bool chains = strcmp(fv_kernel_at("cpu", "fused.Conv", 0)->name, "tuned") == 0;
    /* Backward, so that a block is met at its end. What it swallows loses its readers, and is then passed over. */
    for (fv_node *node = fv_graph_last(graph), *previous = NULL; node; node = previous) {
        previous = fv_node_previous(node);
        if (!fv_node_is(node, "fused.Conv")) continue;
        fv_tensor *output = fv_node_output(node, 0);
        if (fv_tensor_is_used(output)) {
            fv_tensor *replacement = chains ? chain_up_to(machine, node) : NULL;
            if (!replacement) replacement = join_sources(machine, node);
            FV_TRY(fv_graph_status(graph));
            if (replacement) FV_TRY(fv_tensor_replace(output, replacement));
        }
        if (!fv_tensor_is_used(output)) fv_node_destroy(node);
    }
    FV_TRY(cpu_join_bytes(machine, graph));
    FV_TRY(cpu_keep_bfloats(machine, graph));
    FV_TRY(cpu_keep_masks_apart(graph));
    FV_TRY(cpu_fold_moves(machine, graph));
    return cpu_join_rescalings(graph);
}
