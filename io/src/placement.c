/* Where an output lies on the input that it was made from. */
#include "writer.h"

#include <fovea/field.h>
#include <fovea/sizes.h>
#include <math.h>

/* The input's layout holds, unless only the other one gives a picture. */
static int usual_channel_axis(const writer *output, fv_layout layout, bool channels_last) {
    const fv_shape *shape = &output->shape;
    const bool is_sound = output->format->axes && !strchr(output->format->axes, 'X');
    if (output->classes) return NO_AXIS;
    if (is_sound)
        return shape->rank < 2 ? NO_AXIS : layout == FV_CHANNELS_LAST ? (int)shape->rank - 1 : shape->rank > 2;
    if (shape->rank < 3) return NO_AXIS;
    const int usual = channel_axis_of(shape->rank, channels_last), other = channel_axis_of(shape->rank, !channels_last);
    return !layout && shape->dims[usual] > 4 && shape->dims[other] <= 4 ? other : usual;
}

static int channel_axis_after(const writer *output, int usual) {
    const reader *origin = output->origin;
    const fv_shape *in = &origin->shape, *out = &output->shape;
    const int own = origin->channel_axis;
    if (output->classes) return NO_AXIS;
    if (out->rank == in->rank) {
        const bool moved = own != NO_AXIS && usual != NO_AXIS && in->rank > 3 && out->dims[usual] != in->dims[usual] &&
                           (own == 1 || own == in->rank - 1) && !*origin->settings->model_axes.text;
        return moved ? usual : own;
    }
    if (own == NO_AXIS) return out->rank == in->rank + 1 ? usual : NO_AXIS;
    const bool lost_batch = own > 0 && out->rank == in->rank - 1 && in->dims[0] == 1 && out->dims[0] != 1 &&
                            origin->file_axes[0] == NO_AXIS;
    return lost_batch ? own - 1 : NO_AXIS;
}

/* From the last, the axes of both that are not channels. Any that are left over must be of extent 1. */
static bool pair_axes(writer *output) {
    const reader *origin = output->origin;
    int in = (int)origin->shape.rank - 1;
    for (int out = (int)output->shape.rank - 1; out >= 0; out--) {
        if (out == output->channel_axis) continue;
        if (in == origin->channel_axis && in >= 0) in--;
        if (in < 0 && output->shape.dims[out] != 1) return false;
        if (in >= 0 && (!origin->shape.dims[in] || !output->shape.dims[out])) return false;
        if (in >= 0) output->placements[out].from = in--;
    }
    for (; in >= 0; in--)
        if (in != origin->channel_axis && origin->shape.dims[in] != 1) return false;
    return true;
}

/* ---- What the graph knows ---- */

typedef struct survey {
    fv_graph *graph;
    fv_field_summary *fields; /* NULL where the graph cannot tell */
    const fv_tensor *output;
} survey;

static fv_status take_survey(const writer *output, const output_geometry *geometry, survey *found) {
    FV_TRY(fv_graph_clone(geometry->graph, FV_SHARE_WEIGHTS, &found->graph));
    fv_tensor *input = NULL;
    for (int i = 0; i < fv_graph_input_count(found->graph); i++)
        if (strcmp(fv_tensor_name(fv_graph_input(found->graph, i)), geometry->input) == 0)
            input = fv_graph_input(found->graph, i);
    fv_shape fitted;
    fv_status status = fv_tensor_declare(input, output->origin->dtype, &output->origin->shape);
    if (status == FV_OK) status = fv_graph_fit(found->graph, geometry->layout, &fitted);
    found->output = fv_graph_find_tensor(found->graph, geometry->output);
    if (status == FV_OK && fv_tensor_shape(found->output)) status = fv_field_summary_create(input, &found->fields);
    return status == FV_ERROR_MEMORY ? status : FV_OK;
}

static int axis_in_graph(const output_geometry *geometry, int axis) {
    return axis + (geometry->removed_axis != NO_AXIS && axis >= geometry->removed_axis);
}

/* An output that covers its input starts where that does, even if a stride leaves a remainder. A shorter one has lost
 * its borders, as to convolutions without padding. */
static void place_by_field(placement *place, const fv_axis_field *field, double input_extent, double extent) {
    const double lost = input_extent - extent * field->stride;
    place->step = field->stride;
    if (lost < field->stride) return;
    const double start = (double)field->offset + ((double)field->size - field->stride) / 2;
    place->start = field->stride < 1 ? lost / 2 : fmin(fmax(start, 0), lost);
}

/* Says whether the axis plainly is the input's. */
static bool place_axis(writer *output, const output_geometry *geometry, const survey *found, int axis) {
    placement *place = &output->placements[axis];
    const int own = axis_in_graph(geometry, axis);
    const int64_t input_extent = output->origin->shape.dims[place->from];
    const fv_shape *whole = found->fields ? fv_tensor_shape(found->output) : geometry->whole;
    const int64_t extent = whole->rank ? whole->dims[own] : output->shape.dims[axis];
    const fv_axis_field *field = found->fields ? fv_field_summary_get(found->fields, found->output, place->from) : NULL;
    const bool is_local = field && !field->global && field->axis == own && field->stride > 0;
    place->step = (double)input_extent / (double)extent;
    if (is_local && extent % input_extent) place_by_field(place, field, (double)input_extent, (double)extent);
    if (geometry->region) place->start += place->step * (double)geometry->region->spans[own].begin;
    return is_local || extent % input_extent == 0 || (extent > 1 && input_extent % extent == 0);
}

static bool is_whole_multiple(const writer *output) {
    for (int axis = 0; axis < output->shape.rank; axis++)
        if (output->shape.dims[axis] % extent_on(&output->origin->shape, output->placements[axis].from)) return false;
    return true;
}

static fv_status place_axes(writer *output, const output_geometry *geometry) {
    survey found = {0};
    const bool asks = geometry->graph && (geometry->region || !is_whole_multiple(output));
    const fv_status status = asks ? take_survey(output, geometry, &found) : FV_OK;
    bool is_plain = true;
    for (int axis = 0; axis < output->shape.rank; axis++)
        if (output->placements[axis].from != NO_AXIS) is_plain &= place_axis(output, geometry, &found, axis);
    /* An output with fewer axes may as well be a list of detections. */
    const bool has_all_axes = output->shape.rank + (output->classes > 0) == output->origin->shape.rank;
    output->is_placed = (is_plain || has_all_axes) && (found.fields || geometry->whole->rank);
    fv_field_summary_destroy(found.fields);
    fv_graph_destroy(found.graph);
    return status;
}

/* A picture of a sound does not take after it, nor the reverse. */
static bool is_alike(const writer *output) {
    const char *axes = output->format->axes;
    const bool has_columns = fv_find_axis(&output->origin->upright, FV_AXIS_X) != NO_AXIS;
    return output->origin->is_named && axes &&
           (has_columns == (strchr(axes, 'X') != NULL) || output->format->flags & FV_FORMAT_BARE_TOO);
}

fv_status writer_place(writer *output, const output_geometry *geometry, bool channels_last) {
    const reader *origin = output->origin;
    const int usual = usual_channel_axis(output, geometry->layout, channels_last);
    for (int axis = 0; axis < output->shape.rank; axis++) output->placements[axis] = (placement){NO_AXIS, 0, 1};
    const bool matters = origin && (origin->seeks_no_data || is_alike(output));
    if (matters) output->channel_axis = channel_axis_after(output, usual);
    if (matters && pair_axes(output)) FV_TRY(place_axes(output, geometry));
    if (!output->is_placed) output->channel_axis = usual;
    return FV_OK;
}
