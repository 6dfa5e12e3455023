/* How a tile lies over a product, and whether it can. */
#include "product.h"

#include "kernels/pieces.h"

enum { VECTOR_BYTES = 16, WINOGRAD_POINTS = 6 };
/* A patch's taps are unrolled, and a thread holds its share of the next step, and of a round, in registers. */
enum { MOST_PATCH_TAPS = 49, MOST_FETCHED = 12, MOST_ROUND_RESULTS = 8, MOST_TURN_TAPS = 3, MOST_BYTE_SUMS = 32 };

static bool suits_patches(const product *problem) {
    const product_params *p = &problem->params;
    const int64_t taps = (int64_t)p->y.taps * p->x.taps;
    const bool dense = problem->form == FORM_SCATTER || (p->y.stride == 1 && p->x.stride == 1);
    return problem->form >= FORM_WINDOW && dense && taps > 1 && taps <= MOST_PATCH_TAPS;
}

static bool suits_winograd(const product *problem) {
    const product_params *p = &problem->params;
    return problem->form == FORM_WINDOW && suits_patches(problem) && problem->constant_weights && p->batches == 1 &&
           p->channels > 0 && p->channels % 4 == 0 && p->z.inputs * p->z.outputs * p->z.taps == 1 && p->z.pad == 0 &&
           p->y.taps == 3 && p->x.taps == 3 && p->y.dilation == 1 && p->x.dilation == 1;
}

/* With bytes, a thread holds each sum twice. */
static bool suits_plain(const gpu_device *device, const product *problem, const product_tile *tile) {
    if (problem->type != FV_I8) return !problem->in_place && !problem->norm;
    return tile->kernel == PRODUCT_PLAIN && tile->own_rows * tile->own_columns <= MOST_BYTE_SUMS &&
           !gpu_matrix_pieces(device, FV_I8);
}

/* As in matrix_patch.h and product_patch.h. */
static int64_t count_patches(const product *problem, const product_tile *tile) {
    const product_params *p = &problem->params;
    const int64_t height = product_rows_along(problem, &p->y), width = product_rows_along(problem, &p->x);
    const int64_t lines = (int64_t)tile->rows / PRODUCT_EDGE, columns = fv_ceil_div(width, p->x.dilation);
    const int64_t strips = p->rows / height / width * fv_ceil_div(height, lines * p->y.dilation);
    int64_t strip_width = round_up(columns, PRODUCT_EDGE);
    if (tile->kernel == PRODUCT_MATRIX_PATCH) strip_width = fv_min(strip_width, columns + p->x.taps - 1);
    return fv_ceil_div(strips * p->y.dilation * p->x.dilation * strip_width, PRODUCT_EDGE);
}

/* Each of these says whether what its kernel declares fits in so many vectors of shared memory. */

static bool fit_plain(const product_tile *tile, int64_t room) {
    const int64_t rows = tile->rows, columns = tile->columns, depth = tile->depth;
    const int64_t sums = (int64_t)tile->threads * tile->own_rows * tile->own_columns / 4;
    if (tile->kernel == PRODUCT_PLAIN)
        return fv_max(depth * ((rows / 4 | 1) + columns / 4), sums > rows * columns / 4 ? sums : 0) <= room;
    const int64_t points = depth * (WINOGRAD_POINTS * (rows / PRODUCT_EDGE + 4) + 1);
    return fv_max(depth * WINOGRAD_POINTS * 3 * columns / 4, (int64_t)WINOGRAD_POINTS * 128) + points + 1 <= room;
}

