/* The shapes of the tiles of a product, in rows by vectors. */
#pragma once

#include "simd/vector.h"

#define EACH_HEIGHT(X, parts) X(1, parts) X(2, parts) X(3, parts) X(4, parts) X(5, parts) X(6, parts)
#if PANEL_VECTORS == 2
#define EACH_SHAPE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#else
#define EACH_SHAPE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#endif

/* The last rows are shared out evenly: a tile of few rows would wait on its own sums. */
static inline int64_t next_height(int64_t rows) {
    return rows < (int64_t)CPU_TILE_ROWS * CPU_TILE_ROWS ? (int)rows / (int)cpu_ceil_div(rows, CPU_TILE_ROWS)
                                                         : CPU_TILE_ROWS;
}
