/* Fourier transforms: of whole lines, and of the frames of a signal. */
#include "fourier.h"
#include "ops/math/common.h"
#include "ops/shape/common.h"

#include <fovea/ops/signal.h>
#include <inttypes.h>
#include <math.h>

/* Leaves `length` as it is for an omitted input. */
static fv_status read_length(const fv_node *node, int port, int64_t *length) {
    FV_TRY(fv_require_single(node, port));
    *length = fv_static_integer(node, port, *length);
    FV_REQUIRE(*length > 0 && *length <= INT32_MAX, "%s is %" PRId64 ", but must be a positive 32-bit number",
               fv_operator_type_input(fv_node_type(node), port)->name, *length);
    return FV_OK;
}

static fv_status check_parts(const fv_shape *x) {
    const int64_t parts = x->dims[x->rank - 1];
    FV_REQUIRE(parts == 1 || parts == 2, "an input of %s must end with an axis of 1, if it is real, or of 2",
               fv_shape_text(x).text);
    return FV_OK;
}

static double transform_cost(int64_t length) { return 5 * (double)length * log2((double)length + 1); }

/* ---- DFT ---- */

enum { LENGTH = 1, AXIS };

static fv_status infer_dft(fv_node *node) {
    const fv_dft_attrs *attrs = fv_node_attrs(node);
    fv_shape shape = *fv_input_shape(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_require_single(node, AXIS));
    FV_TRY(fv_resolve_axis(fv_static_integer(node, AXIS, -2), shape.rank, &axis));
    FV_REQUIRE(axis < shape.rank - 1, "the last axis holds the parts of a number, and cannot be transformed");
    FV_TRY(check_parts(&shape));
    const bool to_real = attrs->inverse && attrs->onesided;
    int64_t length = to_real ? scaled(shape.dims[axis] - 1, 2) : shape.dims[axis];
    FV_TRY(read_length(node, LENGTH, &length));
    shape.dims[axis] = attrs->onesided && !to_real ? length / 2 + 1 : length;
    shape.dims[shape.rank - 1] = to_real ? 1 : 2;
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static int64_t dft_axis(const fv_node *node) {
    return absolute_axis(fv_static_integer(node, AXIS, -2), fv_input_shape(node, 0)->rank);
}

static uint32_t dft_axes(const fv_node *node) {
    return AXIS_BIT(dft_axis(node)) | AXIS_BIT(fv_input_shape(node, 0)->rank - 1);
}

/* x, cut or padded with zeros to that extent on an axis. */
static fv_tensor *fitted(fv_graph *graph, fv_tensor *x, int64_t axis, int64_t from, int64_t to) {
    int64_t pads[6] = {0};
    pads[3 + axis] = to - from;
    return to > from ? fv_pad(graph, x, &(fv_ints){6, pads}, NULL) : to < from ? fv_slice(graph, x, axis, 0, to, 1) : x;
}

/* The inverse is the forward transform between conjugates, over the length. */
static fv_status expand_dft(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_dft_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, 0), *y = fv_output_shape(node, 0);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const int64_t axis = dft_axis(node), last = x->rank - 1;
    const int64_t length = fv_static_integer(node, LENGTH, (attrs->inverse ? y : x)->dims[axis]);
    const int64_t outer = fv_shape_product(x, 0, axis), inner = fv_shape_product(x, axis + 1, last);
    const int64_t given = attrs->inverse && attrs->onesided ? length / 2 + 1 : length;

    fv_tensor *z = fv_reshape(graph, fv_as(graph, inputs[0], fv_sum_dtype(dtype)),
                              FV_SHAPE(outer, x->dims[axis], inner, x->dims[last]));
    z = fv_reshape(graph, fv_transpose(graph, z, FV_AXES(0, 2, 1, 3)),
                   FV_SHAPE(outer * inner, x->dims[axis], x->dims[last]));
    z = fitted(graph, fitted(graph, z, 1, x->dims[axis], given), 2, x->dims[last], 2);
    fv_tensor *mirrored = given < length ? fv_slice(graph, z, 1, length - given, 0, -1) : NULL;
    if (attrs->inverse) z = fv_conjugate(graph, z, 1);
    if (mirrored) z = fv_concat(graph, 1, FV_INPUTS(z, mirrored));
    z = fv_fourier(graph, z, outer * inner, length);
    if (attrs->inverse) z = fv_conjugate(graph, z, 1 / (double)length);
    z = fitted(graph, fitted(graph, z, 1, length, y->dims[axis]), 2, 2, y->dims[last]);
    z = fv_transpose(graph, fv_reshape(graph, z, FV_SHAPE(outer, inner, y->dims[axis], y->dims[last])),
                     FV_AXES(0, 2, 1, 3));
    return built(graph, fv_as(graph, fv_reshape(graph, z, y), dtype), outputs);
}

