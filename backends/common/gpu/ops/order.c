/* CumSum and TopK. */
#include "ops/lines.h"

#include "kernels/order.h"

#include <fovea/ops/math.h>

static gpu_lines lines_of(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t axis = fv_node_reduced_axis(node);
    return (gpu_lines){fv_shape_product(x, 0, axis), x->dims[axis], fv_shape_product(x, axis + 1, x->rank),
                       fv_input_dtype(node, 0)};
}

/* ---- CumSum ---- */

static fv_status add_scan(fv_call *call, const scan_params *params, gpu_buffer x, gpu_buffer y, gpu_buffer totals) {
    return gpu_add(call, GPU_DISPATCH({"scan", GPU_THREADS}, {x, y, totals}, gpu_thread_grid(params->count),
                                      GPU_PARAMS(*params), .work = (int64_t)SCAN_CHUNK * GPU_TURN_WORK));
}

/* The totals of the chunks are themselves scanned, in place. */
static fv_status scan(fv_call *call, gpu_lines lines, const fv_cum_sum_attrs *how, gpu_buffer x, gpu_buffer y) {
    const gpu_lines chunks = {lines.outer, fv_ceil_div(lines.extent, SCAN_CHUNK), lines.inner,
                              gpu_wide_dtype(lines.dtype)};
    scan_params params = {.count = (int)(chunks.outer * chunks.extent * chunks.inner),
                          .extent = (int)lines.extent,
                          .inner = (int)lines.inner,
                          .chunks = (int)chunks.extent,
                          .type = lines.dtype,
                          .wide_type = chunks.dtype,
                          .totals = true,
                          .exclusive = how->exclusive != 0,
                          .reverse = how->reverse != 0};
    gpu_buffer totals = GPU_NONE;
    if (chunks.extent > 1) {
        FV_TRY(gpu_scratch(call, params.count * (int64_t)fv_dtype_size(chunks.dtype), &totals));
        FV_TRY(add_scan(call, &params, x, GPU_NONE, totals));
        FV_TRY(scan(call, chunks, FV_ATTRS(cum_sum, .exclusive = true), totals, totals));
    }
    params.totals = false;
    return add_scan(call, &params, x, y, gpu_read_only(totals));
}

static fv_status prepare_cum_sum(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    fv_call_allow_in_place(call, 0);
    return scan(call, lines_of(node), fv_node_attrs(node), GPU_INPUT(0), GPU_OUTPUT(0));
}

/* ---- Sorting ---- */

fv_status gpu_sort(fv_call *call, gpu_lines lines, int64_t kept, bool descending, const gpu_buffer buffers[3]) {
    const sort_params params = {.count = (int)(lines.outer * lines.extent * lines.inner),
                                .extent = (int)lines.extent,
                                .inner = (int)lines.inner,
                                .kept = (int)kept,
                                .type = lines.dtype,
                                .descending = descending};
    gpu_dispatch dispatch = {{"sort", GPU_THREADS},
                             {gpu_read_only(buffers[0]), buffers[1], buffers[2]},
                             gpu_thread_grid(params.count),
                             GPU_PARAMS(params)};
    for (int64_t merged = 2; merged < lines.extent; merged *= 2) dispatch.repeats++;
    dispatch.work = (dispatch.repeats + 2) * GPU_TURN_WORK;
    FV_TRY(gpu_scratch(call, 2 * (int64_t)sizeof(int32_t) * params.count, &dispatch.buffers[3]));
    return gpu_add(call, &dispatch);
}

static fv_status prepare_top_k(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    return gpu_sort(call, lines_of(node), fv_output_shape(node, 0)->dims[fv_node_reduced_axis(node)],
                    ((const fv_top_k_attrs *)fv_node_attrs(node))->largest,
                    (gpu_buffer[]){GPU_INPUT(0), GPU_OUTPUT(0), GPU_OUTPUT(1)});
}

const gpu_operator gpu_order_operators[] = {
    {"CumSum", .prepare = prepare_cum_sum},
    {"TopK", .prepare = prepare_top_k},
    {NULL},
};
