#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

/* To nearest, with ties to even. */
static inline uint16_t cpu_bfloat_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}
