/* Where the rows of a matrix lay before some moves, such as rolls and the partition of an image into windows. */
#pragma once

#include "simd/routines.h"

enum { CPU_MOST_MOVES = 4, CPU_MOST_MOVED_AXES = 6 };

/* Position i comes from position (first + i) modulo `period`, of those that are `stride` rows apart. */
typedef struct {
    uint32_t extent, stride, first, period;
} cpu_moved_axis;

typedef struct {
    int32_t moves, ranks[CPU_MOST_MOVES];
    cpu_moved_axis axes[CPU_MOST_MOVES][CPU_MOST_MOVED_AXES]; /* from the last move, and from its innermost axis */
} cpu_row_map;

/* Adds an outer axis to the move after the map's `moves`. False if there is no room. */
bool cpu_add_moved_axis(cpu_row_map *map, cpu_moved_axis axis);

/* Lists `count` rows from `first`, of `width` floats each. */
void cpu_map_rows(const cpu_row_map *map, const float *source, int64_t width, int64_t first, int64_t count,
                  const float **rows);
