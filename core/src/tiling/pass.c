/* Finds the kinds of tile in a stage, and compiles and measures them. */
#include "tiling/pass.h"

#include "graph/effort.h"
#include "tiling/estimate.h"
#include "tiling/merge.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_KINDS = 1 << 16, MOST_WALKS = 1 << 20, MOST_IN_A_ROW = 1 << 20 };
enum { NODES_A_PROGRAM = 128 }; /* what compiling one costs, whatever its size */

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

static void destroy_kind(fv_tile_kind *kind) {
    fv_program_destroy(kind->program);
    free(kind->feeds.items);
    free(kind);
}

void fv_pass_clear(fv_pass *pass) {
    fv_tile_kind *kind = pass->kinds;
    HASH_CLEAR(hh, pass->kinds);
    for (fv_tile_kind *next = NULL; kind; kind = next) {
        next = kind->hh.next;
        destroy_kind(kind);
    }
    *pass = (fv_pass){.tiler = pass->tiler, .stage = pass->stage};
}

uint64_t fv_pass_host_bytes(const fv_pass *pass) {
    return pass->buffer_bytes * (1 + fv_overlaps_transfers(pass->tiler->engine)) + pass->total_bytes +
           pass->arena_bytes;
}

static fv_status build_graph(fv_pass *pass, const fv_tile_builder *builder, const fv_region *tile, fv_tile_kind *kind) {
    const fv_share *root = fv_stage_root(pass->stage);
    uint64_t totals = 0;
    FV_TRY(fv_build_tile(builder, pass->stage, tile));
    VECTOR_EACH (feed, &kind->feeds) kind->buffer_bytes += fv_align(feed->bytes, FV_ALIGNMENT);
    VECTOR_EACH (result, &root->node->outputs) {
        if (!fv_is_tile_result(root, *result)) continue;
        fv_tensor *part = builder->parts[(*result)->id];
        FV_TRY(fv_graph_add_output(builder->graph, "", part));
        kind->buffer_bytes += fv_align(fv_tensor_bytes(part), FV_ALIGNMENT);
        totals += root->merge ? (uint64_t)fv_shape_count(&part->shape) * sizeof(fv_total) : 0;
    }
    pass->total_bytes = larger(pass->total_bytes, fv_align(totals, FV_ALIGNMENT));
    return FV_OK;
}

static void measure(fv_pass *pass, const fv_tile_kind *kind) {
    const fv_engine *engine = pass->tiler->engine;
    pass->buffer_bytes = larger(pass->buffer_bytes, kind->buffer_bytes);
    pass->arena_bytes = larger(pass->arena_bytes, fv_program_bytes(kind->program, &engine->host));
    pass->device_bytes = larger(pass->device_bytes, fv_program_device_bytes(kind->program));
    pass->device_pressure = fmax(pass->device_pressure, fv_program_device_pressure(kind->program));
}

static fv_status compile_kind(fv_pass *pass, const fv_region *tile, fv_tile_kind *kind) {
    fv_tile_builder builder;
    fv_status status = fv_tile_builder_init(&builder, pass->tiler, &kind->feeds);
    if (!status) status = build_graph(pass, &builder, tile, kind);
    fv_tile_builder_free(&builder);
    if (status) fv_graph_destroy(builder.graph);
    FV_TRY(status);
    FV_TRY(fv_program_create(pass->tiler->engine, builder.graph, NULL, &kind->program));
    measure(pass, kind);
    HASH_ADD(hh, pass->kinds, key, sizeof kind->key, kind);
    return kind->hh.tbl ? FV_OK : fv_out_of_memory();
}

static uint64_t walk_for_key(const fv_pass *pass, const fv_region *tile) {
    fv_walk_tile(pass->tiler, pass->stage, tile);
    return fv_tile_key(pass->tiler, pass->stage, tile);
}

