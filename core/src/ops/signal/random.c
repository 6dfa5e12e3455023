/* Random operators. Each element is a hash of the seed and of its own indices, made by elementwise operators. So there
 * is no state: a tile gets the values that the whole would, and a longer signal starts like a shorter one.
 */
#include "ops/math/common.h"
#include "ops/shape/common.h"

#include <fovea/ops/signal.h>
#include <math.h>
#include <string.h>

/* ---- Bits ---- */

/* The finaliser of SplitMix64: each round is x = (x ^ x >> shift) * factor. */
static const struct {
    unsigned shift;
    uint64_t factor;
} rounds[] = {{30, 0xBF58476D1CE4E5B9}, {27, 0x94D049BB133111EB}, {31, 1}};

static uint64_t mixed(uint64_t x) {
    for (size_t i = 0; i < FV_COUNT(rounds); i++) x = (x ^ x >> rounds[i].shift) * rounds[i].factor;
    return x;
}

static fv_tensor *word(fv_graph *graph, uint64_t value) {
    return fv_constant(graph, NULL, FV_ARRAY(FV_U64, FV_SCALAR, &value));
}

static fv_tensor *shifted(fv_graph *graph, fv_tensor *x, int64_t direction, unsigned by) {
    return fv_apply(graph, "BitShift", FV_ATTRS(bit_shift, .direction = direction), FV_INPUTS(x, word(graph, by)));
}

/* A step along each axis adds an unrelated odd number to the counter. */
static fv_tensor *random_bits(const fv_node *node, fv_graph *graph, const fv_shape *shape) {
    uint32_t seed = 0;
    memcpy(&seed, &((const fv_random_attrs *)fv_node_attrs(node))->seed, sizeof seed);
    fv_tensor *x = word(graph, mixed((uint64_t)seed << 8U));
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        fv_tensor *index = fv_cast(graph, fv_count_along(graph, shape->dims[axis], shape->rank - 1 - axis), FV_U64);
        x = fv_add(graph, x, fv_mul(graph, index, word(graph, mixed((uint64_t)axis + 1) | 1U)));
    }
    for (size_t i = 0; i < FV_COUNT(rounds); i++) {
        x = fv_apply(graph, "BitwiseXor", NULL, FV_INPUTS(x, shifted(graph, x, FV_SHIFT_RIGHT, rounds[i].shift)));
        if (rounds[i].factor != 1) x = fv_mul(graph, x, word(graph, rounds[i].factor));
    }
    return x;
}

/* The highest `count` bits, as a float64 in [0, 1). */
static fv_tensor *fraction(fv_graph *graph, fv_tensor *bits, unsigned count) {
    fv_tensor *high = fv_cast(graph, shifted(graph, bits, FV_SHIFT_RIGHT, 64 - count), FV_F64);
    return fv_with_scalar(graph, "Mul", high, ldexp(1, -(int)count));
}

/* ---- Distributions ---- */

static fv_tensor *affine(fv_graph *graph, fv_tensor *x, double scale, double offset) {
    return fv_with_scalar(graph, "Add", fv_with_scalar(graph, "Mul", x, scale), offset);
}

/* What the attribute `dtype` says, which must be one of `types`. */
static fv_status result_type(const fv_node *node, fv_dtype otherwise, uint32_t types, fv_dtype *dtype) {
    const int64_t given = ((const fv_random_attrs *)fv_node_attrs(node))->dtype;
    FV_TRY(fv_check_dtype_attr("dtype", given ? given : otherwise, types));
    *dtype = given ? (fv_dtype)given : otherwise;
    return FV_OK;
}

static fv_status infer_noise(fv_node *node) {
    const fv_ints *extents = &((const fv_random_attrs *)fv_node_attrs(node))->shape;
    const fv_shape *like = fv_input_shape(node, 0);
    fv_shape shape = {0};
    for (int64_t i = 0; i < extents->count; i++) FV_TRY(fv_append_axes(&shape, FV_SHAPE(extents->values[i]), 0, 1));
    fv_dtype dtype = FV_NO_DTYPE;
    FV_TRY(result_type(node, like ? fv_input_dtype(node, 0) : FV_F32, FV_FLOAT_TYPES, &dtype));
    return fv_set_output(node, 0, dtype, like ? like : &shape);
}

/* With no more bits than the type holds, a draw cannot round up to 1. */
static fv_tensor *unit_for(const fv_node *node, fv_graph *graph, const fv_shape *shape, fv_dtype dtype) {
    return fraction(graph, random_bits(node, graph, shape), dtype == FV_F64 ? 53 : dtype == FV_F32 ? 24 : 11);
}

static fv_status expand_uniform(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    (void)inputs;
    const fv_random_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = fv_output_dtype(node, 0);
    fv_tensor *unit = unit_for(node, graph, fv_output_shape(node, 0), dtype);
    return built(graph, fv_as(graph, affine(graph, unit, (double)attrs->high - attrs->low, attrs->low), dtype),
                 outputs);
}

