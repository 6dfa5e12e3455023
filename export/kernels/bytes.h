#pragma once
#include "base.h"

/* A byte b stands for the real number ((b ^ flip) - zero) * scale: `flip` is 128 for a signed one, and 0 otherwise. */
typedef struct model_encoding {
    float scale;
    int32_t flip, zero;
} model_encoding;

/* ---- Definitions ---- */

INLINE float decoded(uint8_t byte, const model_encoding *encoding) {
    return (float)((byte ^ encoding->flip) - encoding->zero) * encoding->scale;
}

/* The nearest integer in [low, high], ties going to the even one. Adding 1.5 * 2^23 leaves it in the low bits. */
INLINE int32_t rounded_within(float value, float low, float high) {
    const float raised = (value < low ? low : value > high ? high : value) + 12582912.0F;
    int32_t bits;
    memcpy(&bits, &raised, sizeof bits);
    return bits - 0x4B400000;
}
