#include "runtime/slider.h"

#include "runtime/team.h"

/* A batch has about so many places, which keep a device busy; more would only spill its caches. */
enum { BATCH_PLACES = 1 << 18, MOST_STACKED = 32 };
/* Where the model is itself tiled, the bands get this part of the budget that the narrowest would leave. */
enum { BANDS_SHARE = 4 };
/* A team's members wait for one another after each batch, so it is long, up to these bytes. */
enum { TEAM_BATCH = 256, TEAM_BATCH_BYTES = 512 << 20 };

static size_t input_count(const fv_slider *slider) { return slider->windows.probe.graph->inputs.count; }
static bool slides(const fv_slider *slider, size_t input) { return fv_probe_follows(&slider->windows.probe, input); }

/* ---- Memory ---- */

/* Preparing only counts the bytes, and gives an address that says "in memory". */
static fv_status take_memory(fv_plan *plan, uint64_t bytes, void **data) {
    if (!plan->dry) return fv_hold(plan, &(fv_binding){FV_U8, {1, {(int64_t)bytes}}}, data);
    plan->staged += fv_align(bytes, FV_ALIGNMENT);
    *data = plan;
    return FV_OK;
}

static bool is_short(const fv_grid *grid) {
    for (int64_t axis = 0; axis < grid->rank; axis++)
        if (grid->axes[axis].extent < grid->axes[axis].window) return true;
    return false;
}

static fv_status take_batch(fv_plan *plan, fv_slider *slider) {
    const fv_windows *windows = &slider->windows;
    fv_shape shape = windows->one;
    int64_t largest = 0;
    shape.dims[0] *= slider->batch;
    for (size_t i = 0; i < input_count(slider); i++) {
        fv_binding *input = &slider->inputs[i];
        *input = slider->sources[i];
        if (!slides(slider, i)) continue;
        *input = (fv_binding){input->dtype, fv_probe_shape(&windows->probe, i, &shape)};
        largest = fv_max(largest, (int64_t)fv_binding_bytes(input) / slider->batch);
        FV_TRY(take_memory(plan, fv_binding_bytes(input), &input->data));
        if (!plan->dry) memset(input->data, 0, fv_binding_bytes(input)); /* for slots that no window fills */
    }
    for (size_t i = 0; i < windows->output_count; i++) {
        slider->outputs[i] = (fv_outlet){.capacity = SIZE_MAX};
        const uint64_t bytes = (uint64_t)slider->batch * fv_window_bytes(&windows->blenders[i]);
        FV_TRY(take_memory(plan, bytes, &slider->outputs[i].bound.data));
    }
    return is_short(&windows->grid) ? take_memory(plan, (uint64_t)largest, &slider->scratch) : FV_OK;
}

static fv_status take_bands(fv_plan *plan, fv_windows *windows) {
    for (fv_blender *blender = windows->blenders; blender < windows->blenders + windows->output_count; blender++) {
        void *memory = NULL;
        FV_TRY(take_memory(plan, fv_blender_bytes(blender, &windows->grid), &memory));
        if (!plan->dry) fv_blender_start(blender, &windows->grid, plan->engine.options.blend, memory);
    }
    return FV_OK;
}

/* ---- One batch ---- */

static bool report_progress(void *user, double done) {
    const fv_slider *slider = user;
    return slider->progress(slider->progress_user, slider->done + done * slider->share);
}

static bool is_shared(const fv_plan *plan) { return plan->team && !plan->cell.rank; }