/* The Box-Muller transform of the two halves of the bits. */
static fv_status expand_normal(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    (void)inputs;
    const fv_random_attrs *attrs = fv_node_attrs(node);
    fv_tensor *bits = random_bits(node, graph, fv_output_shape(node, 0));
    fv_tensor *positive = affine(graph, fraction(graph, bits, 32), -1, 1);
    fv_tensor *radius = fv_sqrt(graph, fv_with_scalar(graph, "Mul", fv_log(graph, positive), -2));
    fv_tensor *angle =
        fv_with_scalar(graph, "Mul", fraction(graph, shifted(graph, bits, FV_SHIFT_LEFT, 32), 32), 2 * M_PI);
    fv_tensor *unit = fv_mul(graph, radius, fv_apply(graph, "Cos", NULL, 1, &angle));
    return built(graph, fv_as(graph, affine(graph, unit, attrs->scale, attrs->mean), fv_output_dtype(node, 0)),
                 outputs);
}

static fv_status expand_bernoulli(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    fv_dtype dtype = FV_NO_DTYPE;
    FV_TRY(result_type(node, fv_input_dtype(node, 0), FV_ALL_TYPES, &dtype));
    const fv_dtype wide = fv_sum_dtype(fv_input_dtype(node, 0));
    fv_tensor *unit = fv_as(graph, unit_for(node, graph, fv_input_shape(node, 0), wide), wide);
    return built(graph, fv_as(graph, fv_less(graph, unit, fv_as(graph, inputs[0], wide)), dtype), outputs);
}

/* A draw's class is the number of running sums of the probabilities that do not exceed it. */
static fv_status expand_multinomial(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                    fv_tensor *outputs[]) {
    const fv_shape *x = fv_input_shape(node, 0);
    FV_REQUIRE(x->rank == 2 && x->dims[1] > 0, "an input of %s is not a batch of classes' scores",
               fv_shape_text(x).text);
    fv_dtype dtype = FV_NO_DTYPE;
    FV_TRY(result_type(node, FV_I32, INDEX_TYPES, &dtype));
    const fv_dtype wide = fv_sum_dtype(fv_input_dtype(node, 0));
    fv_tensor *shares = fv_unsqueeze(graph, fv_softmax(graph, fv_as(graph, inputs[0], wide), NULL), FV_AXES(1));
    fv_tensor *sums = fv_apply(graph, "CumSum", NULL, FV_INPUTS(shares, fv_constant_scalar(graph, FV_I64, 2)));
    const fv_shape *draws = FV_SHAPE(x->dims[0], ((const fv_random_attrs *)fv_node_attrs(node))->sample_size, 1);
    fv_tensor *total = fv_slice(graph, sums, 2, -1, INT64_MAX, 1);
    fv_tensor *drawn = fv_mul(graph, fv_as(graph, unit_for(node, graph, draws, wide), wide), total);
    fv_tensor *passed = fv_cast(graph, fv_apply(graph, "LessOrEqual", NULL, FV_INPUTS(sums, drawn)), dtype);
    return built(graph, fv_reduce_over(graph, "ReduceSum", passed, AXIS_BIT(2), false), outputs);
}

#define ROW(field, ...) FV_ATTR(fv_random_attrs, field, __VA_ARGS__)
#define COMMON_ROWS                                                                                                    \
    ROW(dtype, .doc = "Element type of the result; 0 for the default"), ROW(seed, .doc = "Equal seeds give equal "     \
                                                                                         "draws")
#define NORMAL_ROWS COMMON_ROWS, ROW(mean, .doc = "The mean"), ROW(scale, .doc = "The standard deviation")
#define UNIFORM_ROWS COMMON_ROWS, ROW(low, .doc = "The lower bound"), ROW(high, .doc = "The upper bound")
#define SHAPE_ROW ROW(shape, .non_negative = true, .doc = "Of the result")

static const fv_attr normal[] = {NORMAL_ROWS, SHAPE_ROW}, normal_like[] = {NORMAL_ROWS};
static const fv_attr uniform[] = {UNIFORM_ROWS, SHAPE_ROW}, uniform_like[] = {UNIFORM_ROWS};
static const fv_attr bernoulli[] = {COMMON_ROWS};
static const fv_attr multinomial[] = {COMMON_ROWS, ROW(sample_size, .min = 1, .doc = "Draws for each sample")};

#define RANDOM(table) FV_ATTR_TABLE(table, random), .outputs = FV_PORTS({"output"})
#define LIKE .inputs = FV_PORTS({"input", FV_PORT_SHAPE_ONLY})

/* clang-format off */
OPERATORS(random,
    {.name = "RandomNormal", .doc = "Normal noise", RANDOM(normal), .infer = infer_noise, .expand = expand_normal},
    {.name = "RandomNormalLike", .doc = "Normal noise in the shape of a tensor", RANDOM(normal_like), LIKE,
     .infer = infer_noise, .expand = expand_normal},
    {.name = "RandomUniform", .doc = "Uniform noise", RANDOM(uniform), .infer = infer_noise, .expand = expand_uniform},
    {.name = "RandomUniformLike", .doc = "Uniform noise in the shape of a tensor", RANDOM(uniform_like), LIKE,
     .infer = infer_noise, .expand = expand_uniform},
    {.name = "Bernoulli", .doc = "1 with the given probability, else 0", RANDOM(bernoulli),
     .inputs = FV_PORTS({"input", 0, FV_FLOAT_TYPES}), .expand = expand_bernoulli},
    {.name = "Multinomial", .doc = "Classes drawn by the softmax of their scores", RANDOM(multinomial),
     .inputs = FV_PORTS({"input", 0, FV_FLOAT_TYPES}), .expand = expand_multinomial});
/* clang-format on */
