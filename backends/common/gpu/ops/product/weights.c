/* Arranges a product's weights for its kernel: once on the host if they are constant, otherwise on each run. */
#include "product.h"

#include "kernels/pieces.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { FILTER_BLOCK = 16, WINOGRAD_POINTS = 6, WINOGRAD_TAPS = 3 };

typedef struct arrangement {
    weights_params source;
    int32_t pieces;   /* of an element, if they are in blocks; otherwise 0 */
    bool transformed; /* for Winograd */
    fv_dtype type;
    int64_t taps, phases, depths, columns, count, bytes;
    const void *data;
    fv_dtype data_type;
    const fv_node *normalized; /* whose scale and shift they take in, or NULL */
    void *packed;
} arrangement;

static int64_t packed_index(const arrangement *how, int64_t batch, int64_t depth, int64_t column) {
    if (!how->pieces) return (batch * how->depths + depth) * how->columns + column;
    return batch * how->depths * how->columns * how->pieces +
           blocked_index((int)how->depths, how->pieces, (int)depth, (int)column);
}

static float source_weight(const arrangement *how, int64_t index) {
    return how->data_type == FV_F32 ? ((const float *)how->data)[index]
                                    : fv_half_to_float(((const uint16_t *)how->data)[index]);
}

/* Pairs and normalised rows have floats for each column after the blocks. */
static float *ending_of(const arrangement *how, int64_t batch, int64_t column) {
    return (float *)((uint16_t *)how->packed + how->count * how->pieces) + batch * how->columns + column;
}

/* ---- Normalised rows; see matrix_norm.h ---- */

static float term_of_norm(const arrangement *how, int port, int64_t channel) {
    const fv_node *node = how->normalized;
    return fv_node_input(node, port)
               ? (float)fv_load_real(fv_input_data(node, port), fv_input_dtype(node, port), channel)
               : 0;
}

static void store_scaled(const arrangement *how, int64_t index, int64_t channel, int64_t column, float weight) {
    const uint16_t scaled = fv_half_from_double(weight * term_of_norm(how, PORT_NORM_SCALE, channel));
    ((uint16_t *)how->packed)[index] = scaled;
    *ending_of(how, 0, column) += fv_half_to_float(scaled);
    *ending_of(how, 1, column) += weight * term_of_norm(how, PORT_NORM_SHIFT, channel);
}

/* ---- Pairs of float16; see matrix_pairs.h ---- */

enum { LEAST_EXPONENT = -100 };

/* What 1 stands for in the filter's scaled weights: 0 for a filter of zeros, and a NaN for one that is not finite. */
static float find_unit(const arrangement *how, int64_t batch, int64_t filter) {
    const weights_params *w = &how->source;
    const int64_t taps = (int64_t)w->z.source_taps * w->y.source_taps * w->x.source_taps;
    float largest = 0;
    for (int64_t channel = 0; channel < w->channels; channel++)
        for (int64_t tap = 0; tap < taps; tap++) {
            const float size = fabsf(source_weight(how, batch * w->batch_stride + channel * w->channel_stride +
                                                            filter * w->filter_stride + tap));
            if (!isfinite(size)) return NAN;
            largest = size > largest ? size : largest;
        }
    return largest == 0 ? 0 : ldexpf(1, (int)fv_max(ilogbf(largest) + 1, LEAST_EXPONENT) - WEIGHT_EXPONENT);
}

/* Unless the weight is 0, neither the sum of the pair nor the first over REST_SCALE is. */
static void store_pair(uint16_t *packed, float weight, float unit) {
    if (weight == 0 || isnan(unit)) return;
    const float size = fmaxf(fabsf(weight) / unit, LEAST_HALF);
    packed[0] = fv_half_from_double(copysignf(fmaxf(size, LEAST_HALF * REST_SCALE), weight));
    packed[(size_t)PRODUCT_EDGE * PRODUCT_EDGE] =
        fv_half_from_double(copysignf(size, weight) - fv_half_to_float(packed[0]));
}

/* ---- Every form ---- */