static double dft_arithmetic(const fv_node *node) {
    const fv_shape *y = fv_output_shape(node, 0);
    const int64_t length = y->dims[dft_axis(node)];
    return (double)fv_shape_product(y, 0, y->rank - 1) / (double)length * transform_cost(length);
}

/* ---- STFT ---- */

enum { SIGNAL, STEP, WINDOW, FRAME_LENGTH };
enum { BATCH, FRAMES, BINS, PARTS };
/* Beyond it the filters of a convolution pass 16 MB. */
enum { LONGEST_CONVOLVED = 2048 };

static int64_t frame_length(const fv_node *node) {
    const fv_shape *window = fv_input_shape(node, WINDOW);
    return fv_static_integer(node, FRAME_LENGTH,
                             window ? fv_shape_count(window) : fv_input_shape(node, SIGNAL)->dims[1]);
}

/* Exporters leave out the last axis of a real signal. */
static fv_status infer_stft(fv_node *node) {
    const fv_shape *x = fv_input_shape(node, SIGNAL);
    FV_REQUIRE(x->rank == 2 || x->rank == 3, "a signal of %s is not a batch of samples", fv_shape_text(x).text);
    if (x->rank == 3) FV_TRY(check_parts(x));
    FV_TRY(fv_require_single(node, FRAME_LENGTH));
    int64_t step = 0, length = frame_length(node);
    FV_TRY(read_length(node, STEP, &step));
    FV_TRY(read_length(node, FRAME_LENGTH, &length));
    FV_TRY(fv_check_shape(node, WINDOW, FV_SHAPE(length)));
    FV_REQUIRE(length <= x->dims[1], "a frame spans %" PRId64 " samples, but the signal has %" PRId64, length,
               x->dims[1]);
    const int64_t bins = ((const fv_stft_attrs *)fv_node_attrs(node))->onesided ? length / 2 + 1 : length;
    return fv_set_output(node, 0, fv_input_dtype(node, SIGNAL),
                         FV_SHAPE(x->dims[0], (x->dims[1] - length) / step + 1, bins, 2));
}

static void stft_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const int64_t step = fv_static_integer(node, STEP, 1);
    const fv_span frames = output->spans[FRAMES];
    inputs[SIGNAL].spans[0] = output->spans[BATCH];
    inputs[SIGNAL].spans[1] = (fv_span){scaled(frames.begin, step), scaled(frames.end - 1, step) + frame_length(node)};
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's signature */
static void stft_cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    for (int axis = BINS; axis <= PARTS; axis++)
        output->spans[axis] = (fv_span){0, fv_output_shape(node, 0)->dims[axis]};
    stft_field(node, output, inputs);
}

static double stft_arithmetic(const fv_node *node) {
    return (double)fv_shape_product(fv_output_shape(node, 0), 0, BINS) * transform_cost(frame_length(node));
}