static void assign_window(void *user, fv_teammate *mate, int64_t slot) {
    const fv_slider *slider = user;
    const fv_windows *windows = &slider->windows;
    for (size_t i = 0; i < input_count(slider); i++) {
        fv_binding *input = &mate->plan->inputs[i];
        fv_relay_input(mate, i, &slider->inputs[i]);
        if (!slides(slider, i)) continue;
        input->shape = fv_probe_shape(&windows->probe, i, &windows->one);
        input->data = (char *)input->data + (mate->team->leader->dry ? 0 : (size_t)slot * fv_binding_bytes(input));
    }
    for (size_t i = 0; i < windows->output_count; i++) {
        const size_t offset = mate->team->leader->dry ? 0 : (size_t)slot * fv_window_bytes(&windows->blenders[i]);
        mate->plan->outputs[i] =
            (fv_outlet){{.data = (char *)slider->outputs[i].bound.data + offset}, .capacity = SIZE_MAX};
    }
}

/* Of which `count` slots are filled. Gives back the whole tensors that the graph took, for the next batch, and leaves
 * their bytes in `*staged`. */
static fv_status run_batch(fv_plan *plan, fv_slider *slider, int64_t count, uint64_t *staged) {
    fv_options *options = &plan->engine.options;
    fv_outlet *outputs = plan->outputs;
    const fv_blocks results = plan->results;
    const uint64_t staged_before = plan->staged;
    slider->progress = options->progress;
    slider->progress_user = options->progress_user;
    options->progress = slider->progress ? report_progress : NULL;
    options->progress_user = slider;
    memcpy(plan->root.inputs, slider->inputs, input_count(slider) * sizeof *slider->inputs);
    plan->outputs = slider->outputs;
    plan->trail.count = 0;
    plan->engine.done = 0;

    fv_status status = is_shared(plan) ? fv_team_share(plan->team, &(fv_parts){count, assign_window, slider})
                                       : slider->run_graph(plan);
    if (!status) status = fv_engine_wait(&plan->engine);
    if (!status && !plan->dry) status = fv_engine_progress(&plan->engine, 1);

    *staged = plan->staged - staged_before;
    plan->staged = staged_before;
    plan->results.used = results.used;
    plan->results.bytes = results.bytes;
    plan->outputs = outputs;
    options->progress = slider->progress;
    options->progress_user = slider->progress_user;
    return status;
}

static fv_status read_window(const fv_slider *slider, size_t input, const fv_cursor *cursor, int64_t slot) {
    const fv_windows *windows = &slider->windows;
    const fv_binding *source = &slider->sources[input];
    const size_t bytes = fv_binding_bytes(&slider->inputs[input]) / (size_t)slider->batch;
    char *target = (char *)slider->inputs[input].data + (size_t)slot * bytes;
    const fv_region window = fv_cursor_window(&windows->grid, cursor, &windows->size);
    const fv_region box = fv_cursor_box(&windows->grid, cursor, &source->shape, windows->probe.axes.begin, &window);
    if (!is_short(&windows->grid)) return fv_binding_read(source, &box, target);

    fv_region filled = box;
    fv_region_clip(&filled, &source->shape);
    FV_TRY(fv_binding_read(source, &filled, slider->scratch));
    const fv_shape shape = fv_region_shape(&box);
    filled = fv_region_within(&filled, &box);
    memset(target, 0, bytes);
    fv_region_write(target, &shape, fv_dtype_size(source->dtype), &filled, slider->scratch);
    return FV_OK;
}

/* Fills the slots of a batch, short of the cell `end`, and counts them. The others keep what they had. */
static fv_status read_batch(const fv_slider *slider, fv_cursor cursor, int64_t end, int64_t *count) {
    for (*count = 0; *count < slider->batch && cursor.cell < end; ++*count) {
        for (size_t i = 0; i < input_count(slider); i++)
            if (slides(slider, i)) FV_TRY(read_window(slider, i, &cursor, *count));
        fv_cursor_advance(&slider->windows.grid, &cursor);
    }
    return FV_OK;
}

static void enter_cell(const fv_windows *windows, const fv_cursor *cursor) {
    for (size_t i = 0; i < windows->output_count; i++) fv_blender_enter(&windows->blenders[i], &windows->grid, cursor);
}

