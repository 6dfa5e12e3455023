/* Fused attention, whole or a block of the keys at a time. */
#include "gpu.h"
#include "kernels/dialect.h"
#include <fovea/lower.h>

#include "kernels/attention.h"

#include <stdio.h>

enum { MATRIX_EDGE = 16, MOST_MATRIX_DEPTH = 256 };
enum { QUERY, KEY, VALUE, MASK, STATE, RESULT, CARRY };
enum { THREADS = 128, WIDE_QUERIES = 4, WIDE_SHARED_BYTES = 40 << 10, MOST_CHUNKS = 4 };

static void describe_mask(const fv_node *node, attention_params *params) {
    const fv_shape *mask = fv_input_shape(node, MASK);
    if (!mask) return;
    int *const strides[] = {&params->mask_batch_stride, &params->mask_head_stride, &params->mask_query_stride,
                            &params->mask_key_stride};
    for (int64_t i = 0; i < mask->rank; i++)
        *strides[4 - mask->rank + i] = mask->dims[i] == 1 ? 0 : (int)fv_shape_product(mask, i + 1, mask->rank);
}

static fv_status describe_keys(const fv_call *call, attention_params *params) {
    const fv_node *node = fv_call_node(call);
    fv_value begin = {0}, end = {.integer = params->keys};
    if (gpu_variant(call)) {
        FV_TRY(fv_operator_get(fv_node_operator(node), "begin", &begin));
        FV_TRY(fv_operator_get(fv_node_operator(node), "end", &end));
    }
    params->first_key = (int)begin.integer;
    params->end_key = (int)end.integer;
    params->scale = gpu_variant(call) ? 1 : ((const fv_fused_attention_attrs *)fv_node_attrs(node))->scale;
    return FV_OK;
}

static int32_t count_keys(const attention_params *params) { return params->end_key - params->first_key; }

static int32_t step_kind(const fv_call *call) {
    return fv_node_input(fv_call_node(call), STATE) ? LATER_STEP : gpu_variant(call);
}

#define BUFFERS                                                                                                        \
    { GPU_INPUT(QUERY), GPU_INPUT(KEY), GPU_INPUT(VALUE), GPU_INPUT(MASK), GPU_INPUT(STATE), GPU_OUTPUT(0) }

/* ---- On cooperative matrices ---- */

typedef struct matrix_tile {
    int32_t threads, queries, keys;
} matrix_tile;

/* As matrix_attention.h declares. */
static int64_t shared_bytes(const matrix_tile *tile, int64_t depth, int64_t pieces) {
    const int64_t vectors = (tile->queries + tile->keys) * (pieces * depth / 8 + 1) +
                            tile->queries * (fv_max(tile->keys, depth) / 4 + 1 + pieces * tile->keys / 8 + 1);
    return (4 * vectors + tile->threads) * (int64_t)sizeof(float);
}

/* The first that fits, leaves a workgroup for each unit, and is not mostly padding; or NULL. */
static const matrix_tile *choose_tile(const gpu_device *device, const attention_params *params, int64_t pieces) {
    static const matrix_tile tiles[] = {{256, 64, 64}, {256, 32, 64}, {256, 16, 128}, {128, 16, 64}, {64, 16, 32}};
    const int64_t depth = fv_ceil_div(params->depth, MATRIX_EDGE) * MATRIX_EDGE;
    if (!pieces || params->depth % 8 || count_keys(params) == 0 || count_keys(params) / 32 > MOST_TURNS) return NULL;
    for (const matrix_tile *tile = tiles; tile < tiles + FV_COUNT(tiles); tile++) {
        const int64_t groups = (int64_t)params->batches * params->heads * fv_ceil_div(params->queries, tile->queries);
        if (tile->queries > MATRIX_EDGE && (groups < device->units || tile->queries >= 2 * params->queries)) continue;
        if (tile->keys > 32 && tile->keys >= 2 * count_keys(params)) continue;
        if (shared_bytes(tile, depth, pieces) <= device->shared_bytes && depth <= MOST_MATRIX_DEPTH) return tile;
    }
    return NULL;
}

