#define INTEGERS false
#define MULTIPLY SIMD(multiply)
#include "simd/multiply.h"
