#pragma once
#include "base.h"

typedef struct model_activation {
    float (*function)(float x, float alpha, float beta); /* NULL for none */
    float alpha, beta;
} model_activation;

/* ---- Definitions ---- */

static inline float clamped(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

static inline float activated(const model_activation *activation, float x) {
    return activation->function ? activation->function(x, activation->alpha, activation->beta) : x;
}
