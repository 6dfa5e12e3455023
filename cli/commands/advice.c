/* Whether a model calls for exact tiles or for a sliding window. */
#include "report.h"

#include <fovea/operator_type.h>

static fv_shape spatial_extents(const fv_shape *shape, const spatial_fields *fields) {
    fv_shape extents = {fields->axis_count, {0}};
    memcpy(extents.dims, shape->dims + fields->first_axis, (size_t)extents.rank * sizeof *extents.dims);
    return extents;
}

/* Doubles every input that has these extents. */
static bool takes_twice(fv_graph *graph, const spatial_fields *fields, const fv_shape *extents) {
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        fv_tensor *input = fv_graph_input(graph, i);
        if (!fv_tensor_shape(input) || fv_tensor_shape(input)->rank != extents->rank + 2) continue;
        fv_shape shape = *fv_tensor_shape(input);
        for (int64_t axis = 0, *extent = shape.dims + fields->first_axis; axis < extents->rank; axis++, extent++)
            if (*extent > 1) *extent = fv_min(*extent, INT64_MAX / 2) * 2;
        if (fv_tensor_declare(input, fv_tensor_dtype(input), &shape) != FV_OK) return false;
    }
    return fv_graph_infer(graph) == FV_OK;
}

static bool has_fixed_size(const job *work, const spatial_fields *fields, const fv_shape *extents) {
    fv_graph *copy = NULL;
    const bool fixed =
        fv_graph_clone(work->graph, FV_SHARE_WEIGHTS, &copy) == FV_OK && !takes_twice(copy, fields, extents);
    fv_graph_destroy(copy);
    return fixed;
}

static const fv_node *first_global_node(const job *work, const spatial_fields *fields) {
    for (int i = 0; i < work->output_count; i++) {
        for (int axis = fields->first_axis; axis < fields->first_axis + fields->axis_count; axis++) {
            const fv_axis_field *field = fv_field_summary_get(fields->summary, fv_graph_output(work->graph, i), axis);
            if (field && field->global) return field->global;
        }
    }
    return NULL;
}

/* Whether every output has spatial axes to blend, as a classifier's has not. */
static bool makes_maps(const job *work, const spatial_fields *fields) {
    for (int i = 0; i < work->output_count; i++) {
        const fv_shape *shape = fv_tensor_shape(fv_graph_output(work->graph, i));
        if (shape->rank <= fields->axis_count || fv_shape_product(shape, 2, shape->rank) == 1) return false;
    }
    return true;
}

/* Without one, the fixed extents are more likely features than space. */
static bool has_windowed_node(const fv_graph *graph) {
    FV_EACH_NODE (node, graph)
        if (fv_node_has(node, FV_OP_WINDOW)) return true;
    return false;
}

advice advise(const job *work, const spatial_fields *fields) {
    advice advised = {0};
    for (int i = 0; i < work->output_count; i++)
        if (!fv_tensor_shape(fv_graph_output(work->graph, i))) return advised;
    if (!fields->summary) return advised;
    const fv_shape extents = spatial_extents(fv_tensor_shape(work->inputs[fields->input].tensor), fields);
    const fv_node *global = first_global_node(work, fields);
    const bool fixed = !work->is_padded && has_fixed_size(work, fields, &extents), blends = makes_maps(work, fields);
    if (fixed && !(blends && has_windowed_node(work->graph))) return advised;
    advised.method = blends && (fixed || global) ? "window" : "tiles";
    if (fixed)
        extend(&advised.sentence, "inputs call for --window %s: the model takes no other size",
               fv_shape_text(&extents).text);
    else if (blends && global)
        extend(&advised.sentence,
               "inputs call for --window if the model was trained on patches, since %s '%s' reads all of one; "
               "otherwise for --memory, which is exact",
               fv_node_type(global)->name, name_text(fv_node_name(global)).text);
    else
        extend(&advised.sentence, "inputs call for tiles, which are exact: give --memory");
    return advised;
}
