/* Resize and its tiles. A whole-number enlargement repeats its pattern at every input element, so a tile of it is a
 * smaller Resize. Any other tile gathers and blends, with indices and weights from its place in the whole. */
#include "resample.h"

#include <fovea/ops/math.h>
#include <math.h>

static fv_status infer(fv_node *node) {
    fv_resize_axis axes[FV_MAX_RANK] = {0};
    FV_TRY(fv_resize_resolve(node, axes));
    const fv_dtype dtype = fv_input_dtype(node, RESIZE_X);
    FV_REQUIRE(dtype != FV_BOOL || ((const fv_resize_attrs *)fv_node_attrs(node))->mode == FV_NEAREST,
               "bool cannot be interpolated");
    fv_shape shape = {fv_input_shape(node, RESIZE_X)->rank};
    for (int64_t i = 0; i < shape.rank; i++) shape.dims[i] = axes[i].output;
    return fv_set_output(node, 0, dtype, &shape);
}

static double arithmetic(const fv_node *node) {
    fv_resize_axis axes[FV_MAX_RANK] = {0};
    (void)fv_resize_resolve(node, axes);
    double each = 1;
    for (int64_t i = 0; i < FV_MAX_RANK; i++) each += axes[i].taps > 1 ? 2 * (double)axes[i].taps : 0;
    return each * (double)fv_shape_count(fv_output_shape(node, 0));
}

static fv_span axis_field(const fv_resize_axis *axis, fv_span output) {
    const fv_span reach = fv_resize_reach(axis, output);
    if (!span_inside(output, axis->output)) return reach;
    return (fv_span){clamp(reach.begin, 0, axis->input - 1), clamp(reach.end, 1, axis->input)};
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    fv_resize_axis axes[FV_MAX_RANK] = {0};
    (void)fv_resize_resolve(node, axes);
    for (int64_t i = 0; i < output->rank; i++) inputs[RESIZE_X].spans[i] = axis_field(&axes[i], output->spans[i]);
}

/* ---- Tiles that are a Resize ---- */

static bool shift_invariant(const fv_resize_axis axes[], int64_t rank) {
    for (const fv_resize_axis *axis = axes; axis < axes + rank; axis++) {
        const int64_t mode = axis->attrs->coordinate_transformation_mode;
        if (mode == FV_ALIGN_CORNERS || mode == FV_TF_CROP_AND_RESIZE) return false;
        if (axis->input == 1 && !axis->unchanged) return false; /* every tile would enlarge it whole */
        if (axis->scale != floor(axis->scale) || axis->scale != (float)axis->scale) return false;
    }
    return true;
}

static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    fv_resize_axis axes[FV_MAX_RANK] = {0};
    (void)fv_resize_resolve(node, axes);
    field(node, output, inputs);
    if (!shift_invariant(axes, output->rank)) return;
    for (int64_t i = 0; i < output->rank; i++) {
        const int64_t factor = (int64_t)axes[i].scale;
        fv_span *input = &inputs[RESIZE_X].spans[i];
        *input = span_hull(*input, span_blocks(output->spans[i], factor));
        phase[i] = output->spans[i].begin - input->begin * factor;
    }
}

/* The rim of the enlarged box has seen a false border, and is cut off. */
static fv_tensor *enlarge(const fv_crop *crop, const fv_resize_axis axes[]) {
    fv_region wanted = *crop->output;
    float scales[FV_MAX_RANK] = {0};
    for (int64_t i = 0; i < wanted.rank; i++) {
        scales[i] = (float)axes[i].scale;
        wanted.spans[i] = span_shifted(wanted.spans[i], -crop->boxes[RESIZE_X].spans[i].begin * (int64_t)scales[i]);
    }
    fv_resize_attrs attrs = *(const fv_resize_attrs *)fv_node_attrs(crop->node);
    attrs.axes = (fv_ints){0};
    attrs.keep_aspect_ratio_policy = FV_STRETCH;
    attrs.antialias = 0;
    fv_tensor *list = fv_constant(crop->graph, NULL, FV_ARRAY(FV_F32, FV_SHAPE(wanted.rank), scales));
    fv_tensor *y = fv_apply_like(crop->graph, crop->node, &attrs, FV_INPUTS(crop->inputs[RESIZE_X], NULL, list));
    return fv_cut(crop->graph, y, &wanted);
}

/* ---- Tiles that gather ----
 * The argument of a position input is tap * FV_MAX_RANK + axis. */

enum { MOST_TAPS = 1 << 13 }; /* each is a few nodes */

static fv_dtype blend_dtype(const fv_node *node) {
    const fv_dtype dtype = fv_input_dtype(node, RESIZE_X);
    if (((const fv_resize_attrs *)fv_node_attrs(node))->mode == FV_NEAREST) return dtype;
    return dtype == FV_F32 || dtype == FV_F16 ? FV_F32 : FV_F64;
}

