/* Rows that are shorter than a vector, and follow one another, are taken as fewer long ones. */
#pragma once

#include "simd/vector.h"

/* How many together fill whole vectors; 1 where that would not pay. */
TEMPLATE int64_t rows_to_join(int64_t rows, int64_t columns) {
    return columns > 0 && columns < LANES && rows >= (int64_t)2 * LANES ? LANES / (columns & -columns) : 1;
}
