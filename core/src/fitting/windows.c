#include "fitting/windows.h"

#include <fovea/field.h>

static const fv_shape *whole_shape(const fv_windows *windows) { return &windows->probe.given[windows->probe.lead]; }

/* ---- Inputs ---- */

static fv_status lay_grid(fv_windows *windows, const fv_options *options) {
    const fv_span axes = windows->probe.axes;
    const fv_shape *whole = whole_shape(windows), *asked = &options->window;
    FV_REQUIRE(fv_span_length(axes) && fv_shape_count(whole), "there is no input with elements for it to slide over");
    windows->one = *whole;
    windows->grid = (fv_grid){.rank = windows->size.rank = fv_span_length(axes), .items = 1};
    for (int64_t i = 0; i < windows->size.rank; i++) {
        const int64_t length = asked->dims[asked->rank > 1 ? i : 0];
        windows->size.dims[i] = windows->one.dims[axes.begin + i] = length;
        windows->grid.axes[i] = fv_slide_over(whole->dims[axes.begin + i], length, options->overlap);
    }
    size_t bytes = 0;
    return fv_shape_bytes(&windows->one, FV_F64, &bytes);
}

/* Adds the sizes that would do to the message of a window that the model has refused. */
static fv_status suggest_sizes(const fv_windows *windows) {
    const fv_probe *probe = &windows->probe;
    fv_text reason = {""};
    fv_shape larger = windows->one, own = windows->one;
    strncat(reason.text, fv_last_error(), sizeof reason.text - 1);
    for (int64_t axis = probe->axes.begin; probe->declared.rank && axis < probe->axes.end; axis++)
        if (probe->declared.dims[axis] != FV_DYNAMIC) own.dims[axis] = probe->declared.dims[axis];
    const bool takes_own = !fv_probe_try(probe, &own);
    const bool takes_larger = !fv_probe_round_up(probe, &larger) && !fv_shape_equal(&larger, &own);
    fv_set_error("%s", reason.text);
    if (takes_larger)
        fv_set_error("%s; the next size that the model takes is %s", fv_last_error(),
                     fv_extents_text(&larger, probe->axes).text);
    if (takes_own)
        fv_set_error("%s; the model's own size is %s", fv_last_error(), fv_extents_text(&own, probe->axes).text);
    return FV_ERROR_INVALID;
}

static bool has_batch_of(const fv_graph *graph, int64_t count) {
    VECTOR_EACH (output, &graph->outputs) {
        const fv_shape *shape = fv_tensor_shape(output->tensor);
        if (!shape || !shape->rank || shape->dims[0] != count) return false;
    }
    return true;
}

/* A window is one item of the batch, if the model takes that. Leaves the graph inferred for one window. */
static fv_status infer_window(fv_windows *windows) {
    const fv_probe *probe = &windows->probe;
    const int64_t items = windows->one.dims[0];
    windows->stacks = probe->axes.begin > 0;
    for (size_t i = 0; i < probe->graph->inputs.count; i++)
        windows->stacks &= fv_probe_follows(probe, i) && probe->given[i].dims[0] == items;
    if (windows->stacks) {
        windows->one.dims[0] = 1;
        windows->stacks = !fv_probe_try(probe, &windows->one) && has_batch_of(probe->graph, 1);
        *(windows->stacks ? &windows->grid.items : windows->one.dims) = items;
    }
    const fv_status status = fv_probe_try(probe, &windows->one);
    return status == FV_ERROR_INVALID ? suggest_sizes(windows) : status;
}

/* ---- Outputs ---- */

/* How well the axes of an output from `first` match the window: 0 unless each is a multiple or a whole fraction of it,
 * and 2 if all by the same factor. */
