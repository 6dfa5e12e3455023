#include "resample.h"

#include <math.h>

/* Below this, single precision tells every position apart, and is what other engines round in. */
#define SINGLE_PRECISION_LIMIT 0x1p20
#define LARGEST_POSITION 0x1p61

/* ---- Extents and scales ---- */

static int64_t static_count(const fv_node *node, int port) {
    return fv_node_input(node, port) ? fv_shape_count(fv_input_shape(node, port)) : 0;
}

static double static_real(const fv_node *node, int port, int64_t index) {
    return fv_load_real(fv_input_data(node, port), fv_input_dtype(node, port), index);
}

static fv_status set_extent(fv_resize_axis *axis, double extent) {
    FV_REQUIRE(axis->scale > 0 && extent < LARGEST_POSITION, "a scale of %g is out of range", axis->scale);
    axis->output = (int64_t)extent;
    return FV_OK;
}

static fv_status apply_scales(const fv_node *node, const int_list *listed, fv_resize_axis axes[]) {
    for (int64_t i = 0; i < listed->count; i++) {
        fv_resize_axis *axis = &axes[listed->values[i]];
        axis->scale = static_real(node, RESIZE_SCALES, i);
        /* So that a scale stored as 0.7F makes 7 of 10. */
        const double extent = axis->scale * (double)axis->input;
        FV_TRY(set_extent(axis, extent < SINGLE_PRECISION_LIMIT ? (float)extent : extent));
    }
    return FV_OK;
}

static fv_status apply_sizes(const fv_node *node, const int_list *listed, fv_resize_axis axes[]) {
    const int64_t policy = ((const fv_resize_attrs *)fv_node_attrs(node))->keep_aspect_ratio_policy;
    int_list sizes;
    FV_TRY(fv_static_list(node, RESIZE_SIZES, &sizes));
    double common = policy == FV_NOT_LARGER ? INFINITY : 0;
    for (int64_t i = 0; i < listed->count; i++) {
        fv_resize_axis *axis = &axes[listed->values[i]];
        axis->output = sizes.values[i];
        FV_REQUIRE(axis->output >= 0 && (axis->input || !axis->output), "an extent of %lld cannot become %lld",
                   (long long)axis->input, (long long)axis->output);
        if (axis->output) axis->scale = (double)axis->output / (double)axis->input;
        common = policy == FV_NOT_LARGER ? fmin(common, axis->scale) : fmax(common, axis->scale);
    }
    for (int64_t i = 0; policy != FV_STRETCH && i < listed->count; i++) {
        fv_resize_axis *axis = &axes[listed->values[i]];
        axis->scale = common;
        FV_TRY(set_extent(axis, round(common * (double)axis->input)));
    }
    return FV_OK;
}

static fv_status apply_roi(const fv_node *node, const int_list *listed, fv_resize_axis axes[]) {
    FV_REQUIRE(static_count(node, RESIZE_ROI) == 2 * listed->count, "'roi' needs a start and an end for %lld axes",
               (long long)listed->count);
    for (int64_t i = 0; i < listed->count; i++) {
        fv_resize_axis *axis = &axes[listed->values[i]];
        axis->roi_begin = static_real(node, RESIZE_ROI, i);
        axis->roi_end = static_real(node, RESIZE_ROI, listed->count + i);
        FV_REQUIRE(isfinite(axis->roi_begin) && isfinite(axis->roi_end), "'roi' must be finite");
    }
    return FV_OK;
}

/* How much the filter is widened, against aliasing. */
static double spread(const fv_resize_axis *axis) {
    return axis->attrs->antialias && axis->scale < 1 && axis->output ? 1 / axis->scale : 1;
}

static double radius(const fv_resize_axis *axis) { return (axis->attrs->mode == FV_CUBIC ? 2 : 1) * spread(axis); }

fv_status fv_resize_resolve(const fv_node *node, fv_resize_axis axes[]) {
    const fv_resize_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, RESIZE_X);
    for (int64_t i = 0; i < x->rank; i++)
        axes[i] = (fv_resize_axis){attrs, x->dims[i], x->dims[i], .taps = 1, .scale = 1, .roi_end = 1};
    int_list listed;
    FV_TRY(fv_axes_or_all(attrs->axes.values, attrs->axes.count, x->rank, &listed));
    const int64_t scales = static_count(node, RESIZE_SCALES), sizes = static_count(node, RESIZE_SIZES);
    FV_REQUIRE(!scales != !sizes, "exactly one of 'scales' and 'sizes' must be given");
    FV_REQUIRE(scales + sizes == listed.count, "there are %lld %s for %lld axes", (long long)(scales + sizes),
               scales ? "scales" : "sizes", (long long)listed.count);
    FV_TRY((scales ? apply_scales : apply_sizes)(node, &listed, axes));
    if (attrs->coordinate_transformation_mode == FV_TF_CROP_AND_RESIZE) FV_TRY(apply_roi(node, &listed, axes));
    for (fv_resize_axis *axis = axes; axis < axes + x->rank; axis++) {
        axis->unchanged = axis->input == axis->output && axis->scale == 1 && axis->roi_begin == 0 && axis->roi_end == 1;
        if (!axis->unchanged && attrs->mode != FV_NEAREST) axis->taps = 2 * (int64_t)ceil(radius(axis));
    }
    return FV_OK;
}