static void fill_indices(const fv_node *node, const fv_region *output, const fv_region boxes[], int64_t argument,
                         void *data) {
    const fv_resize_axis axis = fv_node_resize_axis(node, argument % FV_MAX_RANK);
    const fv_span span = output->spans[argument % FV_MAX_RANK], box = boxes[RESIZE_X].spans[argument % FV_MAX_RANK];
    for (int64_t i = 0; i < span_length(span); i++)
        ((int64_t *)data)[i] = fv_resize_index(&axis, span.begin + i, argument / FV_MAX_RANK) - box.begin;
}

static void fill_weights(const fv_node *node, const fv_region *output, const fv_region boxes[], int64_t argument,
                         void *data) {
    (void)boxes;
    const fv_resize_axis axis = fv_node_resize_axis(node, argument % FV_MAX_RANK);
    const fv_span span = output->spans[argument % FV_MAX_RANK];
    const fv_dtype dtype = blend_dtype(node);
    for (int64_t i = 0; i < span_length(span); i++)
        fv_store_real(data, dtype, i, fv_resize_weight(&axis, span.begin + i, argument / FV_MAX_RANK));
}

static void fill_inside(const fv_node *node, const fv_region *output, const fv_region boxes[], int64_t argument,
                        void *data) {
    (void)boxes;
    const fv_resize_axis axis = fv_node_resize_axis(node, argument);
    const fv_span span = output->spans[argument];
    for (int64_t i = 0; i < span_length(span); i++) ((uint8_t *)data)[i] = fv_resize_inside(&axis, span.begin + i);
}

/* The shape that broadcasts a list along one axis of the tile. */
static fv_shape along(const fv_crop *crop, int64_t axis) {
    fv_shape shape = {crop->output->rank - axis, {span_length(crop->output->spans[axis])}};
    for (int64_t i = 1; i < shape.rank; i++) shape.dims[i] = 1;
    return shape;
}

static fv_tensor *blend_axis(const fv_crop *crop, fv_tensor *x, int64_t axis, int64_t taps) {
    const fv_shape list = along(crop, axis);
    fv_tensor *sum = NULL;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t argument = tap * FV_MAX_RANK + axis;
        fv_tensor *indices = fv_crop_position_input(crop, FV_I64, FV_SHAPE(list.dims[0]), fill_indices, argument);
        fv_tensor *term = fv_gather(crop->graph, x, indices, axis);
        if (taps == 1) return term;
        fv_tensor *weights = fv_crop_position_input(crop, blend_dtype(crop->node), &list, fill_weights, argument);
        term = fv_apply(crop->graph, "Mul", NULL, FV_INPUTS(term, weights));
        sum = tap ? fv_apply(crop->graph, "Add", NULL, FV_INPUTS(sum, term)) : term;
    }
    return sum;
}

static fv_tensor *convert(fv_graph *graph, fv_tensor *x, fv_dtype from, fv_dtype to) {
    return from == to ? x : fv_apply(graph, "Cast", FV_ATTRS(cast, .to = to), FV_INPUTS(x));
}

/* As kernels round a blend of integers. */
static fv_tensor *round_for(fv_graph *graph, fv_tensor *x, fv_dtype dtype) {
    const bool is_signed = FV_TYPE(dtype) & FV_SIGNED_TYPES;
    const double limit = ldexp(1, 8 * (int)fv_dtype_size(dtype) - is_signed);
    x = fv_apply(graph, "Add", NULL, FV_INPUTS(x, fv_constant_scalar(graph, FV_F64, FV_RESIZE_ROUNDING)));
    x = fv_apply(graph, "Max", NULL, FV_INPUTS(x, fv_constant_scalar(graph, FV_F64, is_signed ? -limit : 0)));
    x = fv_apply(graph, "Min", NULL, FV_INPUTS(x, fv_constant_scalar(graph, FV_F64, nextafter(limit, 0))));
    return fv_apply(graph, "Floor", NULL, FV_INPUTS(x));
}

static fv_tensor *extrapolate(const fv_crop *crop, fv_tensor *y, int64_t axis) {
    const fv_resize_attrs *attrs = fv_node_attrs(crop->node);
    const fv_shape list = along(crop, axis);
    fv_tensor *inside = fv_crop_position_input(crop, FV_BOOL, &list, fill_inside, axis);
    fv_tensor *value =
        fv_constant_scalar(crop->graph, fv_input_dtype(crop->node, RESIZE_X), attrs->extrapolation_value);
    return fv_apply(crop->graph, "Where", NULL, FV_INPUTS(inside, y, value));
}

