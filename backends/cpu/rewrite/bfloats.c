/* AMX multiplies faster than floats can be moved, so what passes between its convolutions stays in bfloat16. Each
 * result is followed by a Cast to float32, which the next convolution reads past. */
#include "rewrite/rewrite.h"
#include "rewrite/steps.h"

#include <fovea/edit.h>

static bool runs_in_tiles(const cpu_machine *machine, const fv_node *node) {
    if (!fv_node_is(node, "fused.Conv") || !cpu_is_tuned(node) || fv_output_dtype(node, 0) != FV_F32) return false;
    cpu_conv conv = cpu_conv_of_node(node);
    cpu_conv_plan(machine, &conv);
    return conv.sources == 1 && conv.method == &cpu_conv_amx;
}

/* Rounding keeps the order, so a maximum can come after it. */
static bool all_take_bfloats(const cpu_machine *machine, const fv_tensor *tensor) {
    const fv_shape *shape = fv_tensor_shape(tensor);
    for (int i = 0, port = 0; i < fv_tensor_consumer_count(tensor); i++) {
        const fv_node *reader = fv_tensor_consumer(tensor, i, &port);
        const bool pools =
            fv_node_is(reader, "fused.MaxPool") && cpu_is_tuned(reader) && shape->dims[shape->rank - 1] % 2 == 0;
        if (pools ? !all_take_bfloats(machine, fv_node_output(reader, 0))
                  : (port != FV_FUSED_X && port != FV_FUSED_RESIDUAL) || !runs_in_tiles(machine, reader))
            return false;
    }
    return !fv_tensor_is_output(tensor);
}

/* The bfloat16 that an input was cast from, if there is one. */
static fv_tensor *bfloats_of(const fv_node *node, int port) {
    const fv_tensor *x = fv_node_input(node, port);
    const fv_node *cast = x ? fv_tensor_node(x) : NULL;
    return cast && fv_node_has(cast, FV_OP_CAST) && fv_input_dtype(cast, 0) == FV_BF16 ? fv_node_input(cast, 0) : NULL;
}

static fv_tensor *convolve(fv_graph *graph, const fv_match *match, void *machine) {
    const fv_node *node = fv_match_last(match);
    if (!runs_in_tiles(machine, node)) return NULL;
    const bool narrows = all_take_bfloats(machine, fv_node_output(node, 0));
    fv_tensor *x = bfloats_of(node, FV_FUSED_X), *residual = bfloats_of(node, FV_FUSED_RESIDUAL);
    if (!narrows && !x && !residual) return NULL;
    fv_tensor *inputs[FV_FUSED_MORE] = {[FV_FUSED_X] = x, [FV_FUSED_RESIDUAL] = residual};
    for (int i = 0; i < FV_FUSED_MORE; i++)
        if (!inputs[i]) inputs[i] = fv_node_input(node, i);
    const cpu_stage stage = cpu_stage_of(node);
    const cpu_step step = {"cpu.BfloatConv",           &stage, sizeof stage,
                           narrows ? FV_BF16 : FV_F32, node,   fv_node_type(node)->arithmetic(node)};
    fv_tensor *y = cpu_apply_step(graph, &step, FV_FUSED_MORE, inputs);
    return narrows ? fv_cast(graph, y, FV_F32) : y;
}

static fv_tensor *pool(fv_graph *graph, const fv_match *match, void *machine) {
    (void)machine;
    const fv_node *node = fv_match_last(match);
    fv_tensor *x = bfloats_of(node, 0);
    if (!x || !fv_node_has(fv_tensor_node(x), FV_OP_PRIVATE | FV_OP_FUSED)) return NULL;
    return fv_cast(graph, fv_apply_like(graph, node, NULL, FV_INPUTS(x)), FV_F32);
}

fv_status cpu_keep_bfloats(const cpu_machine *machine, fv_graph *graph) {
    static const fv_rule rules[] = {{"fused.Conv", convolve}, {"fused.MaxPool", pool}, {NULL, NULL}};
    return machine->bfloats && machine->isa->amx ? fv_graph_rewrite(graph, rules, NULL, (void *)machine) : FV_OK;
}
