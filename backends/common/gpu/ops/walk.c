#include "ops/walk.h"

#include "ops/parts.h"

#include "kernels/copy.h"

#include <fovea/ops/math.h>
#include <string.h>

enum { LEAST_TRANSPOSED = 12 };

void gpu_walk_append(gpu_walk *walk, walk_axis axis) {
    if (axis.extent == 1) return;
    bool merges = walk->rank > 0;
    for (int i = 0; i < WALK_OPERANDS && merges; i++)
        merges = walk->axes[walk->rank - 1].steps[i] == axis.steps[i] * axis.extent;
    if (merges) axis.extent *= walk->axes[--walk->rank].extent;
    walk->axes[walk->rank++] = axis;
}

gpu_walk gpu_walk_broadcast(const fv_shape *shape, const fv_shape *const operands[WALK_OPERANDS]) {
    int64_t steps[WALK_OPERANDS][FV_MAX_RANK] = {{0}};
    for (int i = 0; i < WALK_OPERANDS; i++)
        if (operands[i]) fv_broadcast_strides(operands[i], shape, steps[i]);
    gpu_walk walk = {0};
    for (int64_t axis = 0; axis < shape->rank; axis++)
        gpu_walk_append(&walk, (walk_axis){shape->dims[axis], {steps[0][axis], steps[1][axis], steps[2][axis]}});
    return walk;
}

static int64_t count_of(const gpu_walk *walk, int first, int last) {
    int64_t count = 1;
    for (int axis = first; axis < last; axis++) count *= walk->axes[axis].extent;
    return count;
}

/* The axes from `outer` on, at position `index` of those before. The outermost takes the slot without an extent. */
static walk_params describe_piece(const gpu_walk *walk, int outer, int64_t index) {
    walk_params params = {.count = (int)count_of(walk, outer, walk->rank)};
    params.first = (int)(index * params.count);
    for (int i = 0; i < WALK_OPERANDS; i++) params.starts[i] = (int)walk->starts[i];
    for (int axis = outer - 1; axis >= 0; index /= walk->axes[axis--].extent)
        for (int i = 0; i < WALK_OPERANDS; i++)
            params.starts[i] += (int)(index % walk->axes[axis].extent * walk->axes[axis].steps[i]);
    for (int axis = outer; axis < walk->rank; axis++) {
        const int slot = axis == outer ? WALK_AXES - 1 : walk->rank - 1 - axis;
        if (axis > outer) params.extents[slot] = (int)walk->axes[axis].extent;
        for (int i = 0; i < WALK_OPERANDS; i++) params.steps[WALK_OPERANDS * slot + i] = (int)walk->axes[axis].steps[i];
    }
    return params;
}

fv_status gpu_add_walk(fv_call *call, const gpu_walk *walk, int64_t threads, const gpu_dispatch *dispatch) {
    const int outer = (int)fv_max(0, walk->rank - WALK_AXES);
    char params[GPU_PARAMS_BYTES];
    memcpy(params, dispatch->params, dispatch->params_bytes);
    gpu_dispatch piece = *dispatch;
    piece.params = params;
    for (int64_t index = 0; index < count_of(walk, 0, outer); index++) {
        const walk_params described = describe_piece(walk, outer, index);
        memcpy(params, &described, sizeof described);
        piece.grid = gpu_flat_grid(fv_ceil_div(described.count * threads, piece.program.threads));
        FV_TRY(gpu_add(call, &piece));
    }
    return FV_OK;
}

/* ---- Copies ---- */

/* Takes pairs of elements as one, if they are adjacent and aligned on both sides. */
static bool pair_elements(gpu_walk *walk) {
    if (walk->rank == 0) return false;
    walk_axis *inner = &walk->axes[walk->rank - 1];
    uint64_t odd = (uint64_t)inner->extent | (uint64_t)walk->starts[0] | (uint64_t)walk->starts[1];
    for (const walk_axis *axis = walk->axes; axis < inner; axis++)
        odd |= (uint64_t)axis->steps[0] | (uint64_t)axis->steps[1];
    if (odd % 2 || inner->steps[0] != 1 || inner->steps[1] != 1) return false;

    for (int i = 0; i < 2; i++) {
        walk->starts[i] /= 2;
        for (walk_axis *axis = walk->axes; axis < inner; axis++) axis->steps[i] /= 2;
    }
    inner->extent /= 2;
    if (inner->extent == 1) walk->rank--;
    return true;
}

/* An outer axis that is contiguous in the source while the innermost is so in the target, if both are long; or -1. */
static int find_transposed_axis(const gpu_walk *walk) {
    if (walk->rank < 2) return -1;
    const walk_axis *inner = &walk->axes[walk->rank - 1];
    if (inner->steps[1] != 1 || inner->steps[0] <= 1 || inner->extent < LEAST_TRANSPOSED) return -1;
    for (int axis = 0; axis < walk->rank - 1; axis++)
        if (walk->axes[axis].steps[0] == 1 && walk->axes[axis].extent >= LEAST_TRANSPOSED) return axis;
    return -1;
}

static fv_status add_transpose(fv_call *call, gpu_walk walk, int axis, int unit, gpu_buffer source, gpu_buffer target) {
    const walk_axis rows = walk.axes[--walk.rank];
    const walk_axis columns = walk.axes[axis];
    walk.rank--;
    memmove(&walk.axes[axis], &walk.axes[axis + 1], (size_t)(walk.rank - axis) * sizeof *walk.axes);
    const transpose_params params = {.rows = (int)rows.extent,
                                     .columns = (int)columns.extent,
                                     .source_step = (int)rows.steps[0],
                                     .target_step = (int)columns.steps[1]};
    const int64_t tiles = fv_ceil_div(rows.extent, TRANSPOSE_TILE) * fv_ceil_div(columns.extent, TRANSPOSE_TILE);
    return gpu_add_walk(
        call, &walk, tiles * GPU_THREADS,
        GPU_DISPATCH({"transpose", GPU_THREADS, {unit}}, {source, target}, GPU_PARAMS(params), .takes_parts = true));
}

fv_status gpu_copy(fv_call *call, gpu_walk walk, fv_dtype dtype, gpu_buffer source, gpu_buffer target) {
    copy_params params = {.unit = (int)fv_dtype_size(dtype)};
    const int64_t widest = fv_min(gpu_part_unit(gpu_part_in(call, &source)), gpu_part_unit(gpu_part_in(call, &target)));
    while (params.unit < fv_min(widest, GPU_WIDEST_UNIT) && pair_elements(&walk)) params.unit *= 2;
    const int axis = params.unit <= (int)sizeof(uint32_t) ? find_transposed_axis(&walk) : -1;
    if (axis >= 0) return add_transpose(call, walk, axis, params.unit, source, target);
    return gpu_add_walk(call, &walk, 1,
                        GPU_DISPATCH({"copy", GPU_THREADS}, {source, target}, GPU_PARAMS(params), .takes_parts = true));
}
