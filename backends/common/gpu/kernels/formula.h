/* A chain of elementwise operations. Its value starts as operand 0, and each step changes it. */
#include "elementwise.h"

#define FORMULA_OPERANDS 7
#define FORMULA_STEPS 7

/* A step is an operation, plus STEP_OPERAND times its other operand, plus STEP_REVERSED if that comes first. */
#define STEP_OPERAND 256
#define STEP_REVERSED 4096
#define OWN_VALUE FORMULA_OPERANDS /* as the other operand */

/* The result is [outer, middle, inner], counting fours along the last in the wide form. */
STRUCT(formula_params) {
    int count, middle, inner;
    int outer_steps[FORMULA_OPERANDS], middle_steps[FORMULA_OPERANDS];
    float alphas[FORMULA_STEPS], betas[FORMULA_STEPS];
};
