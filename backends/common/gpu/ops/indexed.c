/* Gathers and scatters by elements and by tuples, and MaxUnpool. See kernels/indexed.h. */
#include "ops/lines.h"

#include "kernels/indexed.h"

#include <fovea/ops/shape.h>

enum { DATA, INDICES, UPDATES };

typedef struct addressing {
    address_params params;
    int32_t table[2 * FV_MAX_RANK][2];
    int64_t blocks, block; /* how many there are in the data, and how many elements each has */
} addressing;

/* All the axes of the tuples come before their indices. */
static void add_row(addressing *a, int *counter, int64_t extent, int64_t step) {
    int32_t *row = a->table[a->params.axes + a->params.arity];
    row[0] = (int32_t)extent;
    row[1] = (int32_t)step;
    ++*counter;
}

static addressing by_elements(const fv_node *node, int64_t axis) {
    const fv_shape *data = fv_input_shape(node, DATA), *indices = fv_input_shape(node, INDICES);
    addressing a = {{(int)fv_shape_count(indices), .from_end = true}, .blocks = fv_shape_count(data), .block = 1};
    if (axis < 0) axis += data->rank;
    for (int64_t i = data->rank - 1; i >= 0; i--)
        add_row(&a, &a.params.axes, indices->dims[i], i == axis ? 0 : fv_shape_product(data, i + 1, data->rank));
    add_row(&a, &a.params.arity, data->dims[axis], fv_shape_product(data, axis + 1, data->rank));
    return a;
}

static addressing by_tuples(const fv_node *node, int64_t batch_axes) {
    const fv_shape *data = fv_input_shape(node, DATA), *indices = fv_input_shape(node, INDICES);
    const int64_t last = indices->rank - 1, end = batch_axes + indices->dims[last];
    addressing a = {{(int)fv_shape_product(indices, 0, last), .from_end = true},
                    .blocks = fv_shape_product(data, 0, end),
                    .block = fv_shape_product(data, end, data->rank)};
    add_row(&a, &a.params.axes, fv_shape_product(indices, batch_axes, last), 0);
    add_row(&a, &a.params.axes, fv_shape_product(data, 0, batch_axes), fv_shape_product(data, batch_axes, end));
    for (int64_t i = batch_axes; i < end; i++)
        add_row(&a, &a.params.arity, data->dims[i], fv_shape_product(data, i + 1, end));
    return a;
}

static fv_status find_addresses(fv_call *call, addressing *a, gpu_buffer *addresses) {
    gpu_buffer table;
    a->params.index_type = fv_input_dtype(fv_call_node(call), INDICES);
    FV_TRY(gpu_table(call, a->table, sizeof a->table, &table));
    FV_TRY(gpu_scratch(call, a->params.count * (int64_t)sizeof(int32_t), addresses));
    FV_TRY(gpu_add(call, GPU_DISPATCH({"address", GPU_THREADS}, {GPU_INPUT(INDICES), table, *addresses, GPU_FAULT},
                                      gpu_thread_grid(a->params.count), GPU_PARAMS(a->params))));
    *addresses = gpu_read_only(*addresses);
    return FV_OK;
}

/* ---- Gathers ---- */

static fv_status gather(fv_call *call, addressing a) {
    const gpu_gathering gathering = {FV_SHAPE(a.blocks, a.block), fv_input_dtype(fv_call_node(call), DATA), 0,
                                     a.params.count, FV_I32};
    gpu_buffer addresses;
    FV_TRY(find_addresses(call, &a, &addresses));
    return gpu_gather(call, &gathering, (gpu_buffer[]){GPU_INPUT(DATA), addresses, GPU_OUTPUT(0), GPU_FAULT});
}

static fv_status prepare_gather_elements(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    return gather(call, by_elements(node, ((const fv_gather_attrs *)fv_node_attrs(node))->axis));
}

static fv_status prepare_gather_nd(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    return gather(call, by_tuples(node, ((const fv_gather_nd_attrs *)fv_node_attrs(node))->batch_dims));
}

/* ---- Scatters, into an output that has been filled ---- */

