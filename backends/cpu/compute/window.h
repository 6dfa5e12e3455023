/* The geometry of a sliding window over a dense channels-last tensor. */
#pragma once

#include "simd/routines.h"

enum { CPU_AXES = 3 }; /* depth, height, width: a tensor with fewer has leading axes of 1 */

/* Tap k of output i reads input i * stride - pad + k * dilation, where that lies inside. */
typedef struct {
    int64_t batch;
    int64_t input[CPU_AXES], output[CPU_AXES];
    int64_t kernel[CPU_AXES], stride[CPU_AXES], dilation[CPU_AXES], pad[CPU_AXES];
    int64_t ring; /* if not 0, only so many input rows are stored, row y in place y modulo `ring` */
} cpu_window;

/* One row of pixels. */
typedef struct {
    int64_t image, z, y;
} cpu_line;

static inline int64_t cpu_volume(const int64_t extents[CPU_AXES]) { return extents[0] * extents[1] * extents[2]; }

static inline int64_t cpu_line_count(const cpu_window *w) { return w->batch * w->output[0] * w->output[1]; }

static inline cpu_line cpu_line_at(const cpu_window *w, int64_t index) {
    int64_t plane = index / w->output[1];
    return (cpu_line){plane / w->output[0], plane % w->output[0], index % w->output[1]};
}

static inline int64_t cpu_tap_position(const cpu_window *w, int axis, int64_t output, int64_t tap) {
    return output * w->stride[axis] - w->pad[axis] + tap * w->dilation[axis];
}

static inline bool cpu_inside(int64_t position, int64_t extent) { return (uint64_t)position < (uint64_t)extent; }

/* The first pixel of a row of the input, or -1 where that row is padding. */
static inline int64_t cpu_line_start(const cpu_window *w, cpu_line line) {
    if (!cpu_inside(line.z, w->input[0]) || !cpu_inside(line.y, w->input[1])) return -1;
    return (w->ring ? line.y % w->ring : (line.image * w->input[0] + line.z) * w->input[1] + line.y) * w->input[2];
}

/* Likewise for the row that a row of taps reads for the output `line`. */
static inline int64_t cpu_input_line(const cpu_window *w, cpu_line line, int64_t tap_z, int64_t tap_y) {
    return cpu_line_start(
        w, (cpu_line){line.image, cpu_tap_position(w, 0, line.z, tap_z), cpu_tap_position(w, 1, line.y, tap_y)});
}

static inline int64_t cpu_output_pixel(const cpu_window *w, cpu_line line, int64_t x) {
    return ((line.image * w->output[0] + line.z) * w->output[1] + line.y) * w->output[2] + x;
}