static void store_weight(const arrangement *how, int64_t index, float value) {
    void *packed = how->packed;
    if (how->pieces == FLOAT_PIECES)
        for (int64_t i = 0; i < FLOAT_PIECES; i++)
            ((uint16_t *)packed)[index + i * PRODUCT_EDGE * PRODUCT_EDGE] =
                (uint16_t)(piece_of_weight(value, (int)i) >> 16);
    else if (how->type == FV_F32)
        ((float *)packed)[index] = value;
    else
        ((uint16_t *)packed)[index] = fv_half_from_double(value);
}

static void copy_tap(const arrangement *how, int batch, int64_t first, int tap, int phase) {
    const weights_params *w = &how->source;
    const int source_tap = weights_tap(*w, tap, phase);
    for (int64_t channel = 0; source_tap >= 0 && channel < w->channels; channel++)
        for (int64_t filter = first; filter < fv_min(first + FILTER_BLOCK, w->filters); filter++) {
            const float value = source_weight(how, (int64_t)batch * w->batch_stride + channel * w->channel_stride +
                                                       filter * w->filter_stride + source_tap);
            const int64_t column = (int64_t)phase * w->filter_pitch + filter;
            const int64_t index = packed_index(how, batch, (int64_t)tap * w->channel_pitch + channel, column);
            if (how->pieces == PAIR_PIECES)
                store_pair((uint16_t *)how->packed + index, value, *ending_of(how, batch, column));
            else if (how->normalized)
                store_scaled(how, index, channel, column, value);
            else
                store_weight(how, index, value);
        }
}

/* One line of a filter at the points 0, 1, -1, 2, -2 and infinity, each `stride` after the last. */
static void transform_line(const arrangement *how, int64_t index, float *points, int64_t stride) {
    static const double basis[WINOGRAD_POINTS][WINOGRAD_TAPS] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4},
                                                                 {1, 2, 4}, {1, -2, 4},   {0, 0, 24}};
    for (int point = 0; point < WINOGRAD_POINTS; point++) {
        double sum = 0;
        for (int tap = 0; tap < WINOGRAD_TAPS; tap++) sum += basis[point][tap] * source_weight(how, index + tap);
        points[point * stride] = (float)(sum / 24);
    }
}

static void transform_filters(const arrangement *how, int64_t first) {
    const weights_params *w = &how->source;
    const int64_t point_stride = (int64_t)WINOGRAD_TAPS * how->columns;
    for (int64_t filter = first; filter < fv_min(first + FILTER_BLOCK, w->filters); filter++)
        for (int64_t channel = 0; channel < w->channels; channel++) {
            const int64_t source = filter * w->filter_stride + channel * w->channel_stride;
            float *points = (float *)how->packed + channel * WINOGRAD_POINTS * point_stride + filter;
            for (int64_t line = 0; line < WINOGRAD_TAPS; line++)
                transform_line(how, source + line * WINOGRAD_TAPS, points + line * how->columns, point_stride);
        }
}

/* A few filters at a time, so that both sides of the transposition stay in the cache. */
static void arrange_block(const void *context, int64_t index, int worker) {
    (void)worker;
    const arrangement *how = context;
    const int64_t blocks = fv_ceil_div(how->source.filters, FILTER_BLOCK), first = index % blocks * FILTER_BLOCK;
    if (how->transformed) transform_filters(how, first);
    for (int64_t filter = first;
         how->pieces == PAIR_PIECES && filter < fv_min(first + FILTER_BLOCK, how->source.filters); filter++) {
        const float unit = find_unit(how, index / blocks, filter);
        for (int64_t phase = 0; phase < how->phases; phase++)
            *ending_of(how, index / blocks, phase * how->source.filter_pitch + filter) = unit;
    }
    for (int tap = 0; !how->transformed && tap < how->taps; tap++)
        for (int phase = 0; phase < how->phases; phase++) copy_tap(how, (int)(index / blocks), first, tap, phase);
}

