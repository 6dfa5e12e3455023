/* gpu.Formula: several elementwise operators in one pass over memory, in float32. See kernels/formula.h. */
#ifndef FOVEA_GPU_OPS_FORMULA_H
#define FOVEA_GPU_OPS_FORMULA_H

#include "gpu.h"
#include "kernels/dialect.h"

#include "kernels/formula.h"

typedef struct fv_formula_attrs {
    size_t struct_size;
    fv_ints steps;
    fv_floats alphas, betas;
    int64_t dtype;
} fv_formula_attrs;
#define fv_formula_defaults

extern const fv_operator_type gpu_formula_type;

/* Whether the kernel can broadcast those operands, which end with NULL if there are fewer than the most. */
bool gpu_formula_broadcasts(const fv_shape *result, fv_tensor *const operands[FORMULA_OPERANDS]);

#endif
