/* The shapes of the tiles of a product, in rows by vectors. */
#pragma once

#include "simd/vector.h"

#define EACH_HEIGHT(X, parts) X(1, parts) X(2, parts) X(3, parts) X(4, parts) X(5, parts) X(6, parts)
#if PANEL_VECTORS == 2
#define EACH_SHAPE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#else
#define EACH_SHAPE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#endif
