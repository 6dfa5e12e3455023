/* GridSample and RoiAlign. */
#include "../shape/elements.h"
#include "regions.h"

#include <fovea/ops/spatial.h>
#include <math.h>

enum { MOST_TAPS = 4 };
#define FARTHEST 0x1p60

/* The elements that one coordinate blends on its axis. */
typedef struct axis_taps {
    int64_t indices[MOST_TAPS]; /* -1 for a zero outside the input */
    double weights[MOST_TAPS];
} axis_taps;

/* ---- GridSample ---- */

static int64_t padded_index(const fv_grid_sample_attrs *attrs, int64_t index, int64_t extent) {
    if (index >= 0 && index < extent) return index;
    if (attrs->padding_mode == FV_SAMPLE_ZEROS) return -1;
    if (attrs->padding_mode == FV_SAMPLE_BORDER || extent == 1) return index < 0 ? 0 : extent - 1;
    /* The mirrors stand at -1 and 1: on the corner pixels, or just outside them. */
    const int64_t period = 2 * (extent - attrs->align_corners), folded = index - fv_floor_div(index, period) * period;
    return folded < extent ? folded : period - folded - !attrs->align_corners;
}

static double cubic_weight(double distance) {
    const double a = -0.75;
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return a * (((distance - 5) * distance + 8) * distance - 4);
}

static int64_t tap_count(int64_t mode) {
    return (int64_t[]){[FV_NEAREST] = 1, [FV_LINEAR] = 2, [FV_CUBIC] = MOST_TAPS}[mode];
}

/* `single` repeats the rounding of a float32 grid, which decides ties between nearest neighbours. */
static axis_taps taps_at(const fv_grid_sample_attrs *attrs, double normalised, int64_t extent, bool single) {
    const double shifted = single ? (float)(normalised + 1) : normalised + 1;
    const double stretched = shifted * (double)(extent - attrs->align_corners);
    const double unbounded = ((single ? (float)stretched : stretched) - !attrs->align_corners) / 2;
    const double x = fmin(fmax(unbounded, -FARTHEST), FARTHEST);
    const double first = attrs->mode == FV_NEAREST ? nearbyint(x) : floor(x) - (attrs->mode == FV_CUBIC);
    axis_taps taps = {.weights = {1}};
    for (int64_t i = 0; i < tap_count(attrs->mode); i++) {
        const double distance = fabs(x - first - (double)i);
        taps.indices[i] = padded_index(attrs, (int64_t)first + i, extent);
        if (attrs->mode != FV_NEAREST)
            taps.weights[i] = attrs->mode == FV_CUBIC ? cubic_weight(distance) : 1 - distance;
    }
    return taps;
}

/* The pixel and the weight of one combination of taps; the pixel is -1 outside the input. */
static int64_t combine_taps(const fv_shape *x, const axis_taps taps[], const int64_t chosen[], double *weight) {
    int64_t pixel = 0;
    *weight = 1;
    for (int64_t i = 0; i < x->rank - 2; i++) {
        if (taps[i].indices[chosen[i]] < 0) return -1;
        pixel = pixel * x->dims[2 + i] + taps[i].indices[chosen[i]];
        *weight *= taps[i].weights[chosen[i]];
    }
    return pixel;
}

/* Samples every channel of one image at one point. */
static void sample_point(const fv_call *call, int64_t image, int64_t point, int64_t points) {
    const fv_node *node = fv_call_node(call);
    const fv_grid_sample_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, 0);
    const fv_dtype dtype = fv_input_dtype(node, 0), grid_dtype = fv_input_dtype(node, 1);
    const int64_t axes = x->rank - 2, channels = x->dims[1], pixels = stride_of(x, 1);
    const char *input = (const char *)fv_call_input(call, 0) + image * channels * pixels * fv_dtype_size(dtype);
    axis_taps taps[FV_MAX_RANK];
    int64_t chosen[FV_MAX_RANK] = {0}, counts[FV_MAX_RANK] = {0};
    for (int64_t i = 0; i < axes; i++) {
        /* A point lists its coordinates from the last axis to the first. */
        const double normalised =
            read_real(fv_call_input(call, 1), grid_dtype, (image * points + point + 1) * axes - 1 - i);
        taps[i] = taps_at(attrs, normalised, x->dims[2 + i], grid_dtype != FV_F64);
        counts[i] = tap_count(attrs->mode);
    }
    double *sums = fv_call_scratch(call), weight = 0;
    reference_fill(sums, channels, sizeof *sums, NULL);
    do {
        const int64_t pixel = combine_taps(x, taps, chosen, &weight);
        for (int64_t c = 0; pixel >= 0 && c < channels; c++)
            sums[c] += weight * read_real(input, dtype, c * pixels + pixel);
    } while (next_position(chosen, counts, axes));
    void *output = fv_call_output(call, 0);
    for (int64_t c = 0; c < channels; c++) write_real(output, dtype, (image * channels + c) * points + point, sums[c]);
}