/* For frames too long to convolve. */
static fv_tensor *transform_frames(const fv_node *node, fv_graph *graph, fv_tensor *samples, fv_tensor *window) {
    const int64_t length = frame_length(node);
    fv_tensor *starts = fv_count_along(graph, fv_output_shape(node, 0)->dims[FRAMES], 1);
    starts = fv_with_integer(graph, "Mul", starts, fv_static_integer(node, STEP, 1));
    fv_tensor *frames = fv_gather(graph, samples, fv_add(graph, starts, fv_count_along(graph, length, 0)), 1);
    if (window) frames = fv_mul(graph, frames, fv_reshape(graph, window, FV_SHAPE(length, 1)));
    return fv_apply(graph, "DFT", FV_ATTRS(dft, .onesided = ((const fv_stft_attrs *)fv_node_attrs(node))->onesided), 1,
                    &frames);
}

/* A strided convolution, for backends that have no transform. */
static fv_status expand_stft(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *x = fv_input_shape(node, SIGNAL), *y = fv_output_shape(node, 0);
    const int64_t length = frame_length(node), parts = fv_shape_product(x, 2, x->rank);
    fv_tensor *samples = fv_shaped(graph, inputs[SIGNAL], FV_SHAPE(x->dims[0], x->dims[1], parts));
    if (length > LONGEST_CONVOLVED)
        return built(graph, transform_frames(node, graph, samples, inputs[WINDOW]), outputs);
    fv_tensor *filters =
        fv_as(graph, fv_fourier_filters(graph, y->dims[BINS], parts, length), fv_output_dtype(node, 0));
    if (fv_node_input(node, WINDOW)) filters = fv_mul(graph, filters, inputs[WINDOW]);
    fv_tensor *bins = fv_apply(graph, "Conv", FV_ATTRS(conv, .strides = FV_INTS(fv_static_integer(node, STEP, 1))),
                               FV_INPUTS(fv_transpose(graph, samples, FV_AXES(0, 2, 1)), filters));
    return built(graph, fv_reshape(graph, fv_transpose(graph, bins, FV_AXES(0, 2, 1)), y), outputs);
}

static const fv_attr dft[] = {
    FV_ATTR(fv_dft_attrs, inverse, .max = 1, .doc = "Whether the input is the spectrum"),
    FV_ATTR(fv_dft_attrs, onesided, .max = 1, .doc = "Whether the spectrum is the first half of a real signal's"),
};

static const fv_attr stft[] = {
    FV_ATTR(fv_stft_attrs, onesided, .max = 1, .doc = "Whether to give only the first half of each spectrum"),
};

#define OMISSIBLE (FV_PORT_OPTIONAL | FV_PORT_STATIC)

/* clang-format off */
OPERATORS(spectrum,
    {.name = "DFT", .doc = "Discrete Fourier transform along an axis", FV_ATTR_TABLE(dft, dft),
     .inputs = FV_PORTS({"input", 0, FV_FLOAT_TYPES}, {"dft_length", OMISSIBLE, INDEX_TYPES},
                        {"axis", OMISSIBLE, FV_TYPE(FV_I64)}),
     .outputs = FV_PORTS({"output"}), .family = &(const fv_along){dft_axes}, .infer = infer_dft, .expand = expand_dft,
     .field = fv_field_along, .cover = fv_cover_along, .crop = fv_crop_aligned, .arithmetic = dft_arithmetic},
    {.name = "STFT", .doc = "The spectrum of each frame of a signal", FV_ATTR_TABLE(stft, stft),
     .inputs = FV_PORTS({"signal", 0, FV_FLOAT_TYPES}, {"frame_step", FV_PORT_STATIC, INDEX_TYPES},
                        {"window", FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST}, {"frame_length", OMISSIBLE, INDEX_TYPES}),
     .outputs = FV_PORTS({"output"}), .infer = infer_stft, .expand = expand_stft,
     .field = stft_field, .cover = stft_cover, .crop = fv_crop_aligned, .arithmetic = stft_arithmetic});
/* clang-format on */
