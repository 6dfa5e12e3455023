#include "walk.h"

/* Operations below 16 are the kinds of activation. Those up to LAST_WIDE_OPERATION also have a form on vectors. */
#define OPERATION_CAST 0
#define OPERATION_ADD 16
#define OPERATION_SUBTRACT 17
#define OPERATION_MULTIPLY 18
#define OPERATION_DIVIDE 19
#define OPERATION_MAXIMUM 20
#define OPERATION_MINIMUM 21
#define OPERATION_PRELU 22
#define OPERATION_CLIP 23
#define OPERATION_RELU 24
#define LAST_WIDE_OPERATION 24
#define OPERATION_ABSOLUTE 25
#define OPERATION_NEGATE 26
#define OPERATION_FLOOR 27
#define OPERATION_CEIL 28
#define OPERATION_ROUND 29
#define OPERATION_RECIPROCAL 30
#define OPERATION_ROOT 31
#define OPERATION_EXPONENTIAL 32
#define OPERATION_LOGARITHM 33
#define OPERATION_SINE 34
#define OPERATION_COSINE 35
#define OPERATION_ERROR_FUNCTION 36
#define OPERATION_ELU 37
#define OPERATION_SOFTPLUS 38
#define OPERATION_MISH 39
#define OPERATION_POWER 40
#define OPERATION_EQUAL 41
#define OPERATION_LESS 42
#define OPERATION_LESS_OR_EQUAL 43
#define OPERATION_GREATER 44
#define OPERATION_GREATER_OR_EQUAL 45
#define OPERATION_WHERE 46

STRUCT(elementwise_params) {
    walk_params walk;
    int operation;
    int types; /* four bits each: of the three operands, 0 for an absent one, and of the result */
    float alpha, beta;
};

/* Values of the kernel's constant. In FORM_WIDE the walk counts fours, and an operand whose type has REPEATED_BIT, at
 * its own shift, gives one element to all four. */
#define FORM_REAL 0
#define FORM_WIDE 1
#define FORM_INTEGER 2
#define REPEATED_BIT 0x10000
