#define ACCUMULATE accumulate_pairs
#define MULTIPLY SIMD(multiply_pairs)
#include "simd/multiply_integers.h"
