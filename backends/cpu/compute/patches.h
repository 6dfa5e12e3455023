/* Makes what a filter reads for each output a row of its own. */
#pragma once

#include "compute/window.h"

/* Sizes are in bytes. */
typedef struct {
    const cpu_window *window;
    const void *input; /* NULL to write only the taps that fall in the padding */
    int64_t pixel_size;
    int64_t tap_size; /* how much of a pixel is read */
    int64_t row_size;
    uint8_t padding;    /* each byte of it */
    const cpu_isa *isa; /* NULL, or one to copy with: where all is in floats, and parts of vectors are cheap */
} cpu_patches;

/* For `count` outputs from `pixel` on. */
void cpu_copy_patches(const cpu_patches *patches, int64_t pixel, int64_t count, void *rows);

/* The same rows as lists of pointers into the input. */
typedef struct {
    const cpu_window *window;
    const float *input, *zeros;
    int64_t channels, taps; /* several runs of one tap count as several taps */
    int64_t runs_a_tap;
    const float **rows; /* [pixels][taps] */
} cpu_gathering;

void cpu_gather_rows(const cpu_gathering *g, int64_t pixel, int64_t count);
