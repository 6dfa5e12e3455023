#include "runtime/cells.h"

#include <inttypes.h>

static size_t input_count(const fv_plan *plan) { return plan->root.graph->inputs.count; }
static size_t part_count(const fv_plan *plan) { return input_count(plan) + plan->root.graph->outputs.count; }

static fv_status check_cell(const fv_plan *plan, int64_t stage, int64_t cell) {
    FV_REQUIRE(plan->slider && plan->cell.rank, "the plan has not been prepared for single tiles");
    FV_REQUIRE(stage == 0, "the plan has no stage %" PRId64, stage);
    FV_REQUIRE(cell >= 0 && cell < fv_grid_cells(&plan->slider->windows.grid), "stage 0 has no tile %" PRId64, cell);
    return FV_OK;
}

/* The inputs, then the outputs. */
static fv_part part_of(const fv_plan *plan, int64_t cell, size_t index) {
    const fv_windows *windows = &plan->slider->windows;
    const fv_grid *grid = &windows->grid;
    const fv_cursor cursor = fv_cursor_at(grid, cell);
    fv_part part = {.tensor = (int64_t)index, .written = index >= input_count(plan)};
    if (part.written) {
        const fv_blender *blender = &windows->blenders[index - input_count(plan)];
        const fv_region own = fv_cursor_cell(grid, &cursor, &blender->size);
        part.name = plan->root.graph->outputs.items[index - input_count(plan)].name;
        part.dtype = blender->output.dtype;
        part.box = fv_cursor_box(grid, &cursor, &blender->output.shape, blender->first, &own);
        return part;
    }
    const fv_binding *source = &plan->slider->sources[index];
    const fv_region reach = fv_cursor_reach(grid, &cursor);
    part.name = fv_tensor_name(plan->root.graph->inputs.items[index]);
    part.dtype = source->dtype;
    part.box = fv_probe_follows(&windows->probe, index)
                   ? fv_cursor_box(grid, &cursor, &source->shape, windows->probe.axes.begin, &reach)
                   : fv_region_whole(&source->shape);
    return part;
}

fv_status fv_cell_parts(const fv_plan *plan, int64_t stage, int64_t cell, int capacity, fv_part parts[], int *count) {
    FV_TRY(check_cell(plan, stage, cell));
    *count = (int)part_count(plan);
    for (int i = 0; i < *count && i < capacity; i++) parts[i] = part_of(plan, cell, (size_t)i);
    return FV_OK;
}

/* The caller's array for a part, bound as a stream of the whole tensor. */
typedef struct held_part {
    fv_part part;
    void *data;
    fv_binding replaced;
} held_part;

static fv_status transfer(void *user, const fv_region *box, void *dense) {
    const held_part *held = user;
    const fv_binding array = {held->part.dtype, fv_region_shape(&held->part.box), held->data};
    const fv_region within = fv_region_within(box, &held->part.box);
    return (held->part.written ? fv_binding_write : fv_binding_read)(&array, &within, dense);
}

static fv_binding *binding_of(const fv_plan *plan, size_t index) {
    return index < input_count(plan) ? &plan->inputs[index] : &plan->outputs[index - input_count(plan)].bound;
}

fv_status fv_run_cell(fv_plan *plan, int64_t stage, int64_t cell, void *const data[]) {
    held_part *held = NULL;
    FV_TRY(check_cell(plan, stage, cell));
    FV_TRY(fv_new(held, part_count(plan)));
    for (size_t i = 0; i < part_count(plan); i++) {
        fv_binding *binding = binding_of(plan, i);
        held[i] = (held_part){part_of(plan, cell, i), data[i], *binding};
        const fv_binding *like = i < input_count(plan) ? &plan->slider->sources[i] : &held[i].replaced;
        *binding = (fv_binding){like->dtype, like->shape, .stream = transfer, .user = &held[i]};
    }
    plan->only_cells = (fv_span){cell, cell + 1};
    const fv_status status = fv_plan_run(plan);
    plan->only_cells = (fv_span){0};
    for (size_t i = 0; i < part_count(plan); i++) *binding_of(plan, i) = held[i].replaced;
    free(held);
    return status;
}
