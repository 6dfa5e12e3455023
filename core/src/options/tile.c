/* Which axes are spatial, for a tile that is given as one number. */
#include "options/options.h"

static bool could_be_colours(int64_t extent) { return extent >= 1 && extent <= 4; }

/* From four axes up, a batch comes before the channels. */
static int64_t usual_channels(const fv_shape *shape) { return shape->dims[shape->rank > 3]; }

bool fv_has_channels_last(const fv_shape *shape) {
    if (shape->rank < 3) return false;
    const int64_t first = usual_channels(shape), last = shape->dims[shape->rank - 1];
    if (shape->rank == 3 && first == 1 && last == 3) return true;
    return could_be_colours(last) && !could_be_colours(first);
}

/* Three axes are a batch of signals, unless they look like one colour image. */
static int64_t spatial_axes(const fv_shape *shape) {
    if (shape->rank == 3 && (shape->dims[0] == 3 || fv_has_channels_last(shape))) return 2;
    return shape->rank < 3 ? shape->rank : shape->rank - 2;
}

fv_shape fv_tile_extents(const fv_graph *graph, const fv_shape *tile) {
    const fv_shape *output = fv_tensor_shape(fv_graph_output(graph, 0));
    if (tile->rank != 1 || !output || output->rank < 2) return *tile;
    const fv_shape *input = fv_graph_input_count(graph) ? fv_tensor_shape(fv_graph_input(graph, 0)) : NULL;
    if (!input) input = output;

    /* The input tells what the output cannot: a map of labels has no channels, and one of scores has many. */
    const bool lacks_channels = output->rank > 2 && output->rank == input->rank - 1;
    const bool follows_input =
        output->rank == input->rank && fv_has_channels_last(input) && !could_be_colours(usual_channels(output));
    const int64_t count = lacks_channels ? spatial_axes(input) : spatial_axes(follows_input ? input : output);

    fv_shape extents = {0};
    while (extents.rank < count) extents.dims[extents.rank++] = tile->dims[0];
    if (!lacks_channels && (follows_input || fv_has_channels_last(output)))
        extents.dims[extents.rank++] = output->dims[output->rank - 1] ? output->dims[output->rank - 1] : 1;
    return extents;
}
