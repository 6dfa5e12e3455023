#define INTEGERS true
#define MULTIPLY SIMD(multiply_integers)
#include "simd/multiply.h"