static fv_status add_on_matrices(fv_call *call, const attention_params *params, const matrix_tile *tile) {
    const fv_node *node = fv_call_node(call);
    const bool half = fv_input_dtype(node, QUERY) == FV_F16;
    const int32_t depth = (int32_t)fv_ceil_div(params->depth, MATRIX_EDGE) * MATRIX_EDGE;
    gpu_program program = {
        "", tile->threads, {depth, tile->queries, tile->keys, 0, fv_input_dtype(node, MASK), step_kind(call)}};
    (void)snprintf(program.kernel, sizeof program.kernel, "matrix_%sattention", half ? "" : "split_");
    gpu_label(call, "%s %dx%d", program.kernel, tile->queries, tile->keys);
    const int64_t groups = (int64_t)params->batches * params->heads * fv_ceil_div(params->queries, tile->queries);
    return gpu_add(call, GPU_DISPATCH(program, BUFFERS, gpu_flat_grid(groups), GPU_PARAMS(*params),
                                      .work = (int64_t)count_keys(params) * depth, .takes_parts = true));
}

/* ---- On plain arithmetic ---- */

static fv_status prepare_attention(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const gpu_device *device = gpu_device_of(call);
    const int64_t *q = fv_input_shape(node, QUERY)->dims;
    attention_params params = {.batches = (int)q[0],
                               .queries = (int)q[1],
                               .heads = (int)q[2],
                               .depth = (int)q[3],
                               .keys = (int)fv_input_shape(node, KEY)->dims[1]};
    FV_TRY(describe_keys(call, &params));
    describe_mask(node, &params);
    const matrix_tile *tile = choose_tile(device, &params, gpu_matrix_pieces(device, fv_input_dtype(node, QUERY)));
    if (tile) return add_on_matrices(call, &params, tile);

    const int64_t chunks = fv_ceil_div(params.depth, ATTENTION_CHUNK);
    const int32_t own_chunks = (int32_t)fv_min(chunks, MOST_CHUNKS);
    const int64_t parts = q[0] * q[2] * fv_ceil_div(chunks, own_chunks);
    /* More queries to a thread read less shared memory, if enough workgroups are left to fill the device. */
    const bool wide = !device->software && device->shared_bytes >= WIDE_SHARED_BYTES &&
                      parts * (q[1] / (THREADS / ATTENTION_LANES * WIDE_QUERIES)) >= device->units;
    const int32_t own_queries = wide ? WIDE_QUERIES : 1;
    const gpu_program program = {"attention",
                                 THREADS,
                                 {fv_input_dtype(node, QUERY), params.depth % 4 == 0, own_queries, own_chunks,
                                  fv_input_dtype(node, MASK), step_kind(call)}};
    const int64_t tiles = fv_ceil_div(q[1], (int64_t)program.threads / ATTENTION_LANES * own_queries);
    gpu_dispatch dispatch = {program, BUFFERS, gpu_flat_grid(parts * tiles), GPU_PARAMS(params), .takes_parts = true};

    const int64_t turns = (chunks + own_chunks) * (ATTENTION_LANES + 1); /* for each step along the keys */
    if (turns > MOST_TURNS)
        return fv_fail(FV_ERROR_UNSUPPORTED, "its heads are %d deep, too deep for the kernel", params.depth);
    const int64_t steps = MOST_TURNS / turns;
    const int64_t carried = parts * tiles * THREADS * own_queries * (own_chunks + 1) * (int64_t)sizeof(float[4]);
    params.share = (int)steps * ATTENTION_KEYS;
    FV_TRY(gpu_spread_turns(call, fv_ceil_div(count_keys(&params), ATTENTION_KEYS) * turns, steps * turns, CARRY,
                            carried, &dispatch));
    dispatch.work *= 2 * (int64_t)own_queries;
    return gpu_add(call, &dispatch);
}

const gpu_operator gpu_attention_operators[] = {
    {"AttentionStep", FV_TYPE(FV_F32), prepare_attention, .variant = FIRST_STEP},
    {"fused.Attention", GPU_REAL_TYPES, prepare_attention},
    {NULL},
};
