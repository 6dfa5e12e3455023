/* Resize, from the outermost axis inwards: an output position on one axis picks or blends slabs of the input, and the
 * result is resized on the next. So only one slab for each axis is held. */
#include "../shape/elements.h"

#include <fovea/ops/spatial.h>
#include <math.h>

typedef struct level {
    fv_resize_axis axis;
    int64_t input_slab, output_slab; /* elements */
    int64_t *indices;                /* the first is -1 where the output is extrapolated */
    double *weights, *blend;
} level;

typedef struct resizing {
    level levels[FV_MAX_RANK];
    int64_t depth; /* the axes after these are unchanged */
    fv_dtype dtype;
    size_t size;
    uint64_t extrapolated; /* an element */
} resizing;

/* Elements of the input, or of a blend. */
typedef struct slab {
    const char *data;
    fv_dtype dtype;
    size_t size;
} slab;

/* Gives the tables their places in `scratch`, unless that is NULL, and counts the 8-byte words that they take. */
static fv_status lay_out(resizing *job, int64_t *scratch, int64_t *words) {
    *words = 0;
    for (level *step = job->levels; step < job->levels + job->depth; step++) {
        if (step->axis.unchanged) continue;
        size_t bytes = 0;
        FV_TRY(fv_shape_bytes(FV_SHAPE(2 * FV_MAX_RANK, step->axis.output, step->axis.taps), FV_I64, &bytes));
        const int64_t entries = step->axis.output * step->axis.taps;
        if (scratch) {
            step->indices = scratch + *words;
            step->weights = (double *)(step->indices + entries);
            step->blend = step->weights + entries;
        }
        *words += 2 * entries + (step->axis.taps > 1 ? step->input_slab : 0);
    }
    return FV_OK;
}

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    resizing *job = fv_call_create_state(call, sizeof *job);
    if (!job) return fv_out_of_memory();
    const fv_shape *input = fv_input_shape(node, 0), *output = fv_output_shape(node, 0);
    for (int64_t i = 0; i < input->rank; i++) {
        job->levels[i] = (level){fv_node_resize_axis(node, i), stride_of(input, i), stride_of(output, i)};
        if (!job->levels[i].axis.unchanged) job->depth = i + 1;
    }
    job->dtype = fv_input_dtype(node, 0);
    job->size = fv_dtype_size(job->dtype);
    fv_store_real(&job->extrapolated, job->dtype, 0,
                  ((const fv_resize_attrs *)fv_node_attrs(node))->extrapolation_value);
    int64_t words = 0;
    size_t bytes = 0;
    FV_TRY(lay_out(job, NULL, &words));
    FV_TRY(fv_shape_bytes(FV_SHAPE(words), FV_I64, &bytes));
    fv_call_reserve_scratch(call, bytes);
    return FV_OK;
}

static void fill_tables(const level *step) {
    for (int64_t i = 0, at = 0; !step->axis.unchanged && i < step->axis.output; i++, at += step->axis.taps)
        if (!fv_resize_taps(&step->axis, i, &step->indices[at], &step->weights[at])) step->indices[at] = -1;
}

static slab slab_at(const level *step, slab source, int64_t position) {
    const int64_t taps = step->axis.taps;
    if (taps == 1) {
        source.data += (step->axis.unchanged ? position : step->indices[position]) * step->input_slab * source.size;
        return source;
    }
    for (int64_t i = 0; i < step->input_slab; i++) {
        double sum = 0;
        for (int64_t at = position * taps; at < (position + 1) * taps; at++)
            sum += step->weights[at] * read_real(source.data, source.dtype, step->indices[at] * step->input_slab + i);
        step->blend[i] = sum;
    }
    return (slab){(const char *)step->blend, FV_F64, sizeof(double)};
}

static void store(const resizing *job, slab source, char *target, int64_t count) {
    if (source.dtype == job->dtype) {
        copy_element(target, source.data, (size_t)count * job->size);
        return;
    }
    const double *blend = (const double *)source.data;
    const bool real = FV_TYPE(job->dtype) & FV_FLOAT_TYPES;
    for (int64_t i = 0; i < count; i++)
        write_real(target, job->dtype, i, real ? blend[i] : floor(blend[i] + FV_RESIZE_ROUNDING));
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the rank */
static void resize_axis(const resizing *job, const level *step, slab source, char *target) {
    const bool last = step + 1 == job->levels + job->depth;
    for (int64_t i = 0; i < step->axis.output; i++, target += step->output_slab * job->size) {
        if (!step->axis.unchanged && step->indices[i * step->axis.taps] < 0) {
            reference_fill(target, step->output_slab, job->size, &job->extrapolated);
        } else if (last) {
            store(job, slab_at(step, source, i), target, step->output_slab);
        } else {
            resize_axis(job, step + 1, slab_at(step, source, i), target);
        }
    }
}

static fv_status resize(const fv_call *call) {
    resizing *job = fv_call_state(call);
    int64_t words = 0;
    FV_TRY(lay_out(job, fv_call_scratch(call), &words));
    for (int64_t i = 0; i < job->depth; i++) fill_tables(&job->levels[i]);
    const slab input = {fv_call_input(call, 0), job->dtype, job->size};
    if (job->depth) {
        resize_axis(job, job->levels, input, fv_call_output(call, 0));
    } else {
        store(job, input, fv_call_output(call, 0), fv_call_output_elements(call, 0));
    }
    return FV_OK;
}

KERNELS(resize, {.op = "Resize", .prepare = prepare, .run = resize});
