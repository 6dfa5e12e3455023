/* The best few of many floats, in order. */
#pragma once

#include "simd/routines.h"

/* The lesser key is the better, and of equals the earlier. */
typedef struct {
    uint32_t key, index;
} cpu_ranked;

typedef struct {
    int64_t count, stride; /* at most UINT32_MAX values, so far apart */
    int64_t wanted;
    bool largest;       /* a NaN is larger than any number */
    const float *floor; /* if not NULL, only values above it take part */
} cpu_ranking;

/* The entries of scratch that cpu_rank() needs. */
int64_t cpu_rank_room(const cpu_ranking *ranking);
/* Leaves at most `wanted` at the start of `scratch`, and counts them. */
int64_t cpu_rank(const cpu_ranking *ranking, const float *values, cpu_ranked *scratch);
