#include "simd/vector.h"

#ifdef HAS_QUADS
#define ACCUMULATE accumulate_quads
#define MULTIPLY SIMD(multiply_quads)
#include "simd/multiply_integers.h"
#endif
