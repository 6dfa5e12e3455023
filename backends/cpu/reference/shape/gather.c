/* Gathers and scatters. Each checks every index before it uses it. */
#include "elements.h"

#include <math.h>

enum { DATA, INDICES, UPDATES };

typedef struct indexing {
    const fv_shape *data_shape, *index_shape;
    const void *indices;
    fv_dtype dtype, index_dtype;
    size_t size;
    const char *source; /* the data of a gather, or the updates of a scatter */
    char *output;
    int64_t reduction;
} indexing;

/* Moves `count` elements between a place in the data and one in the dense side: the result, or the updates. */
typedef void (*transfer_fn)(const indexing *job, int64_t data_offset, int64_t dense_offset, int64_t count);

static indexing start_gather(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    return (indexing){.data_shape = fv_input_shape(node, DATA),
                      .index_shape = fv_input_shape(node, INDICES),
                      .indices = fv_call_input(call, INDICES),
                      .dtype = fv_input_dtype(node, DATA),
                      .index_dtype = fv_input_dtype(node, INDICES),
                      .size = element_size(call),
                      .source = fv_call_input(call, DATA),
                      .output = fv_call_output(call, 0)};
}

static indexing start_scatter(const fv_call *call) {
    indexing job = start_gather(call);
    memcpy(job.output, job.source, (size_t)fv_shape_count(job.data_shape) * job.size);
    job.source = fv_call_input(call, UPDATES);
    job.reduction = ((const fv_scatter_attrs *)fv_node_attrs(fv_call_node(call)))->reduction;
    return job;
}

static int64_t index_at(const indexing *job, int64_t place) {
    return job->index_dtype == FV_I64 ? ((const int64_t *)job->indices)[place] : ((const int32_t *)job->indices)[place];
}

static fv_status read_index(const indexing *job, int64_t place, int64_t axis, int64_t *index) {
    const int64_t extent = job->data_shape->dims[axis];
    const int64_t value = index_at(job, place);
    FV_REQUIRE(value >= -extent && value < extent, "index %lld is out of range for axis %lld, which is %lld long",
               (long long)value, (long long)axis, (long long)extent);
    *index = value < 0 ? value + extent : value;
    return FV_OK;
}

/* ---- Transfers ---- */

static void pick(const indexing *job, int64_t data_offset, int64_t dense_offset, int64_t count) {
    copy_element(job->output + dense_offset * job->size, job->source + data_offset * job->size, count * job->size);
}

static double combine_reals(int64_t reduction, double old, double update) {
    if (reduction == FV_SCATTER_ADD) return old + update;
    if (reduction == FV_SCATTER_MUL) return old * update;
    return isnan(update) || (reduction == FV_SCATTER_MAX ? update > old : update < old) ? update : old;
}

static int64_t combine_integers(int64_t reduction, fv_dtype dtype, int64_t old, int64_t update) {
    if (reduction == FV_SCATTER_ADD)
        return dtype == FV_BOOL ? old || update : (int64_t)((uint64_t)old + (uint64_t)update);
    if (reduction == FV_SCATTER_MUL) return (int64_t)((uint64_t)old * (uint64_t)update);
    const bool greater = dtype == FV_U64 ? (uint64_t)update > (uint64_t)old : update > old;
    return greater == (reduction == FV_SCATTER_MAX) ? update : old;
}

static void update(const indexing *job, int64_t data_offset, int64_t dense_offset, int64_t count) {
    char *target = job->output + data_offset * job->size;
    const char *source = job->source + dense_offset * job->size;
    const fv_dtype dtype = job->dtype;
    if (job->reduction == FV_SCATTER_NONE) {
        copy_element(target, source, count * job->size);
    } else if (FV_TYPE(dtype) & FV_FLOAT_TYPES) {
        for (int64_t i = 0; i < count; i++)
            write_real(target, dtype, i,
                       combine_reals(job->reduction, read_real(target, dtype, i), read_real(source, dtype, i)));
    } else {
        for (int64_t i = 0; i < count; i++)
            fv_store_integer(target, dtype, i,
                             combine_integers(job->reduction, dtype, fv_load_integer(target, dtype, i),
                                              fv_load_integer(source, dtype, i)));
    }
}

/* ---- Ways of addressing ---- */