fv_resize_axis fv_node_resize_axis(const fv_node *node, int64_t axis) {
    fv_resize_axis axes[FV_MAX_RANK] = {0};
    (void)fv_resize_resolve(node, axes);
    return axes[axis];
}

/* ---- Coordinates ---- */

/* Models were trained and checked with positions in single precision. Nearest neighbours hinge on their ties, and a
 * blend some hundreds of pixels along already moves by 1e-5. A whole-number enlargement must repeat exactly, for its
 * tiles. */
static double rounded(const fv_resize_axis *axis, double value) {
    const bool repeats = axis->attrs->mode != FV_NEAREST && axis->scale == floor(axis->scale) &&
                         axis->attrs->coordinate_transformation_mode != FV_ALIGN_CORNERS;
    const bool single = !repeats && fabs(value) < SINGLE_PRECISION_LIMIT &&
                        (double)fv_max(axis->input, axis->output) < SINGLE_PRECISION_LIMIT;
    return single ? (float)value : value;
}

static double unbounded_coordinate(const fv_resize_axis *axis, double x) {
    const double scale = rounded(axis, axis->scale), input = (double)axis->input, output = (double)axis->output;
    const double centre = rounded(axis, (x + 0.5) / scale);
    switch (axis->attrs->coordinate_transformation_mode) {
    case FV_HALF_PIXEL_SYMMETRIC: return (input - output / axis->scale) / 2 + centre - 0.5;
    case FV_PYTORCH_HALF_PIXEL: return output > 1 ? centre - 0.5 : 0;
    case FV_ALIGN_CORNERS: return output > 1 ? x * (input - 1) / (output - 1) : 0;
    case FV_ASYMMETRIC: return x / scale;
    case FV_TF_HALF_PIXEL_FOR_NN: return centre;
    case FV_TF_CROP_AND_RESIZE: {
        const double along = output > 1 ? x / (output - 1) : 0.5;
        return ((1 - along) * axis->roi_begin + along * axis->roi_end) * (input - 1);
    }
    default: return centre - 0.5;
    }
}

/* Where an output position lies in the input. */
static double coordinate(const fv_resize_axis *axis, int64_t position) {
    if (axis->unchanged) return (double)position;
    return rounded(axis, fmin(fmax(unbounded_coordinate(axis, (double)position), -LARGEST_POSITION), LARGEST_POSITION));
}

static double nearest(const fv_resize_axis *axis, double x) {
    switch (axis->attrs->nearest_mode) {
    case FV_ROUND_PREFER_CEIL: return floor(x + 0.5);
    case FV_FLOOR: return floor(x);
    case FV_CEIL: return ceil(x);
    default: return ceil(x - 0.5);
    }
}

/* The elements strictly within the filter's radius of `x`. */
static fv_span support(const fv_resize_axis *axis, double x) {
    if (axis->taps > 1) return (fv_span){(int64_t)floor(x - radius(axis)) + 1, (int64_t)ceil(x + radius(axis))};
    const int64_t index = (int64_t)nearest(axis, x);
    return (fv_span){index, index + 1};
}

fv_span fv_resize_reach(const fv_resize_axis *axis, fv_span output) {
    if (axis->unchanged) return output;
    return span_hull(support(axis, coordinate(axis, output.begin)), support(axis, coordinate(axis, output.end - 1)));
}

/* ---- Taps ---- */

bool fv_resize_inside(const fv_resize_axis *axis, int64_t position) {
    if (axis->attrs->coordinate_transformation_mode != FV_TF_CROP_AND_RESIZE) return true;
    const double x = coordinate(axis, position);
    return x >= 0 && x <= (double)(axis->input - 1);
}

/* Spare taps repeat the last element of the support, with no weight. */
int64_t fv_resize_index(const fv_resize_axis *axis, int64_t position, int64_t tap) {
    const fv_span elements = support(axis, coordinate(axis, position));
    return clamp(fv_min(elements.begin + tap, elements.end - 1), 0, axis->input - 1);
}

static double raw_weight(const fv_resize_axis *axis, double x, int64_t element) {
    if (axis->attrs->exclude_outside && (element < 0 || element >= axis->input)) return 0;
    const double distance = fabs((double)element - x) / spread(axis), a = axis->attrs->cubic_coeff_a;
    if (axis->attrs->mode == FV_LINEAR) return fmax(1 - distance, 0);
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/* The weights of taps [first, first + count), scaled so that those of all taps add up to 1. */
static void weigh(const fv_resize_axis *axis, int64_t position, int64_t first, int64_t count, double weights[]) {
    const double x = coordinate(axis, position);
    const int64_t begin = support(axis, x).begin;
    double total = 0;
    for (int64_t tap = 0; axis->taps > 1 && tap < axis->taps; tap++) total += raw_weight(axis, x, begin + tap);
    for (int64_t i = 0; i < count; i++)
        weights[i] = total != 0 ? raw_weight(axis, x, begin + first + i) / total : first + i == 0;
}

double fv_resize_weight(const fv_resize_axis *axis, int64_t position, int64_t tap) {
    double weight = 0;
    weigh(axis, position, tap, 1, &weight);
    return weight;
}

bool fv_resize_taps(const fv_resize_axis *axis, int64_t position, int64_t indices[], double weights[]) {
    for (int64_t tap = 0; tap < axis->taps; tap++) indices[tap] = fv_resize_index(axis, position, tap);
    weigh(axis, position, 0, axis->taps, weights);
    return fv_resize_inside(axis, position);
}