static fv_status reserve_channels(fv_call *call) {
    fv_call_reserve_scratch(call, (size_t)fv_input_shape(fv_call_node(call), 0)->dims[1] * sizeof(double));
    return FV_OK;
}

static fv_status grid_sample(const fv_call *call) {
    const fv_shape *y = fv_output_shape(fv_call_node(call), 0);
    for (int64_t image = 0, points = stride_of(y, 1); image < y->dims[0]; image++)
        for (int64_t point = 0; point < points; point++) sample_point(call, image, point, points);
    return FV_OK;
}

/* ---- RoiAlign ---- */

/* On an axis, a region has at most this many samples for each pixel of the image and each bin. */
enum { MOST_DENSITY = 32 };

static fv_status bins_of(const fv_call *call, int64_t region, int64_t axis, region_axis *result) {
    const fv_node *node = fv_call_node(call);
    const fv_roi_align_attrs *attrs = fv_node_attrs(node);
    const bool half_pixel = attrs->coordinate_transformation_mode == FV_ROI_HALF_PIXEL;
    const int64_t corner = 4 * region + 3 - axis;
    const double start = read_real(fv_call_input(call, 1), fv_input_dtype(node, 1), corner) * attrs->spatial_scale;
    const double end = read_real(fv_call_input(call, 1), fv_input_dtype(node, 1), corner + 2) * attrs->spatial_scale;
    const double size =
        (half_pixel ? end - start : fmax(end - start, 1)) / (double)fv_output_shape(node, 0)->dims[axis];
    const double samples = attrs->sampling_ratio > 0 ? (double)attrs->sampling_ratio : ceilf((float)size);
    const double count = (double)fv_output_shape(node, 0)->dims[axis];
    const double most = MOST_DENSITY * ((double)fv_input_shape(node, 0)->dims[axis] + count);
    FV_REQUIRE(isfinite(end - start) && samples * count <= most, "region %lld is too large to sample, or not finite",
               (long long)region);
    *result = (region_axis){fv_input_shape(node, 0)->dims[axis], (int64_t)fmax(samples, 0),
                            half_pixel ? start - 0.5 : start, size};
    return FV_OK;
}

fv_status reference_region(const fv_call *call, int64_t region, region_axis axes[2]) {
    const int64_t image = ((const int64_t *)fv_call_input(call, 2))[region];
    const int64_t batch = fv_input_shape(fv_call_node(call), 0)->dims[0];
    FV_REQUIRE(image >= 0 && image < batch, "batch index %lld is out of range for %lld images", (long long)image,
               (long long)batch);
    FV_TRY(bins_of(call, region, 2, &axes[0]));
    return bins_of(call, region, 3, &axes[1]);
}

/* As ONNX defines it, the maximum is over weighted corners rather than over interpolated samples. */
static double pool_bin(const fv_call *call, int64_t plane, const region_axis axes[2], const int64_t bin[2]) {
    const fv_node *node = fv_call_node(call);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const void *input = fv_call_input(call, 0);
    if (!axes[0].samples || !axes[1].samples) return 0;
    double sum = 0, largest = -INFINITY;
    for (int64_t i = 0; i < axes[0].samples; i++) {
        const region_taps rows = region_sample(&axes[0], bin[0], i);
        for (int64_t j = 0; j < axes[1].samples; j++) {
            const region_taps columns = region_sample(&axes[1], bin[1], j);
            for (int corner = 0; corner < 4; corner++) {
                const int64_t pixel =
                    (plane * axes[0].extent + rows.indices[corner / 2]) * axes[1].extent + columns.indices[corner % 2];
                const double term =
                    rows.weights[corner / 2] * columns.weights[corner % 2] * read_real(input, dtype, pixel);
                sum += term;
                if (term > largest) largest = term;
            }
        }
    }
    if (((const fv_roi_align_attrs *)fv_node_attrs(node))->mode == FV_ROI_MAX) return largest;
    return sum / (double)(axes[0].samples * axes[1].samples);
}

static fv_status roi_align(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *y = fv_output_shape(node, 0);
    const int64_t *images = fv_call_input(call, 2);
    for (int64_t region = 0, next = 0; region < y->dims[0]; region++) {
        region_axis axes[2];
        FV_TRY(reference_region(call, region, axes));
        int64_t position[3] = {0}; /* channel, row, column */
        do {
            const double value = pool_bin(call, images[region] * y->dims[1] + position[0], axes, position + 1);
            write_real(fv_call_output(call, 0), fv_output_dtype(node, 0), next++, value);
        } while (next_position(position, y->dims + 1, 3));
    }
    return FV_OK;
}

/* clang-format off */
KERNELS(sample,
    {.op = "GridSample", .prepare = reserve_channels, .run = grid_sample},
    {.op = "RoiAlign", .run = roi_align});
/* clang-format on */