static int likeness(const fv_windows *windows, const fv_shape *shape, int64_t first) {
    const int64_t *sizes = windows->size.dims;
    if (first < windows->stacks || first + windows->size.rank > shape->rank) return 0;
    const int64_t *lengths = shape->dims + first;
    bool alike = true;
    for (int64_t i = 0; i < windows->size.rank; i++) {
        if (lengths[i] % sizes[i] && sizes[i] % lengths[i]) return 0;
        alike &= (double)lengths[i] / (double)sizes[i] == (double)lengths[0] / (double)sizes[0];
    }
    return 1 + alike;
}

/* An output has the input's layout, or its spatial axes last, or just its channels after them. */
static int64_t find_first_axis(const fv_windows *windows, const fv_shape *shape) {
    const int64_t last = shape->rank - windows->size.rank;
    const int64_t choices[] = {shape->rank == windows->one.rank ? windows->probe.axes.begin : last, last, last - 1};
    int64_t best = choices[0];
    for (size_t i = 1; i < FV_COUNT(choices); i++)
        if (likeness(windows, shape, choices[i]) > likeness(windows, shape, best)) best = choices[i];
    return best;
}

static fv_status describe_output(const fv_windows *windows, const fv_graph_result *output, fv_blender *blender) {
    const fv_shape *shape = fv_tensor_shape(output->tensor);
    const fv_dtype dtype = output->tensor->dtype;
    FV_REQUIRE(shape, "the shape of output '%s' depends on values, so it cannot be blended", output->name);
    FV_REQUIRE(FV_TYPE(dtype) & FV_FLOAT_TYPES, "output '%s' is %s, and only reals can be blended: use the scores",
               output->name, fv_dtype_name(dtype));
    const int64_t first = fv_shape_count(shape) ? find_first_axis(windows, shape) : -1;
    FV_REQUIRE(likeness(windows, shape, first),
               "output '%s' is %s, which is not the window scaled by whole factors, so it cannot be blended",
               output->name, fv_shape_text(shape).text);
    *blender = (fv_blender){.output = {dtype, *shape},
                            .first = first,
                            .size.rank = windows->size.rank,
                            .outer = fv_shape_product(shape, 0, first),
                            .inner = fv_shape_product(shape, first + windows->size.rank, shape->rank)};
    double elements = (double)(windows->grid.items * blender->outer * blender->inner);
    for (int64_t i = 0; i < windows->size.rank; i++) {
        const fv_slide *slide = &windows->grid.axes[i];
        blender->size.dims[i] = shape->dims[first + i];
        elements *= (double)shape->dims[first + i] * (1 + (double)slide->extent / (double)slide->window);
        FV_REQUIRE(elements < 0x1p56, "output '%s' would be too large", output->name);
        blender->output.shape.dims[first + i] = fv_slide_extent(slide, shape->dims[first + i]);
    }
    blender->output.shape.dims[0] *= windows->grid.items;
    return FV_OK;
}

static fv_status describe(fv_windows *windows, fv_graph *graph, const fv_graph *model, const fv_options *options) {
    const int64_t axes = options->window.rank > 1 ? options->window.rank : 0;
    FV_TRY(fv_probe_open(&windows->probe, graph, model, options->layout, axes));
    FV_TRY(lay_grid(windows, options));
    FV_TRY(infer_window(windows));
    FV_TRY(fv_new(windows->blenders, graph->outputs.count));
    windows->output_count = graph->outputs.count;
    for (size_t i = 0; i < windows->output_count; i++)
        FV_TRY(describe_output(windows, &graph->outputs.items[i], &windows->blenders[i]));
    return FV_OK;
}

fv_status fv_windows_init(fv_windows *windows, fv_graph *graph, const fv_graph *model, const fv_options *options) {
    *windows = (fv_windows){0};
    const fv_status status = describe(windows, graph, model, options);
    return status ? fv_fail(status, "window %s: %s", fv_shape_text(&options->window).text, fv_last_error()) : FV_OK;
}

void fv_windows_free(fv_windows *windows) {
    fv_probe_close(&windows->probe);
    free(windows->blenders);
}

