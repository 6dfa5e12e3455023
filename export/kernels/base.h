#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* ---- Definitions ---- */

/* For what inner loops call, also where the compiler is told to save space. */
#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline, unused))
#else
#define INLINE static inline
#endif
