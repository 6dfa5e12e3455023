#include "fitting/probe.h"

#include "graph/effort.h"
#include "options/options.h"

/* The strides, patches and attention windows that networks have, and their products. */
static const int64_t multiples[] = {1,  2,  3,  4,  5,  6,  7,   8,   9,   10,  12,  14,  16,  20,  24,  27,  28,  32,
                                    40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 1024};

static bool outranks(const fv_shape *a, const fv_shape *b) {
    return a->rank != b->rank ? a->rank > b->rank : fv_shape_count(a) > fv_shape_count(b);
}

fv_status fv_probe_open(fv_probe *probe, fv_graph *graph, const fv_graph *model, fv_layout layout, int64_t count) {
    *probe = (fv_probe){.graph = graph};
    FV_TRY(fv_new(probe->given, graph->inputs.count));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const fv_tensor *input = graph->inputs.items[i];
        FV_REQUIRE(fv_tensor_shape(input), "input '%s' has no fixed shape", fv_tensor_name(input));
        probe->given[i] = input->shape;
        if (outranks(&input->shape, &probe->given[probe->lead])) probe->lead = i;
    }
    const fv_shape *lead = &probe->given[probe->lead];
    const fv_shape *declared = graph->inputs.count ? model->inputs.items[probe->lead]->declared_shape : NULL;
    if (declared && declared->rank == lead->rank) probe->declared = *declared;
    if (!layout && probe->declared.rank) layout = fv_has_channels_last(declared) ? FV_CHANNELS_LAST : FV_CHANNELS_FIRST;
    probe->axes = fv_spatial_axes(lead, layout);
    const int64_t most = lead->rank > 3 ? lead->rank - 2 : fv_min(lead->rank, 2);
    FV_REQUIRE(count <= most, "the input, %s, has too few spatial axes", fv_shape_text(lead).text);
    if (count) probe->axes.begin = probe->axes.end - count;
    return FV_OK;
}

void fv_probe_close(fv_probe *probe) {
    fv_graph_destroy(probe->graph);
    free(probe->given);
}

bool fv_probe_follows(const fv_probe *probe, size_t input) {
    const fv_shape *own = &probe->given[input], *lead = &probe->given[probe->lead];
    bool follows = own->rank == lead->rank;
    for (int64_t axis = probe->axes.begin; axis < probe->axes.end; axis++)
        follows &= own->dims[axis] == lead->dims[axis];
    return follows;
}

fv_shape fv_probe_shape(const fv_probe *probe, size_t input, const fv_shape *shape) {
    fv_shape own = probe->given[input];
    if (!fv_probe_follows(probe, input)) return own;
    for (int64_t axis = 0; axis < own.rank; axis++)
        if (shape->dims[axis] != probe->given[probe->lead].dims[axis]) own.dims[axis] = shape->dims[axis];
    return own;
}

fv_status fv_probe_try(const fv_probe *probe, const fv_shape *shape) {
    for (size_t i = 0; i < probe->graph->inputs.count; i++) {
        fv_tensor *input = probe->graph->inputs.items[i];
        const fv_shape own = fv_probe_shape(probe, i, shape);
        FV_TRY(fv_tensor_declare(input, input->dtype, &own));
    }
    return fv_graph_infer(probe->graph);
}

/* Sets `axes` of `found` to those of `least`, rounded up to the first multiple that the model takes. */
static fv_status round_up(const fv_probe *probe, const fv_shape *least, fv_span axes, fv_shape *found) {
    fv_shape tried = {0};
    for (size_t i = 0; i < FV_COUNT(multiples); i++) {
        fv_shape shape = *found;
        for (int64_t axis = axes.begin; axis < axes.end; axis++)
            shape.dims[axis] = fv_ceil_div(least->dims[axis], multiples[i]) * multiples[i];
        if (fv_shape_equal(&shape, &tried)) continue;
        tried = shape;
        const fv_status status = fv_probe_try(probe, &shape);
        if (!status) *found = shape;
        if (status != FV_ERROR_INVALID) return status;
    }
    return FV_ERROR_INVALID;
}

/* One multiple for all axes finds a size that works, from which each axis comes down to its own. */
fv_status fv_probe_round_up(const fv_probe *probe, fv_shape *shape) {
    const fv_shape least = *shape;
    FV_REQUIRE(fv_shape_count(shape) > 0 && fv_shape_count(shape) < INT64_MAX / 1024,
               "the input is empty or too large");
    fv_effort_begin(probe->graph, FV_PLANNING);
    fv_status status = round_up(probe, &least, probe->axes, shape);
    for (int64_t axis = probe->axes.begin; axis < probe->axes.end && !status; axis++)
        if (shape->dims[axis] > least.dims[axis]) status = round_up(probe, &least, (fv_span){axis, axis + 1}, shape);
    return fv_effort_end(status);
}

fv_text fv_extents_text(const fv_shape *shape, fv_span axes) {
    fv_shape extents = {0};
    for (int64_t axis = axes.begin; axis < axes.end; axis++) extents.dims[extents.rank++] = shape->dims[axis];
    return fv_shape_text(&extents);
}
