/* Lines of samples, to and from doubles. */
#ifndef IO_LINES_H
#define IO_LINES_H

#include "boxes.h"

#include <math.h>

/* Lines are worked on so many samples at a time, which stay in the nearest cache. */
enum { BATCH = 1024 };

/* Elements `first`, `first + stride` and so on of an array. */
typedef struct line {
    void *data;
    fv_dtype dtype;
    int64_t first, stride;
} line;

/* From an index of a block, along an axis that may be NO_AXIS. */
line line_at(const block *memory, const int64_t index[], int axis);
static inline line line_moved(line samples, int64_t distance) {
    samples.first += distance;
    return samples;
}

typedef fv_status line_visitor(void *user, const block *memory, const int64_t index[], int along, int64_t count);
/* Cuts a box into lines of at most BATCH, along any axis but `skipped`. */
fv_status block_visit_lines(const block *memory, const fv_region *box, int skipped, line_visitor *visit, void *user);

void line_load(line samples, int64_t count, double *values);
/* Integers are rounded and saturate, and NaN becomes 0. */
void line_store(line samples, int64_t count, const double *values);
/* Pixels of 8 or 16 bits to float32, as `factor * value + offset`: what nearly every image does, in one loop. */
void line_from_pixels(line samples, double factor, double offset, line target, int64_t count);

typedef struct pixel_scale {
    float factor, offset;
    float low, high;    /* of the results that need no closer look */
    float black, white; /* at which they are clipped */
} pixel_scale;

/* The reverse, into a dense line. False if any result is NaN or out of the scale's range. */
bool line_to_pixels(line source, pixel_scale scale, line target, int64_t count);
/* Each pixel of the target becomes the rounded mean of two neighbours in each of 1, 2, 4 or 8 lines. */
void line_halve_pixels(const line lines[], int line_count, line target, int64_t count);
/* Refuses a value that does not fit. */
fv_status line_copy_integers(line source, line target, int64_t count);

/* Of an integer type; 1 and 0 for a real one. */
double largest_of(fv_dtype dtype);
double least_of(fv_dtype dtype);
/* What `value` reads as once it is stored. */
double as_stored(fv_dtype dtype, double value);

/* NaN never is data. `no_data` is as_stored(), or NaN if there is no such value. */
static inline bool is_missing(double value, double no_data) { return value == no_data || isnan(value); }
double no_data_of(const fv_description *description);

#endif