fv_status fv_windows_select(fv_windows *windows, size_t output, const fv_region *region) {
    fv_blender *chosen = &windows->blenders[output];
    if (fv_region_check(region, &chosen->output.shape))
        return fv_fail(FV_ERROR_INVALID, "output '%s': %s", windows->probe.graph->outputs.items[output].name,
                       fv_last_error());
    for (fv_blender *other = windows->blenders; other < windows->blenders + windows->output_count; other++)
        other->selection = fv_region_none(&other->output.shape);
    chosen->selection = *region;
    for (int64_t axis = 0; axis < windows->grid.rank; axis++)
        fv_slide_select(&windows->grid.axes[axis], region->spans[chosen->first + axis], chosen->size.dims[axis]);
    return FV_OK;
}

size_t fv_window_bytes(const fv_blender *blender) {
    return (size_t)(blender->outer * fv_shape_count(&blender->size) * blender->inner) *
           fv_dtype_size(blender->output.dtype);
}

/* ---- Batches ---- */

static bool reads_only_its_own(const fv_tensor *output, int64_t item) {
    fv_region box = fv_region_whole(&output->shape), field;
    box.spans[0] = (fv_span){item, item + 1};
    VECTOR_EACH (input, &output->node->graph->inputs) {
        if (fv_receptive_field(output, &box, *input, &field)) return false;
        if (!fv_region_empty(&field) && (field.spans[0].begin != item || field.spans[0].end != item + 1)) return false;
    }
    return true;
}

bool fv_windows_can_stack(const fv_windows *windows, int64_t count) {
    const fv_graph *graph = windows->probe.graph;
    fv_shape stacked = windows->one;
    stacked.dims[0] = count;
    if (!windows->stacks || fv_probe_try(&windows->probe, &stacked) || !has_batch_of(graph, count)) return false;
    for (size_t i = 0; i < windows->output_count; i++) {
        const fv_tensor *output = graph->outputs.items[i].tensor;
        if (fv_tensor_bytes(output) != (size_t)count * fv_window_bytes(&windows->blenders[i])) return false;
        for (int64_t item = 0; item < count; item++)
            if (!reads_only_its_own(output, item)) return false;
    }
    return true;
}

/* ---- Strips ---- */

uint64_t fv_bands_bytes(const fv_windows *windows) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < windows->output_count; i++) bytes += fv_blender_bytes(&windows->blenders[i], &windows->grid);
    return bytes;
}

void fv_choose_strips(fv_windows *windows, uint64_t bytes) {
    fv_slide *const first = windows->grid.axes + 1, *const end = windows->grid.axes + windows->grid.rank;
    for (fv_slide *slide = first; slide < end; slide++) slide->group = slide->count;
    while (first < end && fv_bands_bytes(windows) > bytes) {
        fv_slide *widest = first;
        for (fv_slide *slide = first; slide < end; slide++)
            if (slide->group > widest->group) widest = slide;
        if (widest->group == 1) return;
        widest->group = fv_ceil_div(widest->count, fv_ceil_div(widest->count, widest->group - 1));
    }
}

/* Where an output is smaller than the window, it takes several for a cell to be sure of an element. */
static int64_t least_group(const fv_windows *windows, int64_t axis) {
    const fv_slide *slide = &windows->grid.axes[axis];
    int64_t least = 1;
    for (size_t i = 0; i < windows->output_count; i++) {
        const int64_t factor = slide->window / windows->blenders[i].size.dims[axis];
        if (factor > 1) least = fv_max(least, 1 + fv_ceil_div(factor, slide->step));
    }
    return least;
}

void fv_choose_cells(fv_windows *windows, const fv_shape *tile) {
    for (int64_t axis = 0; axis < windows->grid.rank; axis++) {
        fv_slide *slide = &windows->grid.axes[axis];
        const int64_t place = tile->rank > 1 ? windows->probe.axes.begin + axis - (windows->one.rank - tile->rank) : 0;
        const int64_t steps = place < 0 ? slide->count : tile->dims[place] / slide->step;
        slide->group = fv_min(fv_max(steps, least_group(windows, axis)), slide->count);
    }
}