static void fill_pack(const fv_call *call, void *user, void *packed) {
    arrangement *how = user;
    how->data = fv_input_data(fv_call_node(call), FV_FUSED_WEIGHTS);
    how->packed = memset(packed, 0, (size_t)how->bytes);
    gpu_run_on_host(fv_call_context(call), how->source.batches * fv_ceil_div(how->source.filters, FILTER_BLOCK),
                    arrange_block, how);
}

static fv_status pack_on_host(fv_call *call, arrangement *how, gpu_buffer *weights) {
    char key[64];
    (void)snprintf(key, sizeof key, "product %d %d %d %016llx", (int)how->pieces, (int)how->transformed, (int)how->type,
                   (unsigned long long)gpu_hash(0, &how->source, sizeof how->source));
    const size_t bytes = (size_t)how->bytes;
    const uint64_t inputs =
        1U << FV_FUSED_WEIGHTS |
        (how->normalized
             ? 1U << PORT_NORM_SCALE | (fv_node_input(how->normalized, PORT_NORM_SHIFT) ? 1U << PORT_NORM_SHIFT : 0)
             : 0);
    fv_memory memory = {0};
    FV_TRY(fv_call_pack(call, FV_PACK(.inputs = inputs, .key = key, .bytes = bytes, .fill = fill_pack, .user = how),
                        &memory));
    *weights = GPU_PACK(memory);
    return FV_OK;
}

static fv_status pack_on_device(fv_call *call, const arrangement *how, gpu_buffer *weights) {
    FV_TRY(gpu_scratch(call, how->bytes, weights));
    const gpu_program program = {"product_pack", GPU_THREADS, {how->data_type, how->type, how->pieces}};
    FV_TRY(gpu_add(call, GPU_DISPATCH(program, {GPU_INPUT(FV_FUSED_WEIGHTS), *weights},
                                      gpu_flat_grid(fv_ceil_div(how->count, GPU_THREADS)), GPU_PARAMS(how->source))));
    weights->written = false;
    return FV_OK;
}

static bool already_arranged(const arrangement *how) {
    const weights_params *w = &how->source;
    return !how->pieces && how->data_type == how->type && how->taps * how->phases == 1 && w->filter_stride == 1 &&
           w->channel_stride == w->filter_pitch && w->channels == w->channel_pitch && w->filters == w->filter_pitch;
}

fv_status product_arrange_weights(fv_call *call, const product *problem, const product_tiling *tiling,
                                  gpu_buffer *weights) {
    const fv_node *node = fv_call_node(call);
    const bool winograd = tiling->tile.kernel == PRODUCT_WINOGRAD;
    arrangement how = {
        .source = problem->weights,
        .pieces = tiling->pieces,
        .columns = tiling->columns,
        .transformed = winograd,
        .type = winograd ? FV_F32 : problem->type,
        .taps = winograd ? WINOGRAD_POINTS * WINOGRAD_TAPS : product_taps(problem),
        .phases = product_phases(problem),
        .data_type = fv_input_dtype(node, FV_FUSED_WEIGHTS),
        .normalized = problem->norm ? node : NULL,
    };
    how.source.channel_pitch = tiling->channel_pitch;
    how.source.filter_pitch = tiling->filter_pitch;
    how.depths = how.taps * tiling->channel_pitch;
    if (how.pieces) how.depths = WEIGHT_BLOCKS(how.depths) * PRODUCT_EDGE;
    how.count = how.source.batches * how.depths * how.columns;
    how.bytes = how.count * (int64_t)(how.pieces ? how.pieces * sizeof(uint16_t) : fv_dtype_size(how.type));
    const int64_t endings = how.pieces == PAIR_PIECES ? how.source.batches : how.normalized ? 2 : 0;
    how.bytes += endings * how.columns * (int64_t)sizeof(float);
    if ((uint64_t)how.count > GPU_LARGEST_TENSOR)
        return fv_fail(FV_ERROR_MEMORY, "the weights, padded to whole vectors, are too large for the device");
    *weights = GPU_INPUT(FV_FUSED_WEIGHTS);
    if (tiling->depth == 0) return FV_OK;
    if (problem->constant_weights) return pack_on_host(call, &how, weights);
    return already_arranged(&how) ? FV_OK : pack_on_device(call, &how, weights);
}
