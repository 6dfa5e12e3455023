/* What Winograd's transforms of floats and of integers share. */
#pragma once

#include "simd/vector.h"

enum { LARGEST = CPU_WIDEST_EDGE + 2 };

#define FORM(height, width) ((height)*LARGEST + (width))

/* Kept as a loop: unrolled, its dozens of addresses would be hoisted and spilled. */
#define LOOP(index, count) _Pragma("GCC unroll 1") for (int64_t index = 0; index < (count); index++)
#define EACH(index, count) UNROLLED for (int index = 0; index < (count); index++)

/* F(2, 3) along one axis, for vectors of any type. */
#define SMALL_INPUT_TRANSFORM(d, out)                                                                                  \
    ((out)[0] = (d)[0] - (d)[2], (out)[1] = (d)[1] + (d)[2], (out)[2] = (d)[2] - (d)[1], (out)[3] = (d)[3] - (d)[1])
#define SMALL_OUTPUT_TRANSFORM(m, out) ((out)[0] = (m)[0] + ((m)[1] + (m)[2]), (out)[1] = (m)[1] - (m)[2] + (m)[3])