static fv_tensor *gather_and_blend(const fv_crop *crop, const fv_resize_axis axes[]) {
    const fv_dtype dtype = fv_input_dtype(crop->node, RESIZE_X), blended = blend_dtype(crop->node);
    fv_tensor *y = convert(crop->graph, crop->inputs[RESIZE_X], dtype, blended);
    for (int64_t i = 0; i < crop->output->rank; i++)
        if (!axes[i].unchanged) y = blend_axis(crop, y, i, axes[i].input > 1 ? axes[i].taps : 1);
    if (blended != dtype && FV_TYPE(dtype) & FV_INTEGER_TYPES) y = round_for(crop->graph, y, dtype);
    y = convert(crop->graph, y, blended, dtype);
    for (int64_t i = 0; i < crop->output->rank; i++)
        if (!fv_resize_inside(&axes[i], 0) || !fv_resize_inside(&axes[i], axes[i].output - 1))
            y = extrapolate(crop, y, i);
    return y;
}

static fv_status crop(const fv_crop *crop) {
    fv_resize_axis axes[FV_MAX_RANK] = {0};
    FV_TRY(fv_resize_resolve(crop->node, axes));
    for (int64_t i = 0; i < crop->output->rank; i++)
        FV_REQUIRE(axes[i].taps <= MOST_TAPS, "its filter has %lld taps, but the limit in tiles is %d",
                   (long long)axes[i].taps, MOST_TAPS);
    fv_tensor *y = shift_invariant(axes, crop->output->rank) ? enlarge(crop, axes) : gather_and_blend(crop, axes);
    return built(crop->graph, y, crop->outputs);
}

/* ---- Descriptor ---- */

static fv_status permute(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                         fv_tensor *outputs[]) {
    fv_resize_attrs attrs = *(const fv_resize_attrs *)fv_node_attrs(node);
    int_list axes;
    FV_TRY(fv_axes_or_all(attrs.axes.values, attrs.axes.count, fv_input_shape(node, RESIZE_X)->rank, &axes));
    for (int64_t i = 0; i < axes.count; i++) axes.values[i] = fv_permuted_axis(order, axes.values[i]);
    attrs.axes = (fv_ints){axes.count, axes.values};
    return built(graph, fv_apply_like(graph, node, &attrs, fv_node_input_count(node), inputs), outputs);
}

static const fv_attr attributes[] = {
    FV_ATTR(fv_resize_attrs, mode, FV_CHOICES("nearest", "linear", "cubic"), .doc = "The interpolation"),
    FV_ATTR(fv_resize_attrs, coordinate_transformation_mode,
            FV_CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                       "tf_crop_and_resize", "tf_half_pixel_for_nn"),
            .doc = "Where an output element lies in the input"),
    FV_ATTR(fv_resize_attrs, nearest_mode, FV_CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
            .doc = "Which neighbour is the nearest"),
    FV_ATTR(fv_resize_attrs, keep_aspect_ratio_policy, FV_CHOICES("stretch", "not_larger", "not_smaller"),
            .doc = "Whether 'sizes' is exact, or bounds one common scale"),
    FV_ATTR(fv_resize_attrs, antialias, .max = 1, .doc = "Widen the filter when shrinking"),
    FV_ATTR(fv_resize_attrs, exclude_outside, .max = 1, .doc = "Taps beyond the border have no weight"),
    FV_ATTR(fv_resize_attrs, axes, .doc = "The axes to which 'roi', 'scales' and 'sizes' refer; all if absent"),
    FV_ATTR(fv_resize_attrs, cubic_coeff_a, .doc = "The slope of the cubic filter at distance 1"),
    FV_ATTR(fv_resize_attrs, extrapolation_value, .doc = "The result where 'roi' leaves the input"),
};

#define OPTIONAL_STATIC (FV_PORT_STATIC | FV_PORT_OPTIONAL)

/* clang-format off */
OPERATORS(resize,
    {.name = "Resize", .doc = "Resamples to other extents",
     .inputs = FV_PORTS({"X", 0, FV_ALL_TYPES},
                        {"roi", OPTIONAL_STATIC, FV_FLOAT_TYPES}, {"scales", OPTIONAL_STATIC, FV_FLOAT_TYPES},
                        {"sizes", OPTIONAL_STATIC, INDEX_TYPES}),
     .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(attributes, resize),
     .infer = infer, .field = field, .cover = cover, .crop = crop, .permute = permute, .arithmetic = arithmetic});
/* clang-format on */

fv_tensor *fv_resize(fv_graph *graph, fv_tensor *x, const fv_floats *scales, const fv_resize_attrs *attrs) {
    fv_tensor *list = fv_constant(graph, NULL, FV_ARRAY(FV_F32, FV_SHAPE(scales->count), scales->values));
    return fv_apply(graph, "Resize", attrs, FV_INPUTS(x, NULL, list));
}