static fv_status blend_slot(const fv_slider *slider, int64_t slot, fv_cursor *cursor) {
    const fv_windows *windows = &slider->windows;
    for (size_t i = 0; i < windows->output_count; i++) {
        fv_blender *blender = &windows->blenders[i];
        const fv_region window = fv_cursor_window(&windows->grid, cursor, &blender->size);
        const char *values = (char *)slider->outputs[i].bound.data + (size_t)slot * fv_window_bytes(blender);
        FV_TRY(fv_blender_add(blender, &window, values));
    }
    if (fv_cursor_advance(&windows->grid, cursor)) return FV_OK;
    for (size_t i = 0; i < windows->output_count; i++) FV_TRY(fv_blender_finish(&windows->blenders[i]));
    enter_cell(windows, cursor);
    return FV_OK;
}

static fv_status run_cells(fv_plan *plan, fv_slider *slider, fv_span cells) {
    const double runs = (double)fv_grid_runs(&slider->windows.grid);
    fv_cursor cursor = fv_cursor_at(&slider->windows.grid, cells.begin);
    uint64_t staged = 0;
    enter_cell(&slider->windows, &cursor);
    for (int64_t done = 0, count = 0; cursor.cell < cells.end; done += count) {
        FV_TRY(read_batch(slider, cursor, cells.end, &count));
        slider->done = (double)done / runs;
        slider->share = (double)(done + count) / runs - slider->done;
        FV_TRY(run_batch(plan, slider, count, &staged));
        for (int64_t slot = 0; slot < count; slot++) FV_TRY(blend_slot(slider, slot, &cursor));
    }
    plan->staged += staged;
    return FV_OK;
}

/* ---- Dividing the budget ---- */

static fv_status prepare_batch(fv_plan *plan, fv_slider *slider) {
    uint64_t staged = 0;
    FV_TRY(take_batch(plan, slider));
    FV_TRY(take_bands(plan, &slider->windows));
    return run_batch(plan, slider, slider->batch, &staged);
}

/* What a trial showed. */
typedef struct fit {
    uint64_t spare; /* bytes of the budget that it leaves; if it is tiled, that it leaves to the model */
    uint64_t taken; /* by the batch and the untiled model */
    bool whole;
} fit;

static fv_status try_batch(fv_plan *plan, fv_slider *slider, int64_t batch, uint64_t bands, fit *found) {
    const uint64_t staged = plan->staged;
    const bool dry = plan->dry;
    plan->dry = true;
    slider->batch = batch;
    if (!plan->cell.rank) fv_choose_strips(&slider->windows, bands);
    const fv_status status = prepare_batch(plan, slider);
    *found = (fit){0};
    if (!status) {
        const fv_variant *variant = plan->trail.items[0];
        const uint64_t model = variant->program ? fv_variant_tally(variant).host_bytes + variant->staged : 0;
        const uint64_t used = plan->staged + model, limit = plan->engine.host_limit;
        *found =
            (fit){used < limit ? limit - used : 0, used - staged - fv_bands_bytes(&slider->windows), variant->program};
    }
    plan->staged = staged;
    plan->dry = dry;
    return status;
}

/* Running a window twice costs more than a batch gains, so wide strips come first; and an untiled model before both. */
static fv_status divide_budget(fv_plan *plan, fv_slider *slider) {
    fv_windows *windows = &slider->windows;
    if (plan->cell.rank) fv_choose_cells(windows, &plan->cell);
    const int64_t count = plan->cell.rank ? fv_ceil_div(fv_grid_runs(&windows->grid), fv_grid_cells(&windows->grid))
                                          : fv_grid_windows(&windows->grid);
    fit found;
    const fv_status status = try_batch(plan, slider, 1, 0, &found);
    if (status == FV_ERROR_MEMORY) fv_set_error("%s; it includes the data and the sums of one window", fv_last_error());
    FV_TRY(status);
    const uint64_t bands = fv_bands_bytes(windows) + found.spare / (found.whole ? 1 : BANDS_SHARE);
    if (!plan->cell.rank) fv_choose_strips(windows, bands);
    int64_t most = found.whole ? 1 + (int64_t)((bands - fv_bands_bytes(windows)) / found.taken) : 1;
    for (most = fv_min(most, fv_min(BATCH_PLACES / fv_shape_count(&windows->size), MOST_STACKED)); most > 1;
         most /= 2) {
        const int64_t batch = fv_ceil_div(count, fv_ceil_div(count, most));
        if (batch == 1 || !fv_windows_can_stack(windows, batch)) break;
        if (!try_batch(plan, slider, batch, bands, &found) && found.whole) return FV_OK;
    }
    return try_batch(plan, slider, 1, bands, &found) ? try_batch(plan, slider, 1, 0, &found) : FV_OK;
}

