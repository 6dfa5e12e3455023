/* Single tiles of a prepared plan, on memory that the caller keeps. */
#include "runtime/internal.h"
#include "tiling/merge.h"

#include <fovea/tiles.h>
#include <inttypes.h>

#define UNBOUNDED_BYTES ((uint64_t)1 << 60)

static fv_status find_schedule(const fv_plan *plan, fv_schedule **schedule) {
    FV_REQUIRE(plan->trail.count, "the plan has not been prepared");
    const fv_variant *variant = plan->trail.items[0];
    if (variant->rest.graph)
        return fv_fail(FV_ERROR_UNSUPPORTED, "tiles cannot run on their own where shapes depend on values");
    FV_REQUIRE(variant->schedule, "the plan is not tiled");
    *schedule = variant->schedule;
    return FV_OK;
}

fv_status fv_plan_prepare_tiles(fv_plan *plan) {
    fv_schedule *schedule = NULL;
    FV_REQUIRE(!plan->runs, "the plan has been prepared or run already");
    plan->engine.host_limit = UNBOUNDED_BYTES;
    VECTOR_EACH (device, &plan->engine.devices) (*device)->limits.flops = 0;
    FV_TRY(fv_plan_prepare(plan));
    return find_schedule(plan, &schedule);
}

static fv_status find_tile(const fv_plan *plan, int64_t stage, int64_t tile, fv_pass **pass, fv_region *box) {
    fv_schedule *schedule = NULL;
    FV_TRY(find_schedule(plan, &schedule));
    FV_REQUIRE((size_t)stage < schedule->passes.count, "the plan has no stage %" PRId64, stage);
    *pass = &schedule->passes.items[stage];
    const fv_stage *grid = (*pass)->stage;
    FV_REQUIRE(tile >= 0 && tile < fv_tile_count(grid), "stage %" PRId64 " has no tile %" PRId64, stage, tile);
    int64_t index[FV_MAX_RANK] = {0};
    for (int64_t axis = grid->domain.rank; axis-- > 0; tile /= fv_tiles_on(grid, axis))
        index[axis] = tile % fv_tiles_on(grid, axis);
    *box = fv_tile_box(grid, index);
    return FV_OK;
}

static fv_part read_part(const fv_tiler *tiler, const fv_tensor *source) {
    const char *name = fv_node_is(source->node, "Input") ? fv_tensor_name(source) : NULL;
    return (fv_part){.tensor = source->id, .name = name, .dtype = source->dtype, .box = tiler->wanted[source->id]};
}

static fv_part written_part(const fv_stage *stage, const fv_tensor *result, const fv_region *tile) {
    fv_part part = {.tensor = result->id,
                    .dtype = result->dtype,
                    .box = fv_result_box(stage, result, tile),
                    .written = true,
                    .merge = fv_stage_root(stage)->merge,
                    .weight = fv_merged_fraction(stage, tile)};
    VECTOR_EACH (output, &result->node->graph->outputs)
        if (output->tensor == result) part.name = output->name;
    return part;
}

fv_status fv_plan_tile_parts(fv_plan *plan, int64_t stage, int64_t tile, int capacity, fv_part parts[], int *count) {
    fv_pass *pass = NULL;
    fv_region box;
    *count = 0;
    FV_TRY(find_tile(plan, stage, tile, &pass, &box));
    const fv_share *root = fv_stage_root(pass->stage);
    fv_walk_tile(pass->tiler, pass->stage, &box);
    VECTOR_EACH (source, &pass->stage->sources)
        if (!fv_region_empty(&pass->tiler->wanted[(*source)->id]) && (*count)++ < capacity)
            parts[*count - 1] = read_part(pass->tiler, *source);
    VECTOR_EACH (result, &root->node->outputs)
        if (fv_is_tile_result(root, *result) && (*count)++ < capacity)
            parts[*count - 1] = written_part(pass->stage, *result, &box);
    return FV_OK;
}

/* The program works on the caller's arrays. Only feeds that belong to a node take room, before the program's arena. */
fv_status fv_plan_run_tile(fv_plan *plan, int64_t stage, int64_t tile, void *const data[]) {
    fv_engine *engine = &plan->engine;
    const fv_tile_kind *kind = NULL;
    fv_pass *pass = NULL;
    fv_region box;
    FV_TRY(find_tile(plan, stage, tile, &pass, &box));
    FV_TRY(fv_pass_find_kind(pass, &box, &kind));
    FV_TRY(fv_arena_reserve(engine, &engine->host, pass->buffer_bytes + pass->arena_bytes));
    fv_memory *endpoint = kind->program->endpoints;
    char *room = fv_arena_memory(&engine->host, 0, 0).buffer;
    VECTOR_EACH (feed, &kind->feeds) {
        endpoint++->buffer = feed->share ? room : *data++;
        if (!feed->share) continue;
        fv_fill_feed(feed, room);
        room += fv_align(feed->bytes, FV_ALIGNMENT);
    }
    for (size_t i = 0; i < kind->program->graphs.items[0]->outputs.count; i++) endpoint++->buffer = *data++;
    const fv_status status = fv_program_run(kind->program, pass->buffer_bytes);
    const fv_status waited = fv_engine_wait(engine);
    return status ? status : waited;
}

static void point_at_tile(fv_partial *part, const fv_array *partials, int64_t tile) {
    const int64_t outputs = partials->shape.dims[1], bytes = part->count * (int64_t)fv_dtype_size(part->dtype);
    for (int64_t i = 0; i < outputs; i++) part->values[i] = (char *)partials->data + (tile * outputs + i) * bytes;
}

fv_status fv_merge_tiles(fv_merge merge, const fv_array *partials, const double weights[]) {
    const fv_shape *shape = &partials->shape;
    const int outputs = 1 + (merge == FV_MERGE_MOMENTS);
    fv_total *totals = NULL;
    size_t bytes = 0;
    FV_REQUIRE(merge >= FV_MERGE_SUM && merge <= FV_MERGE_MOMENTS, "%d is not a way to merge", (int)merge);
    FV_TRY(fv_shape_bytes(shape, partials->dtype, &bytes));
    FV_REQUIRE(shape->rank == 3 && shape->dims[0] > 0 && shape->dims[1] == outputs,
               "partial results have shape [tiles, %d, elements], not %s", outputs, fv_shape_text(shape).text);
    FV_TRY(fv_new(totals, outputs * shape->dims[2]));
    fv_partial part = {.merge = merge, .dtype = partials->dtype, .count = shape->dims[2]};
    for (int64_t tile = 0; tile < shape->dims[0]; tile++) {
        part.weight = weights[tile];
        point_at_tile(&part, partials, tile);
        fv_merge_partial(&part, totals);
        part.before += part.weight;
    }
    point_at_tile(&part, partials, 0);
    fv_merge_finish(&part, totals);
    free(totals);
    return FV_OK;
}
