/* A thread's place in three strided operands. The host's side is in ops/walk.h. */
#ifndef FOVEA_GPU_KERNELS_WALK_H
#define FOVEA_GPU_KERNELS_WALK_H

#define WALK_AXES 6

/* Axes run from the innermost. The outermost needs no extent. */
STRUCT(walk_params) {
    int count;
    int first; /* the dense index of element 0 */
    int extents[WALK_AXES - 1];
    int starts[3];
    int steps[3 * WALK_AXES];
};

#ifdef KERNEL
/* As walk_to(), but moving along the outermost axis alone, to `position`. */
FUNCTION ivec4 walk_outermost(walk_params walk, int i, int position) {
    return IVEC4(walk.starts[0], walk.starts[1], walk.starts[2], walk.first + i) +
           IVEC4(walk.steps[3 * WALK_AXES - 3], walk.steps[3 * WALK_AXES - 2], walk.steps[3 * WALK_AXES - 1], 0) *
               position;
}

/* The index of element i in each operand, and in .w that in a dense one. */
FUNCTION ivec4 walk_to(walk_params walk, int i) {
    ivec4 at = IVEC4(0, 0, 0, 0);
    uint rest = UINT(i);
    UNROLL for (int axis = 0; axis < WALK_AXES - 1; axis++) {
        uint extent = UINT(walk.extents[axis]);
        if (extent > 1u) {
            uint outer = rest / extent;
            at += IVEC4(walk.steps[3 * axis], walk.steps[3 * axis + 1], walk.steps[3 * axis + 2], 0) *
                  INT(rest - outer * extent);
            rest = outer;
        }
    }
    return at + walk_outermost(walk, i, INT(rest));
}
#endif

#endif