/* A quarter of the budget is for the bands, a quarter for the batch, and the rest for the members. */
static void divide_for_team(const fv_plan *plan, fv_slider *slider) {
    fv_windows *windows = &slider->windows;
    const uint64_t limit = plan->engine.host_limit, quarter = limit > plan->staged ? (limit - plan->staged) / 4 : 0;
    uint64_t each = 1;
    for (size_t i = 0; i < input_count(slider); i++) {
        const fv_binding one = {slider->sources[i].dtype, fv_probe_shape(&windows->probe, i, &windows->one)};
        each += slides(slider, i) ? fv_binding_bytes(&one) : 0;
    }
    for (size_t i = 0; i < windows->output_count; i++) each += fv_window_bytes(&windows->blenders[i]);
    fv_choose_strips(windows, quarter);
    const int64_t most = fv_min((int64_t)(fv_within_limit(quarter, TEAM_BATCH_BYTES) / each), TEAM_BATCH);
    slider->batch = fv_min(fv_max(most, (int64_t)plan->team->count), fv_grid_runs(&windows->grid));
}

/* ---- The whole plan ---- */

static fv_status set_up(fv_plan *plan, fv_slider *slider) {
    const fv_graph *model = plan->root.graph;
    fv_graph *graph = NULL;
    FV_TRY(fv_new(slider->sources, model->inputs.count));
    FV_TRY(fv_new(slider->inputs, model->inputs.count));
    FV_TRY(fv_new(slider->outputs, model->outputs.count));
    FV_TRY(fv_graph_clone_unlisted(model, &graph));
    const fv_status status = fv_declare_inputs(graph, plan->root.inputs);
    if (status) fv_graph_destroy(graph);
    FV_TRY(status);
    FV_TRY(fv_windows_init(&slider->windows, graph, model, &plan->engine.options));
    for (size_t i = 0; i < model->inputs.count; i++)
        FV_REQUIRE(!slides(slider, i) || !fv_input_is_static(model->inputs.items[i]),
                   "a window cannot slide over input '%s', whose values decide shapes",
                   fv_tensor_name(model->inputs.items[i]));
    return slider->selected == FV_NOT_AN_OUTPUT
               ? FV_OK
               : fv_windows_select(&slider->windows, (size_t)slider->selected, &plan->selection);
}

static fv_status bind_selection(fv_plan *plan, const fv_slider *slider) {
    fv_blender *blender = &slider->windows.blenders[slider->selected];
    fv_binding part = {blender->output.dtype, fv_region_shape(&blender->selection)};
    FV_TRY(fv_bind_result(plan, slider->selected, &part));
    part.shape = blender->output.shape;
    blender->output = part;
    return plan->dry ? FV_OK : fv_keep_apart(plan, &plan->root, 0, slider->selected);
}

/* Each item of a batch has as many, one after another. */
static fv_span cells_to_run(const fv_plan *plan, const fv_slider *slider) {
    const fv_grid *grid = &slider->windows.grid;
    if (plan->only_cells.end) return plan->only_cells;
    if (slider->selected == FV_NOT_AN_OUTPUT || grid->items == 1) return (fv_span){0, fv_grid_cells(grid)};
    const int64_t each = fv_grid_cells(grid) / grid->items;
    return (fv_span){plan->selection.spans[0].begin * each, plan->selection.spans[0].end * each};
}