static bool fit_matrices(const product *problem, product_tiling *tiling, bool in_lanes, int64_t room) {
    const product_tile *tile = &tiling->tile;
    const int64_t width = PRODUCT_EDGE + tiling->taps_x - 1, octets = tile->depth / 8;
    const int64_t pixels = (tile->rows / PRODUCT_EDGE + tiling->taps_y - 1) * width;
    const int64_t field = pixels * (tiling->pieces * octets + 1);
    const int64_t fetched = fv_ceil_div(pixels * octets, tile->threads) * (problem->x_type == FV_F32 ? 2 : 1);
    const int64_t line = (int64_t)tile->threads / 2 * tile->own_columns / tile->columns * (tile->columns / 4 + 2);
    const int64_t line_results = (int64_t)tile->rows / tile->own_rows * 4 * tile->columns;
    tiling->turn_taps = tile->flags & TILE_COLUMNS && tiling->taps_y <= MOST_TURN_TAPS ? tiling->taps_y : 1;
    const int64_t weights =
        in_lanes ? 0 : (int64_t)tile->threads / 2 * (tile->own_columns / 8 * tiling->pieces * tiling->turn_taps + 1);
    room -= width + 1 + (problem->norm ? tile->rows / 2 : 0);
    tiling->staging = 2 * field + weights > room ? STAGING_ONE : tile->flags & TILE_EARLY ? STAGING_EARLY : STAGING_TWO;
    tiling->round_lines = tile->own_rows / PRODUCT_EDGE;
    while (tiling->round_lines > 1 &&
           (tiling->round_lines * line > room ||
            tiling->round_lines * line_results > (int64_t)MOST_ROUND_RESULTS * tile->threads))
        tiling->round_lines = (tiling->round_lines + 1) / 2;
    return fv_max(field + weights, line) <= room && fetched <= MOST_FETCHED;
}

static int32_t count_pieces(const gpu_device *device, const product *problem, const product_tile *tile) {
    if (!(tile->flags & TILE_PAIRS)) return uses_matrices(tile) ? gpu_matrix_pieces(device, problem->type) : 0;
    const bool suits = problem->type == FV_F32 && problem->constant_weights && problem->form != FORM_STACK;
    return suits && device->has_pairs ? PAIR_PIECES : 0;
}

/* The pitches depend on nothing but the kind of kernel, so that all its tiles share their packed weights. */
bool product_lay_out(const gpu_device *device, const product *problem, const product_tile *tile, int64_t splits,
                     product_tiling *tiling) {
    const product_params *p = &problem->params;
    const bool matrices = uses_matrices(tile), winograd = tile->kernel == PRODUCT_WINOGRAD;
    const bool patches = winograd || tile->kernel == PRODUCT_MATRIX_PATCH;
    const int64_t channel_unit = !matrices ? 4 : p->channels > 8 ? PRODUCT_EDGE : 8;
    *tiling = (product_tiling){*tile,
                               .pieces = count_pieces(device, problem, tile),
                               .taps_y = patches ? p->y.taps : 1,
                               .taps_x = patches ? p->x.taps : 1,
                               .channel_pitch = (int32_t)round_up(p->channels, channel_unit),
                               .filter_pitch = (int32_t)round_up(p->filters, matrices ? PRODUCT_EDGE : 4)};
    if (matrices ? !tiling->pieces || p->channels == 0 : !suits_plain(device, problem, tile)) return false;
    if (patches && !(winograd ? suits_winograd(problem) : suits_patches(problem) && p->channels > 8)) return false;
    tiling->depth = tiling->channel_pitch * product_taps(problem) / tiling->taps_y / tiling->taps_x;
    tiling->columns = tiling->filter_pitch * product_phases(problem);
    const int64_t row_tiles = patches ? count_patches(problem, tile) : fv_ceil_div(p->rows, tile->rows);
    tiling->tiles = p->batches * row_tiles * fv_ceil_div(tiling->columns, tile->columns);
    tiling->share = fv_max(round_up(fv_ceil_div(tiling->depth, splits), tile->depth), tile->depth);
    tiling->splits = fv_max(fv_ceil_div(tiling->depth, tiling->share), 1);
    const int64_t blocks = WEIGHT_BLOCKS(tiling->channel_pitch * product_taps(problem)) * problem->weights.batches;
    const int64_t split_bytes = blocks * PRODUCT_EDGE * tiling->columns * tiling->pieces * (int64_t)sizeof(uint16_t);
    if (tiling->pieces > 1 && !problem->in_place && (uint64_t)split_bytes > device->largest_tensor) return false;
    const int64_t room = device->shared_bytes / VECTOR_BYTES;
    return matrices ? fit_matrices(problem, tiling, device->in_lanes, room) : fit_plain(tile, room);
}

/* Its steps may be shorter, to fit the third piece. */
bool product_lay_out_repairs(const gpu_device *device, const product *problem, const product_tiling *pairs,
                             product_tiling *repairs) {
    product_tile tile = pairs->tile;
    tile.flags = 0;
    tile.ahead = 0;
    tile.depth = PRODUCT_EDGE * product_slices(&tile);
    const bool fits = product_lay_out(device, problem, &tile, 1, repairs);
    repairs->share = pairs->share;
    repairs->splits = pairs->splits;
    return fits;
}