static fv_status overwrite(fv_call *call, addressing a, gpu_buffer updates) {
    const scatter_params params = {
        .tuples = a.params.count, .block = (int)a.block, .type = fv_output_dtype(fv_call_node(call), 0)};
    gpu_buffer addresses, owners;
    FV_TRY(find_addresses(call, &a, &addresses));
    FV_TRY(gpu_scratch(call, a.blocks * (int64_t)sizeof(int32_t), &owners));
    return gpu_add(call, GPU_DISPATCH({"scatter", GPU_THREADS}, {addresses, updates, GPU_OUTPUT(0), owners},
                                      gpu_thread_grid(params.tuples * a.block), GPU_PARAMS(params),
                                      .repeats = SCATTER_WRITE));
}

static fv_status reduce(fv_call *call, addressing a, int operation) {
    const fv_dtype dtype = fv_output_dtype(fv_call_node(call), 0);
    const int64_t tuples = a.params.count, elements = tuples * a.block;
    scatter_params params = {0, 0, (int)tuples, (int)a.block, dtype, gpu_wide_dtype(dtype), operation};
    for (int64_t span = 1 << SCATTER_FOLD_BITS; span < tuples; span *= 1 << SCATTER_FOLD_BITS) params.last_pass++;
    gpu_buffer addresses, sorted, order, partial = GPU_NONE;
    FV_TRY(find_addresses(call, &a, &addresses));
    FV_TRY(gpu_scratch(call, tuples * (int64_t)sizeof(int32_t), &sorted));
    FV_TRY(gpu_scratch(call, tuples * (int64_t)sizeof(int64_t), &order));
    if (params.last_pass) FV_TRY(gpu_scratch(call, elements * (int64_t)fv_dtype_size(params.wide_type), &partial));
    FV_TRY(gpu_sort(call, (gpu_lines){1, tuples, 1, FV_I32}, tuples, false, (gpu_buffer[]){addresses, sorted, order}));
    return gpu_add(
        call, GPU_DISPATCH({"scatter_fold", GPU_THREADS},
                           {gpu_read_only(sorted), gpu_read_only(order), GPU_INPUT(UPDATES), GPU_OUTPUT(0), partial},
                           gpu_thread_grid(elements), GPU_PARAMS(params), .repeats = params.last_pass));
}

static fv_status prepare_scatter(fv_call *call) {
    static const int operations[] = {[FV_SCATTER_ADD] = REDUCE_SUM,
                                     [FV_SCATTER_MUL] = REDUCE_PRODUCT,
                                     [FV_SCATTER_MAX] = REDUCE_MAXIMUM,
                                     [FV_SCATTER_MIN] = REDUCE_MINIMUM};
    const fv_node *node = fv_call_node(call);
    const fv_scatter_attrs *attrs = fv_node_attrs(node);
    const addressing a = gpu_variant(call) ? by_tuples(node, 0) : by_elements(node, attrs->axis);
    FV_TRY(gpu_copy_input(call));
    return attrs->reduction == FV_SCATTER_NONE ? overwrite(call, a, GPU_INPUT(UPDATES))
                                               : reduce(call, a, operations[attrs->reduction]);
}

static fv_status prepare_unpool(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    addressing a = {
        {(int)fv_shape_count(fv_input_shape(node, 0))}, .blocks = fv_call_output_elements(call, 0), .block = 1};
    add_row(&a, &a.params.arity, a.blocks, 1);
    FV_TRY(gpu_convert(call, a.blocks, GPU_NONE, FV_NO_DTYPE, GPU_OUTPUT(0), fv_output_dtype(node, 0)));
    return overwrite(call, a, GPU_INPUT(0));
}

const gpu_operator gpu_indexed_operators[] = {
    {"GatherElements", .prepare = prepare_gather_elements},
    {"GatherND", .prepare = prepare_gather_nd},
    {"MaxUnpool", .prepare = prepare_unpool},
    {"ScatterElements", .prepare = prepare_scatter, .variant = false},
    {"ScatterND", .prepare = prepare_scatter, .variant = true},
    {NULL},
};