static fv_status bind_outputs(fv_plan *plan, const fv_windows *windows) {
    for (size_t i = 0; i < windows->output_count; i++)
        FV_TRY(fv_bind_result(plan, (int)i, &windows->blenders[i].output));
    for (size_t i = 0; i < windows->output_count && !plan->dry; i++)
        FV_TRY(fv_keep_apart(plan, &plan->root, 0, (int)i));
    return FV_OK;
}

static fv_status slide(fv_plan *plan, fv_slider *slider) {
    if (!slider->is_planned) FV_TRY(set_up(plan, slider));
    FV_TRY(slider->selected == FV_NOT_AN_OUTPUT ? bind_outputs(plan, &slider->windows) : bind_selection(plan, slider));
    memcpy(slider->sources, plan->root.inputs, input_count(slider) * sizeof *slider->sources);
    slider->is_planned &= slider->staged == plan->staged;
    if (!slider->is_planned && is_shared(plan))
        divide_for_team(plan, slider);
    else if (!slider->is_planned)
        FV_TRY(divide_budget(plan, slider));
    slider->is_planned = true;
    slider->staged = plan->staged;
    if (plan->dry) return prepare_batch(plan, slider);
    FV_TRY(take_batch(plan, slider));
    FV_TRY(take_bands(plan, &slider->windows));
    return run_cells(plan, slider, cells_to_run(plan, slider));
}

fv_status fv_slider_run(fv_plan *plan, uint64_t key, fv_graph_runner *run_graph) {
    if (!plan->slider || plan->slider->key != key) {
        fv_slider_destroy(plan->slider);
        FV_TRY(fv_new(plan->slider, 1));
        *plan->slider = (fv_slider){.key = key, .run_graph = run_graph, .selected = plan->selected};
    }
    plan->selected = FV_NOT_AN_OUTPUT; /* the graph makes whole windows */
    const fv_status status = slide(plan, plan->slider);
    plan->selected = plan->slider->selected;
    if (!plan->slider->is_planned) {
        fv_slider_destroy(plan->slider);
        plan->slider = NULL;
    }
    return status;
}

void fv_slider_destroy(fv_slider *slider) {
    if (!slider) return;
    fv_windows_free(&slider->windows);
    free(slider->sources);
    free(slider->inputs);
    free(slider->outputs);
    free(slider);
}

void fv_slider_report(const fv_slider *slider, fv_report *report) {
    const fv_grid *grid = &slider->windows.grid;
    const int64_t batches = fv_ceil_div(fv_grid_runs(grid), slider->batch);
    report->windows = fv_grid_windows(grid);
    report->fitted = slider->windows.one;
    report->recompute *= (double)batches * (double)slider->batch / (double)report->windows;
    if (__builtin_mul_overflow(report->tiles, batches, &report->tiles)) report->tiles = INT64_MAX;
}

fv_stage_info fv_slider_stage(const fv_slider *slider) {
    const fv_windows *windows = &slider->windows;
    const fv_blender *first = windows->blenders;
    const fv_cursor cursor = fv_cursor_at(&windows->grid, 0);
    const fv_region own = fv_cursor_cell(&windows->grid, &cursor, &first->size);
    const fv_region box = fv_cursor_box(&windows->grid, &cursor, &first->output.shape, first->first, &own);
    return (fv_stage_info){.name = fv_node_name(fv_graph_output(windows->probe.graph, 0)->node),
                           .shape = first->output.shape,
                           .tile = fv_region_shape(&box),
                           .tiles = fv_grid_cells(&windows->grid),
                           .strips = fv_grid_cells(&windows->grid),
                           .axis = FV_NO_AXIS,
                           .storage = FV_STORED_IN_OUTPUT};
}
