/* Takes steps out of the statistics that instance and group normalisations expand to. */
#include "internal.h"
#include "ops/lines.h"

#include <fovea/edit.h>

/* Every channel of a group reads all the others. */
enum { LARGEST_GROUP = 64 };

static fv_tensor *widen_moments(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_last(match), *cast = fv_tensor_node(fv_node_input(node, 0));
    if (!gpu_is_cast(cast, FV_F16, FV_F32) || gpu_supports_moments(node) != FV_OK) return NULL;
    fv_tensor *outputs[2];
    const fv_tensor *mean = fv_apply(graph, GPU_WIDE_MOMENTS, fv_node_attrs(node), FV_INPUTS(fv_node_input(cast, 0)));
    return fv_take_outputs(graph, mean, FV_COUNT(outputs), outputs) ? NULL : fv_match_replace_outputs(match, outputs);
}

/* Whether the node reduces just the last axis of a float32 tensor of that shape. */
static bool reduces_groups(const fv_node *node, const fv_shape *shape) {
    return shape && shape->rank == 3 && shape->dims[2] <= LARGEST_GROUP && fv_input_dtype(node, 0) == FV_F32 &&
           fv_shape_equal(fv_input_shape(node, 0), shape) &&
           fv_shape_equal(fv_output_shape(node, 0), FV_SHAPE(shape->dims[0], shape->dims[1], 1));
}

/* A group's variance is the mean of those within its channels, plus that between their means. */
static fv_tensor *pool_group(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_shape *shape = fv_output_shape(fv_match_last(match), 0);
    const fv_tensor *between = fv_match_tensor(match, "between");
    const fv_node *moments = fv_tensor_node(between), *within = fv_match_node(match, "within");
    if (!fv_node_is(moments, "Moments") || between != fv_node_output(moments, within != NULL)) return NULL;
    if (!reduces_groups(moments, shape) || (within && !reduces_groups(within, shape))) return NULL;
    return fv_apply(graph, gpu_group_moment_type.name, NULL,
                    FV_INPUTS(fv_node_input(moments, 0), within ? fv_node_input(within, 0) : NULL));
}

fv_status gpu_shorten_statistics(fv_graph *graph) {
    static const fv_rule rules[] = {{"Moments", widen_moments},
                                    {"Expand(Add{ReduceMean#within, $between})", pool_group},
                                    {"Expand($between)", pool_group},
                                    {NULL, NULL}};
    return fv_graph_rewrite(graph, rules, NULL, NULL);
}
