/* The sum of two quantised tensors is defined by five roundings and a division. A cpu_byte_sum takes two fused
 * multiplications, and there are few enough pairs of bytes to prove that it gives the same. */
#pragma once

#include "simd/routines.h"

/* What `add_bytes` takes. */
typedef struct {
    cpu_encoding encodings[3];
    int32_t low, high;
} cpu_byte_addition;

/* Finds coefficients that give the addition's byte for every pair, on this instruction set. They ignore `b` if its
 * scale is 0. False if there are none nearby, as when the scales are in a simple ratio so that many sums are nearly
 * ties, or if `count` sums are too few to repay the search. */
bool cpu_fit_byte_sum(const cpu_isa *isa, const cpu_byte_addition *addition, int64_t count, cpu_byte_sum *sum);
