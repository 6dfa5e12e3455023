#define ACCUMULATE accumulate_pairs
#define HAS_BARE_TILES true
#define MULTIPLY SIMD(multiply_pairs)
#include "simd/multiply_integers.h"
