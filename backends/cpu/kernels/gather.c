/* Gather, which looks up embeddings and carries the tiles of a Resize. */
#include "kernels/kernels.h"

#include <fovea/ops/shape.h>
#include <string.h>

enum { BLOCK_WORK = 40, BYTE_WORK = 2 };

typedef struct {
    const char *data;
    char *output;
    const void *indices;
    bool wide; /* the indices are int64 */
    int64_t count, extent;
    int64_t bytes; /* that one index selects */
} gathering;

static int64_t index_at(const gathering *job, int64_t place) {
    return job->wide ? ((const int64_t *)job->indices)[place] : ((const int32_t *)job->indices)[place];
}

static void gather_blocks(const void *context, int64_t begin, int64_t end, int worker) {
    const gathering job = *(const gathering *)context;
    (void)worker;
    while (begin < end) {
        const char *row = job.data + begin / job.count * job.extent * job.bytes;
        for (int64_t place = begin % job.count; place < job.count && begin < end; place++, begin++) {
            int64_t index = index_at(&job, place);
            const char *from = row + (index < 0 ? index + job.extent : index) * job.bytes;
            if (job.bytes == sizeof(float))
                memcpy(job.output + begin * job.bytes, from, sizeof(float));
            else
                memcpy(job.output + begin * job.bytes, from, (size_t)job.bytes);
        }
    }
}

static fv_status run(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_input_shape(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_resolve_axis(((const fv_gather_attrs *)fv_node_attrs(node))->axis, shape->rank, &axis));
    gathering job = {.data = fv_call_input(call, 0),
                     .output = fv_call_output(call, 0),
                     .indices = fv_call_input(call, 1),
                     .wide = fv_input_dtype(node, 1) == FV_I64,
                     .count = fv_shape_count(fv_input_shape(node, 1)),
                     .extent = shape->dims[axis],
                     .bytes = fv_shape_product(shape, axis + 1, shape->rank) *
                              (int64_t)fv_dtype_size(fv_input_dtype(node, 0))};
    for (int64_t place = 0; place < job.count; place++) {
        int64_t index = index_at(&job, place);
        FV_REQUIRE(index >= -job.extent && index < job.extent,
                   "index %lld is out of range for axis %lld, which is %lld long", (long long)index, (long long)axis,
                   (long long)job.extent);
    }
    cpu_for_ranges(cpu_machine_of(call), fv_shape_product(shape, 0, axis) * job.count,
                   BLOCK_WORK + job.bytes * BYTE_WORK, gather_blocks, &job);
    return FV_OK;
}

CPU_KERNELS(gather, {.op = "Gather", .run = run});