fv_status fv_pass_find_kind(fv_pass *pass, const fv_region *tile, const fv_tile_kind **kind) {
    const uint64_t key = walk_for_key(pass, tile);
    fv_tile_kind *found = NULL;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that clearing a pass empties the table */
    HASH_FIND(hh, pass->kinds, &key, sizeof key, found);
    *kind = found;
    if (found) return FV_OK;
    if (HASH_COUNT(pass->kinds) == MOST_KINDS)
        return fv_fail(FV_ERROR_UNSUPPORTED, "tiles of %s come in over %d shapes: use larger ones",
                       fv_shape_text(&pass->stage->tile).text, MOST_KINDS);
    FV_TRY(fv_effort_spend(FV_STEPS, FV_STEPS_A_NODE * (NODES_A_PROGRAM + (double)pass->stage->shares.count)));
    FV_TRY(fv_new(found, 1));
    found->key = key;
    const fv_status status = compile_kind(pass, tile, found);
    if (status) destroy_kind(found);
    *kind = status ? NULL : found;
    return status;
}

fv_status fv_pass_compile_middle(fv_pass *pass) {
    int64_t index[FV_MAX_RANK];
    fv_pass_clear(pass);
    fv_middle_tile(pass->stage, index);
    const fv_region tile = fv_tile_box(pass->stage, index);
    return fv_pass_find_kind(pass, &tile, &pass->middle);
}

/* ---- All kinds ----
 * A few tiles are simply all walked. Of many, one row along each axis is, and the kinds are the combinations of the
 * kinds met in the rows, so the work does not grow with the area. */

typedef struct sample {
    uint64_t key;
    int64_t index, count; /* one tile on the axis, standing for this many */
} sample;

typedef VECTOR(sample) samples;

static fv_status sample_axis(const fv_pass *pass, int64_t axis, bool all, samples *found) {
    int64_t index[FV_MAX_RANK];
    FV_REQUIRE(fv_tiles_on(pass->stage, axis) <= MOST_IN_A_ROW, "tiles of %s lie over %d in a row: use larger ones",
               fv_shape_text(&pass->stage->tile).text, MOST_IN_A_ROW);
    fv_middle_tile(pass->stage, index);
    for (index[axis] = 0; index[axis] < fv_tiles_on(pass->stage, axis); index[axis]++) {
        const fv_region tile = fv_tile_box(pass->stage, index);
        const uint64_t key = all ? 0 : walk_for_key(pass, &tile);
        size_t i = all ? 0 : found->count;
        while (i && found->items[i - 1].key != key) i--;
        if (!all) FV_TRY(fv_effort_spend(FV_STEPS, (double)(found->count - i) / 4));
        if (i) found->items[i - 1].count++;
        if (!i) FV_TRY(vector_push(found, (sample){key, index[axis], 1}));
    }
    return FV_OK;
}

static fv_status compile_samples(fv_pass *pass, const samples found[], int64_t axis, int64_t index[], double count) {
    if (axis < pass->stage->domain.rank) {
        VECTOR_EACH (one, &found[axis]) {
            index[axis] = one->index;
            FV_TRY(compile_samples(pass, found, axis + 1, index, count * (double)one->count));
        }
        return FV_OK;
    }
    const fv_region tile = fv_tile_box(pass->stage, index);
    const fv_tile_kind *kind = NULL;
    FV_TRY(fv_pass_find_kind(pass, &tile, &kind));
    pass->arithmetic += count * fv_tile_arithmetic(pass->stage);
    return FV_OK;
}

fv_status fv_pass_compile_all(fv_pass *pass) {
    const fv_stage *stage = pass->stage;
    const bool all = fv_tile_count(stage) <= MOST_WALKS / (int64_t)stage->shares.count;
    samples found[FV_MAX_RANK] = {0};
    int64_t index[FV_MAX_RANK] = {0};
    fv_status status = FV_OK;
    pass->arithmetic = 0;
    for (int64_t axis = 0; !status && axis < stage->domain.rank; axis++)
        status = sample_axis(pass, axis, all, &found[axis]);
    if (!status) status = compile_samples(pass, found, 0, index, 1);
    for (int64_t axis = 0; axis < stage->domain.rank; axis++) free(found[axis].items);
    return status;
}
