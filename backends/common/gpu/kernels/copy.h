/* The kernels that move elements, `unit` bytes at a time. */
#include "walk.h"

/* The walk's operands are the source and the target. */
STRUCT(copy_params) {
    walk_params walk;
    int unit;
};

#define TRANSPOSE_TILE 32

/* For each element of the walk, a matrix whose rows are contiguous in the source and whose columns are in the target.
 */
STRUCT(transpose_params) {
    walk_params walk;
    int rows, columns;
    int source_step, target_step;
};

/* [outer, extent, inner] becomes [outer, indices, inner]. */
STRUCT(gather_params) {
    int count;
    int extent, indices, inner;
    int unit, index_type;
};

#define PAD_AXES 6

/* From the innermost axis: `kept` elements of the source, `steps` apart, lie after `before` elements of padding. */
STRUCT(pad_params) {
    int count, start;
    int mode, unit, has_value;
    int extents[PAD_AXES], kept[PAD_AXES], before[PAD_AXES], steps[PAD_AXES];
};
