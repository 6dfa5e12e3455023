/* Operators that stand for several lowered ones: a convolution with the Concat before it, and separable blocks. */
#include "rewrite/rewrite.h"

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

#define OPTIONAL(name)                                                                                                 \
    { name, FV_PORT_OPTIONAL }
#define EACH_STAGE(name)                                                                                               \
    {name "0", FV_PORT_OPTIONAL | FV_PORT_PARAMETER}, {name "1", FV_PORT_OPTIONAL | FV_PORT_PARAMETER}, {              \
        name "2", FV_PORT_OPTIONAL | FV_PORT_PARAMETER                                                                 \
    }
#define GROUP_TYPE(type, text)                                                                                         \
    {                                                                                                                  \
        .struct_size = sizeof(fv_operator_type), .name = (type), .doc = (text),                                        \
        .inputs = FV_PORTS({"X0"}, OPTIONAL("X1"), OPTIONAL("X2"), OPTIONAL("X3"), OPTIONAL("residual"),               \
                           EACH_STAGE("W"), EACH_STAGE("B"), EACH_STAGE("slope")),                                     \
        .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(attributes, group), .flags = FV_OP_PRIVATE, .infer = infer,          \
        .arithmetic = arithmetic                                                                                       \
    }

const fv_operator_type cpu_joined_conv_type = GROUP_TYPE("cpu.JoinedConv", "A convolution of concatenated tensors");
const fv_operator_type cpu_separable_type = GROUP_TYPE("cpu.Separable", "A depthwise convolution with its neighbours");

typedef struct {
    fv_tensor *inputs[GROUP_PORTS];
    cpu_stage stages[CPU_STAGES];
} group;

static void add_stage(group *all, int stage, const fv_node *conv) {
    all->stages[stage] = cpu_stage_of(conv);
    all->inputs[GROUP_WEIGHTS + stage] = fv_node_input(conv, FUSED_WEIGHTS);
    all->inputs[GROUP_BIASES + stage] = fv_node_input(conv, FUSED_BIAS);
    all->inputs[GROUP_SLOPES + stage] = fv_node_input(conv, FUSED_SLOPE);
    all->inputs[GROUP_RESIDUAL] = fv_node_input(conv, FUSED_RESIDUAL);
}

static fv_tensor *apply(const fv_operator_type *type, const group *all, const fv_node *last) {
    const fv_shape *shape = fv_output_shape(last, 0);
    group_attrs attrs = {
        sizeof attrs, {(int64_t)CPU_STAGES * STAGE_WORDS, (const int64_t *)all->stages}, {shape->rank, shape->dims}};
    return cpu_apply_for(last, type, &attrs, GROUP_PORTS, all->inputs);
}

static fv_tensor *join_sources(const cpu_machine *machine, const fv_node *node) {
    const fv_node *concat = cpu_sole_source(fv_node_input(node, FUSED_X), "Concat");
    if (!concat || fv_node_input_count(concat) > CPU_MOST_SOURCES) return NULL;
    group all = {0};
    add_stage(&all, 0, node);
    cpu_conv conv = cpu_conv_of(&all.stages[0]);
    int64_t total = 0;
    for (conv.sources = 0; conv.sources < fv_node_input_count(concat); conv.sources++) {
        const fv_shape *shape = fv_input_shape(concat, conv.sources);
        if (!fv_shape_count(shape)) return NULL;
        all.inputs[conv.sources] = fv_node_input(concat, conv.sources);
        total += conv.source_channels[conv.sources] = shape->dims[shape->rank - 1];
    }
    if (total != conv.inputs) return NULL; /* they are joined along another axis */
    cpu_conv_plan(machine, &conv);
    return conv.method->joins_sources ? apply(&cpu_joined_conv_type, &all, node) : NULL;
}

static bool is_depthwise(const fv_node *conv) {
    cpu_stage stage = cpu_stage_of(conv);
    return stage.groups > 1 && stage.groups == stage.inputs && stage.groups == stage.outputs;
}

/* The convolution whose whole result `conv` alone reads. */
static const fv_node *conv_before(const fv_node *conv) {
    const fv_node *before = cpu_sole_source(fv_node_input(conv, FUSED_X), "fused.Conv");
    return before && !fv_node_input(before, FUSED_RESIDUAL) ? before : NULL;
}

static fv_tensor *chain(const cpu_machine *machine, const fv_node *expand, const fv_node *filter,
                        const fv_node *project) {
    const fv_node *nodes[CPU_STAGES] = {expand, filter, project};
    group all = {.inputs = {fv_node_input(expand ? expand : filter, FUSED_X)}};
    cpu_separable planned = {0};
    if (!expand && !project) return NULL;
    for (int stage = 0; stage < CPU_STAGES; stage++) {
        if (!nodes[stage]) continue;
        add_stage(&all, stage, nodes[stage]);
        planned.stages[stage] = cpu_conv_of(&all.stages[stage]);
    }
    if (project && !cpu_conv_is_product(&planned.stages[CPU_PROJECT])) return NULL;
    return cpu_separable_plan(machine, &planned) && cpu_separable_pays(machine, &planned)
               ? apply(&cpu_separable_type, &all, project ? project : filter)
               : NULL;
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

fv_status cpu_rewrite_groups(const cpu_machine *machine, fv_graph *graph) {
    FV_TRY(fv_graph_infer(graph));
    /* Backward, so that a block is met at its end. What it swallows loses its readers, and is then passed over. */
    for (fv_node *node = fv_graph_last(graph), *previous = NULL; node; node = previous) {
        previous = fv_node_previous(node);
        if (!fv_node_is(node, "fused.Conv")) continue;
        fv_tensor *output = fv_node_output(node, 0);
        if (fv_tensor_is_used(output)) {
            fv_tensor *replacement = chain_up_to(machine, node);
            if (!replacement) replacement = join_sources(machine, node);
            FV_TRY(fv_graph_status(graph));
            if (replacement) FV_TRY(fv_tensor_replace(output, replacement));
        }
        if (!fv_tensor_is_used(output)) fv_node_destroy(node);
    }
    return FV_OK;
}
