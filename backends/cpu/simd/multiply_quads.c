#include "simd/vector.h"

#ifdef HAS_QUADS
#define ACCUMULATE accumulate_quads
#define HAS_BARE_TILES false
#define MULTIPLY SIMD(multiply_quads)
#include "simd/multiply_integers.h"
#endif