/* How many indices from `place` on, up to `most`, are the same. */
static int64_t repeats_at(const indexing *job, int64_t place, int64_t most) {
    int64_t count = 1;
    while (count < most && index_at(job, place + count) == index_at(job, place)) count++;
    return count;
}

/* Along the trailing axes that the indices span whole, equal indices address neighbours, which move together. */
static fv_status by_elements(const indexing *job, int64_t axis, transfer_fn transfer) {
    int64_t rank = job->data_shape->rank, position[FV_MAX_RANK] = {0}, strides[FV_MAX_RANK] = {0};
    while (rank > axis + 1 && job->index_shape->dims[rank - 1] == job->data_shape->dims[rank - 1]) rank--;
    for (int64_t i = 0; i < rank; i++) strides[i] = stride_of(job->data_shape, i);
    const int64_t block = stride_of(job->index_shape, rank - 1);
    for (int64_t first = 0, count = fv_shape_count(job->index_shape); first < count; first += block) {
        int64_t offset = 0, index = 0;
        for (int64_t i = 0; i < rank; i++) offset += i == axis ? 0 : position[i] * strides[i];
        for (int64_t i = 0, run = 0; i < block; i += run) {
            FV_TRY(read_index(job, first + i, axis, &index));
            run = repeats_at(job, first + i, block - i);
            transfer(job, offset + index * strides[axis] + i, first + i, run);
        }
        next_position(position, job->index_shape->dims, rank);
    }
    return FV_OK;
}

static fv_status by_tuples(const indexing *job, int64_t batch_axes, transfer_fn transfer) {
    const int64_t last = job->index_shape->rank - 1, length = job->index_shape->dims[last];
    const int64_t batches = fv_shape_product(job->index_shape, 0, batch_axes);
    const int64_t tuples = fv_shape_product(job->index_shape, batch_axes, last);
    const int64_t block = stride_of(job->data_shape, batch_axes + length - 1);
    for (int64_t batch = 0, tuple = 0; batch < batches; batch++) {
        for (; tuple < (batch + 1) * tuples; tuple++) {
            int64_t offset = batch;
            for (int64_t i = 0; i < length; i++) {
                int64_t index = 0;
                FV_TRY(read_index(job, tuple * length + i, batch_axes + i, &index));
                offset = offset * job->data_shape->dims[batch_axes + i] + index;
            }
            transfer(job, offset * block, tuple * block, block);
        }
    }
    return FV_OK;
}

/* ---- Kernels ---- */

static int64_t gather_axis(const fv_call *call) {
    return input_axis(fv_call_node(call), ((const fv_gather_attrs *)fv_node_attrs(fv_call_node(call)))->axis);
}

static fv_status gather(const fv_call *call) {
    const indexing job = start_gather(call);
    const int64_t axis = gather_axis(call), count = fv_shape_count(job.index_shape);
    const int64_t block = stride_of(job.data_shape, axis), extent = job.data_shape->dims[axis];
    for (int64_t row = 0, rows = fv_shape_product(job.data_shape, 0, axis); row < rows; row++) {
        for (int64_t i = 0; i < count; i++) {
            int64_t index = 0;
            FV_TRY(read_index(&job, i, axis, &index));
            pick(&job, (row * extent + index) * block, (row * count + i) * block, block);
        }
    }
    return FV_OK;
}

static fv_status gather_elements(const fv_call *call) {
    const indexing job = start_gather(call);
    return by_elements(&job, gather_axis(call), pick);
}

static fv_status gather_nd(const fv_call *call) {
    const indexing job = start_gather(call);
    return by_tuples(&job, ((const fv_gather_nd_attrs *)fv_node_attrs(fv_call_node(call)))->batch_dims, pick);
}

static fv_status scatter_elements(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const indexing job = start_scatter(call);
    return by_elements(&job, input_axis(node, ((const fv_scatter_attrs *)fv_node_attrs(node))->axis), update);
}

static fv_status scatter_nd(const fv_call *call) {
    const indexing job = start_scatter(call);
    return by_tuples(&job, 0, update);
}

/* clang-format off */
KERNELS(gather,
    {.op = "Gather", .run = gather},
    {.op = "GatherElements", .run = gather_elements},
    {.op = "GatherND", .run = gather_nd},
    {.op = "ScatterElements", .run = scatter_elements},
    {.op = "ScatterND", .run = scatter_nd});
/* clang-format on */
