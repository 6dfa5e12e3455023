#include "walk.h"

/* Operations below 64 are the kinds of activation. Those up to LAST_WIDE_OPERATION also have a form on vectors. */
#define OPERATION_CAST 0
#define OPERATION_ADD 64
#define OPERATION_SUBTRACT 65
#define OPERATION_MULTIPLY 66
#define OPERATION_DIVIDE 67
#define OPERATION_MAXIMUM 68
#define OPERATION_MINIMUM 69
#define OPERATION_PRELU 70
#define OPERATION_CLIP 71
#define OPERATION_RELU 72
#define LAST_WIDE_OPERATION 72
#define OPERATION_ABSOLUTE 73
#define OPERATION_NEGATE 74
#define OPERATION_FLOOR 75
#define OPERATION_CEIL 76
#define OPERATION_ROUND 77
#define OPERATION_RECIPROCAL 78
#define OPERATION_ROOT 79
#define OPERATION_EXPONENTIAL 80
#define OPERATION_LOGARITHM 81
#define OPERATION_SINE 82
#define OPERATION_COSINE 83
#define OPERATION_ERROR_FUNCTION 84
#define OPERATION_POWER 85
#define OPERATION_EQUAL 86
#define OPERATION_LESS 87
#define OPERATION_LESS_OR_EQUAL 88
#define OPERATION_GREATER 89
#define OPERATION_GREATER_OR_EQUAL 90
#define OPERATION_WHERE 91
#define OPERATION_SIGN 92
#define LAST_USUAL_OPERATION 92
#define OPERATION_TANGENT 93
#define OPERATION_ARC_SINE 94
#define OPERATION_ARC_COSINE 95
#define OPERATION_ARC_TANGENT 96
#define OPERATION_HYPERBOLIC_SINE 97
#define OPERATION_HYPERBOLIC_COSINE 98
#define OPERATION_AREA_SINE 99
#define OPERATION_AREA_COSINE 100
#define OPERATION_AREA_TANGENT 101
#define OPERATION_IS_NAN 102
#define OPERATION_IS_INFINITE 103
#define OPERATION_EXCEEDS 104
#define OPERATION_REMAINDER 105
#define OPERATION_MODULUS 106
#define OPERATION_AND 107
#define OPERATION_OR 108
#define OPERATION_XOR 109
#define OPERATION_COMPLEMENT 110
#define OPERATION_SHIFT_LEFT 111
#define OPERATION_SHIFT_RIGHT 112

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
#define FORM_RARE 3
#define REPEATED_BIT 0x10000
