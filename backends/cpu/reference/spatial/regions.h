/* Where RoiAlign samples. */
#pragma once

#include <fovea/plugin.h>

/* A region's bins on one axis. */
typedef struct region_axis {
    int64_t extent, samples;
    double start, size;
} region_axis;

/* The two pixels that a sample blends on one axis. */
typedef struct region_taps {
    int64_t indices[2];
    double weights[2];
} region_taps;

/* Gives the rows and then the columns. Refuses a bad batch index, and a region that is not finite or is vast. */
fv_status reference_region(const fv_call *call, int64_t region, region_axis axes[2]);

/* A sample more than a pixel outside has no weight. */
static inline region_taps region_sample(const region_axis *axis, int64_t bin, int64_t sample) {
    const double x = axis->start + ((double)bin + ((double)sample + 0.5) / (double)axis->samples) * axis->size;
    if (x < -1 || x > (double)axis->extent) return (region_taps){{0}};
    const int64_t last = axis->extent - 1, first = fv_min((int64_t)x, last);
    const double fraction = x > 0 && first < last ? x - (double)first : 0;
    return (region_taps){{fv_max(first, 0), fv_min(fv_max(first, 0) + 1, last)}, {1 - fraction, fraction}};
}
