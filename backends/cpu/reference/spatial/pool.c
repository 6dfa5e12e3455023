#include "taps.h"

#include <math.h>

typedef struct pooling {
    const fv_pool_attrs *attrs;
    row_walk rows;
    fv_dtype dtype;
    const void *input;
    void *output;
    int64_t *indices;
    /* For the current row of the current channel: */
    int64_t first_input, first_output;
    double *values;
    int64_t *sources;
} pooling;

static fv_status pool(const fv_call *call, void (*pool_row)(pooling *job)) {
    const fv_node *node = fv_call_node(call);
    pooling job = {.attrs = fv_node_attrs(node),
                   .rows = reference_rows(node, false),
                   .dtype = fv_input_dtype(node, 0),
                   .input = fv_call_input(call, 0),
                   .output = fv_call_output(call, 0),
                   .indices = fv_output_used(node, 1) ? fv_call_output(call, 1) : NULL,
                   .values = fv_call_scratch(call)};
    job.sources = (int64_t *)fv_call_scratch(call) + job.rows.width;
    for (int64_t plane = 0; plane < job.rows.window.batch * job.rows.window.input_channels; plane++) {
        job.first_input = plane * job.rows.input_pixels;
        do {
            pool_row(&job);
            for (int64_t i = 0; i < job.rows.width; i++)
                write_real(job.output, job.dtype, job.first_output++, job.values[i]);
        } while (reference_next_row(&job.rows));
    }
    return FV_OK;
}

static double tapped(const pooling *job, const tap_run *run, int64_t i) {
    return read_real(job->input, job->dtype, job->first_input + run->input + i * run->input_step);
}

static int64_t column_major(const fv_window *window, int64_t pixel) {
    int64_t index = 0;
    for (int64_t i = window->rank - 1; i >= 0; i--) {
        index = index * window->axes[i].input + pixel % window->axes[i].input;
        pixel /= window->axes[i].input;
    }
    return index;
}

/* The first of equals wins, and so does NaN. A window with no element gives minus infinity, at index -1. */
static void max_row(pooling *job) {
    reference_fill(job->values, job->rows.width, sizeof(double), &(double){-INFINITY});
    reference_fill(job->sources, job->rows.width, sizeof(int64_t), &(int64_t){-1});
    for (tap_run run; reference_next_run(&job->rows, &run);) {
        for (int64_t i = 0, to = run.output; i < run.count; i++, to++) {
            const double value = tapped(job, &run, i);
            if (value <= job->values[to] && job->sources[to] >= 0) continue;
            if (isnan(job->values[to])) continue;
            job->values[to] = value;
            job->sources[to] = run.input + i * run.input_step;
        }
    }
    for (int64_t i = 0; job->indices && i < job->rows.width; i++) {
        int64_t pixel = job->sources[i];
        if (pixel >= 0 && job->attrs->storage_order) pixel = column_major(&job->rows.window, pixel);
        job->indices[job->first_output + i] = pixel < 0 ? -1 : job->first_input + pixel;
    }
}

/* Declared padding may count, but never the overhang of ceil_mode. */
static double counted_taps(const fv_window_axis *axis, int64_t position, bool with_padding) {
    const int64_t start = position * axis->stride - axis->pad_begin;
    const int64_t begin = with_padding ? start : 0, end = axis->input + (with_padding ? axis->pad_end : 0);
    if (start >= begin && start + (axis->kernel - 1) * axis->dilation < end) return (double)axis->kernel;
    const int64_t first = fv_max(fv_ceil_div(begin - start, axis->dilation), 0);
    return (double)fv_max(fv_min(fv_ceil_div(end - start, axis->dilation), axis->kernel) - first, 0);
}

static void average_row(pooling *job) {
    const fv_window *window = &job->rows.window;
    const bool with_padding = job->attrs->count_include_pad;
    reference_fill(job->values, job->rows.width, sizeof(double), NULL);
    for (tap_run run; reference_next_run(&job->rows, &run);)
        for (int64_t i = 0; i < run.count; i++) job->values[run.output + i] += tapped(job, &run, i);
    double rows = 1;
    for (int64_t i = 0; i < window->rank - 1; i++)
        rows *= counted_taps(&window->axes[i], job->rows.row[i], with_padding);
    for (int64_t i = 0; i < job->rows.width; i++) {
        const double count = rows * counted_taps(&window->axes[window->rank - 1], i, with_padding);
        if (count > 0) job->values[i] /= count;
    }
}

static void norm_row(pooling *job) {
    const double p = (double)job->attrs->p;
    reference_fill(job->values, job->rows.width, sizeof(double), NULL);
    for (tap_run run; reference_next_run(&job->rows, &run);)
        for (int64_t i = 0; i < run.count; i++) job->values[run.output + i] += pow(fabs(tapped(job, &run, i)), p);
    for (int64_t i = 0; i < job->rows.width; i++) job->values[i] = pow(job->values[i], 1 / p);
}

static fv_status max_pool(const fv_call *call) { return pool(call, max_row); }
static fv_status average_pool(const fv_call *call) { return pool(call, average_row); }
static fv_status lp_pool(const fv_call *call) { return pool(call, norm_row); }

/* Indices count in the output, whatever its shape: they come from pooling a tensor of that shape. */
static fv_status max_unpool(const fv_call *call) {
    const int64_t *indices = fv_call_input(call, 1), limit = fv_call_output_elements(call, 0);
    const size_t size = element_size(call);
    const char *input = fv_call_input(call, 0);
    char *output = fv_call_output(call, 0);
    reference_fill(output, limit, size, NULL);
    for (int64_t i = 0, count = fv_shape_count(fv_input_shape(fv_call_node(call), 0)); i < count; i++) {
        FV_REQUIRE(indices[i] >= 0 && indices[i] < limit, "index %lld is out of range for an output of %lld elements",
                   (long long)indices[i], (long long)limit);
        copy_element(output + indices[i] * size, input + i * size, size);
    }
    return FV_OK;
}

/* clang-format off */
KERNELS(pool,
    {.op = "MaxPool", .prepare = reference_reserve_row, .run = max_pool},
    {.op = "AveragePool", .prepare = reference_reserve_row, .run = average_pool},
    {.op = "LpPool", .prepare = reference_reserve_row, .run = lp_pool},
    {.op = "MaxUnpool", .run = max_unpool});
/* clang-format on */
