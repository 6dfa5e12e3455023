#include "compute/patches.h"

#include "compute/loops.h"

#include <string.h>

static void fill(const cpu_patches *p, char *to, int64_t count, int64_t taps) {
    for (int64_t i = 0; i < count; i++) memset(to + i * p->row_size, p->padding, (size_t)(taps * p->tap_size));
}

/* Copies `taps` neighbouring pixels, from `pixel` on, for each of `count` outputs. */
static void copy(const cpu_patches *p, int64_t pixel, char *to, int64_t count, int64_t taps) {
    const int64_t unit = sizeof(float);
    if (p->isa)
        p->isa->copy_rows((const float *)p->input + pixel * p->pixel_size / unit,
                          p->window->stride[2] * p->pixel_size / unit, (float *)to, p->row_size / unit, count,
                          taps * p->tap_size / unit);
    else if (p->input)
        cpu_copy_blocks((const char *)p->input + pixel * p->pixel_size, p->window->stride[2] * p->pixel_size, to,
                        p->row_size, count, taps * p->tap_size);
}

/* Some neighbouring taps of the input row that begins at pixel `start`. The first output's first is at column `x`. */
static void copy_taps(const cpu_patches *p, int64_t start, int64_t x, int64_t taps, int64_t count, char *to) {
    const int64_t stride = p->window->stride[2], width = p->window->input[2];
    for (int64_t done = 0; count; count -= done, x += done * stride, to += done * p->row_size) {
        const int64_t before = cpu_min(cpu_max(-x, 0), taps),
                      inside = cpu_max(cpu_min(x + taps, width) - cpu_max(x, 0), 0);
        done = inside < taps ? 1 : x + taps + (count - 1) * stride <= width ? count : (width - taps - x) / stride + 1;
        if (before) fill(p, to, done, before);
        if (inside) copy(p, start + x + before, to + before * p->tap_size, done, inside);
        if (before + inside < taps) fill(p, to + (before + inside) * p->tap_size, done, taps - before - inside);
    }
}

void cpu_copy_patches(const cpu_patches *p, int64_t pixel, int64_t count, void *rows) {
    const cpu_window *w = p->window;
    const int64_t together = w->dilation[2] == 1 && p->tap_size == p->pixel_size ? w->kernel[2] : 1;
    for (int64_t done = 0, along = 0; done < count; done += along) {
        const cpu_line line = cpu_line_at(w, (pixel + done) / w->output[2]);
        const int64_t x = (pixel + done) % w->output[2];
        char *to = (char *)rows + done * p->row_size;
        along = cpu_min(count - done, w->output[2] - x);
        for (int64_t z = 0; z < w->kernel[0]; z++) {
            for (int64_t y = 0; y < w->kernel[1]; y++, to += w->kernel[2] * p->tap_size) {
                const int64_t start = cpu_input_line(w, line, z, y);
                if (start < 0) fill(p, to, along, w->kernel[2]);
                for (int64_t tap = 0; start >= 0 && tap < w->kernel[2]; tap += together)
                    copy_taps(p, start, cpu_tap_position(w, 2, x, tap), together, along, to + tap * p->tap_size);
            }
        }
    }
}

/* What one row of taps reads for `count` neighbouring outputs. */
typedef struct {
    const float *line; /* NULL in the padding */
    int64_t x, count;
    int64_t place; /* of the first output's first tap, among those of all rows */
} stretch;

static const float *pixel_at(const cpu_gathering *g, const float *line, int64_t x) {
    return line && cpu_inside(x, g->window->input[2]) ? line + x * g->channels : g->zeros;
}

static void point_at(cpu_gathering g, stretch s) {
    const cpu_window *w = g.window;
    for (int64_t tap = 0, stride = w->stride[2]; tap < w->kernel[2]; tap++) {
        const float **runs = g.rows + s.place + tap * g.runs_a_tap;
        for (int64_t i = 0, x = cpu_tap_position(w, 2, s.x, tap); i < s.count; i++, x += stride)
            runs[i * g.taps] = pixel_at(&g, s.line, x);
    }
}

void cpu_gather_rows(const cpu_gathering *g, int64_t pixel, int64_t count) {
    const cpu_window *w = g->window;
    for (int64_t done = 0; done < count;) {
        const cpu_line line = cpu_line_at(w, (pixel + done) / w->output[2]);
        stretch s = {.x = (pixel + done) % w->output[2], .place = done * g->taps};
        s.count = cpu_min(count - done, w->output[2] - s.x);
        for (int64_t z = 0; z < w->kernel[0]; z++) {
            for (int64_t y = 0; y < w->kernel[1]; y++, s.place += w->kernel[2] * g->runs_a_tap) {
                int64_t start = cpu_input_line(w, line, z, y);
                s.line = start < 0 ? NULL : g->input + start * g->channels;
                point_at(*g, s);
            }
        }
        done += s.count;
    }
}
