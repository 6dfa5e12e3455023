/* Matrix products: MatMul, Gemm, and the two on quantised integers. */
#include "common.h"

#include <inttypes.h>
#include <math.h>

#define BYTE_TYPES (FV_TYPE(FV_I8) | FV_TYPE(FV_U8))

/* The family: where the operands are. A port of 0 stands for none, as A is always there. */
typedef struct operands {
    int b;
    int a_zero, b_zero, a_scale, b_scale;
} operands;

enum { GEMM_C = 2, Y_SCALE = 6, Y_ZERO = 7 };

static const operands plain = {.b = 1};
static const operands integer = {.b = 1, .a_zero = 2, .b_zero = 3};
static const operands quantized = {.b = 3, .a_scale = 1, .a_zero = 2, .b_scale = 4, .b_zero = 5};

static const fv_attr gemm[] = {
    FV_ATTR(fv_gemm_attrs, alpha, .doc = "Scale of the product"),
    FV_ATTR(fv_gemm_attrs, beta, .doc = "Scale of C; with 0, C is not read"),
    FV_ATTR(fv_gemm_attrs, transA, .max = 1, .doc = "Whether A is stored transposed"),
    FV_ATTR(fv_gemm_attrs, transB, .max = 1, .doc = "Whether B is stored transposed"),
};

static const operands *operands_of(const fv_node *node) { return fv_node_type(node)->family; }

static const fv_gemm_attrs *gemm_attrs(const fv_node *node) {
    static const fv_gemm_attrs none = {sizeof none, fv_gemm_defaults};
    return fv_node_type(node)->attrs == gemm ? fv_node_attrs(node) : &none;
}

/* One operand: the axis that the result keeps, which a vector lacks, and the one that is summed. */
typedef struct factor {
    const fv_shape *shape;
    int64_t kept, summed;
    fv_shape batch;
} factor;

static factor factor_of(const fv_shape *shape, bool summed_last) {
    factor result = {shape, .kept = -1, .summed = 0, .batch = *shape};
    result.batch.rank = fv_max(shape->rank - 2, 0);
    if (shape->rank >= 2) {
        result.kept = shape->rank - 1 - summed_last;
        result.summed = shape->rank - 2 + summed_last;
    }
    return result;
}

static factor left_of(const fv_node *node) { return factor_of(fv_input_shape(node, 0), !gemm_attrs(node)->transA); }

static factor right_of(const fv_node *node) {
    return factor_of(fv_input_shape(node, operands_of(node)->b), gemm_attrs(node)->transB);
}

static int64_t extent(const factor *side, int64_t axis) { return axis < 0 ? 1 : side->shape->dims[axis]; }

static int64_t step(const factor *side, int64_t axis) {
    return axis < 0 ? 0 : fv_shape_product(side->shape, axis + 1, side->shape->rank);
}

static fv_status result_shape(const fv_node *node, fv_shape *shape) {
    const factor a = left_of(node);
    const factor b = right_of(node);
    FV_REQUIRE(a.shape->rank > 0 && b.shape->rank > 0, "an operand is a scalar, but both need at least one axis");
    FV_REQUIRE(extent(&a, a.summed) == extent(&b, b.summed),
               "A (%s) and B (%s) must be summed over one extent, but have %" PRId64 " and %" PRId64,
               fv_shape_text(a.shape).text, fv_shape_text(b.shape).text, extent(&a, a.summed), extent(&b, b.summed));
    *shape = a.batch;
    if (fv_broadcast(shape, &b.batch) != FV_OK)
        return fv_fail(FV_ERROR_INVALID, "the batch axes of A (%s) and B (%s) do not broadcast",
                       fv_shape_text(a.shape).text, fv_shape_text(b.shape).text);
    if (a.kept >= 0) shape->dims[shape->rank++] = extent(&a, a.kept);
    if (b.kept >= 0) shape->dims[shape->rank++] = extent(&b, b.kept);
    return FV_OK;
}

static void batch_steps(const factor *side, const fv_shape *batch, int64_t steps[]) {
    fv_broadcast_strides(&side->batch, batch, steps);
    const int64_t matrix = fv_shape_product(side->shape, side->batch.rank, side->shape->rank);
    for (int64_t axis = 0; axis < batch->rank; axis++) steps[axis] *= matrix;
}

fv_product fv_node_product(const fv_node *node) {
    const factor a = left_of(node);
    const factor b = right_of(node);
    fv_product product = {
        .rows = extent(&a, a.kept),
        .columns = extent(&b, b.kept),
        .depth = extent(&a, a.summed),
        .a_row = step(&a, a.kept),
        .a_depth = step(&a, a.summed),
        .b_depth = step(&b, b.summed),
        .b_column = step(&b, b.kept),
        .batch = *fv_output_shape(node, 0),
    };
    product.batch.rank = fv_max(a.batch.rank, b.batch.rank);
    batch_steps(&a, &product.batch, product.a_batch);
    batch_steps(&b, &product.batch, product.b_batch);
    return product;
}

static void factor_field(const factor *side, const fv_shape *batch, const fv_region *output, int64_t result_axis,
                         fv_region *box) {
    for (int64_t axis = 0; axis < side->batch.rank; axis++) {
        const int64_t outer = axis + batch->rank - side->batch.rank;
        if (side->batch.dims[axis] == batch->dims[outer]) box->spans[axis] = output->spans[outer];
    }
    if (side->kept >= 0) box->spans[side->kept] = output->spans[result_axis];
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const factor a = left_of(node);
    const factor b = right_of(node);
    const fv_shape batch = fv_node_product(node).batch;
    factor_field(&a, &batch, output, batch.rank, &inputs[0]);
    factor_field(&b, &batch, output, output->rank - 1, &inputs[operands_of(node)->b]);
}

static int64_t filter_axis(const fv_node *node) {
    const fv_gemm_attrs *attrs = fv_node_attrs(node); /* the others have no attributes */
    return attrs ? !attrs->transB : -1;
}

static double arithmetic(const fv_node *node) {
    return 2 * (double)fv_node_product(node).depth * (double)fv_shape_count(fv_output_shape(node, 0));
}

static fv_status infer_matmul(fv_node *node) {
    fv_shape shape;
    FV_TRY(result_shape(node, &shape));
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

/* A product of two matrices that are computed, such as of the channels of an image with each other, sums along A. */
static fv_merge reduction(const fv_node *node, uint32_t *axes) {
    const factor a = left_of(node), b = right_of(node);
    const fv_shape batch = fv_node_product(node).batch;
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const bool computed = !fv_input_has_data(node, 0) && !fv_input_has_data(node, 1);
    if (!computed || a.kept < 0 || b.kept < 0 || !fv_shape_equal(&a.batch, &batch) || fv_sum_dtype(dtype) != dtype ||
        fv_max(extent(&a, a.kept), extent(&b, b.kept)) * 4 > extent(&a, a.summed))
        return 0;
    *axes = AXIS_BIT(a.summed);
    return FV_MERGE_SUM;
}

/* ---- Gemm ---- */

static fv_status infer_gemm(fv_node *node) {
    const fv_gemm_attrs *attrs = fv_node_attrs(node);
    for (int i = 0; i < 2; i++)
        FV_REQUIRE(fv_input_shape(node, i)->rank == 2, "%c has shape %s, but must be a matrix", 'A' + i,
                   fv_shape_text(fv_input_shape(node, i)).text);
    const bool whole = attrs->alpha == truncf(attrs->alpha) && attrs->beta == truncf(attrs->beta);
    FV_REQUIRE(whole || fv_is_float(fv_input_dtype(node, 0)),
               "alpha is %g and beta %g, but on integers both must be whole", attrs->alpha, attrs->beta);
    fv_shape shape;
    FV_TRY(result_shape(node, &shape));
    FV_TRY(fv_check_broadcasts_to(node, GEMM_C, &shape));
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static void gemm_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    field(node, output, inputs);
    const fv_shape *c = fv_input_shape(node, GEMM_C);
    if (!c) return;
    const bool read = gemm_attrs(node)->beta != 0;
    inputs[GEMM_C] = read ? fv_broadcast_region(c, fv_output_shape(node, 0), output) : fv_region_none(c);
}

static fv_tensor *scaled(fv_graph *graph, fv_tensor *x, float scale) {
    return scale == 1 ? x : fv_with_scalar(graph, "Mul", x, scale);
}

static fv_status expand_gemm(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_gemm_attrs *attrs = fv_node_attrs(node);
    fv_tensor *a = attrs->transA ? fv_transpose(graph, inputs[0], NULL) : inputs[0];
    fv_tensor *b = attrs->transB ? fv_transpose(graph, inputs[1], NULL) : inputs[1];
    outputs[0] = scaled(graph, fv_matmul(graph, a, b), attrs->alpha);
    if (fv_node_input(node, GEMM_C) && attrs->beta != 0)
        outputs[0] = fv_add(graph, outputs[0], scaled(graph, inputs[GEMM_C], attrs->beta));
    return fv_graph_status(graph);
}

/* ---- Quantised products ----
 * A scale or zero point is one number, a list with one for each row of A or column of B, or a tensor that broadcasts
 * to its operand with an extent of 1 on the summed axis. */

/* The shape with which such a parameter broadcasts to its operand. */
static fv_shape parameter_shape(const fv_node *node, int port, const factor *side) {
    const fv_shape *shape = fv_input_shape(node, port);
    if (fv_shape_count(shape) == 1) return *FV_SCALAR;
    return shape->rank == 1 && side->kept >= 0 && side->kept < side->summed ? *FV_SHAPE(shape->dims[0], 1) : *shape;
}

static fv_status check_parameter(const fv_node *node, int port, const factor *side, fv_dtype dtype) {
    if (!port || !fv_node_input(node, port)) return FV_OK;
    const char *name = fv_operator_type_input(fv_node_type(node), port)->name;
    FV_REQUIRE(fv_input_dtype(node, port) == dtype, "%s is %s, but must be %s", name,
               fv_dtype_name(fv_input_dtype(node, port)), fv_dtype_name(dtype));
    const fv_shape own = parameter_shape(node, port, side);
    const fv_shape lines = fv_reduced_shape(side->shape, AXIS_BIT(side->summed), true);
    fv_shape both = lines;
    FV_REQUIRE(fv_broadcast(&both, &own) == FV_OK && fv_shape_equal(&both, &lines),
               "%s has shape %s, but must be one number, or one for each of %s", name,
               fv_shape_text(fv_input_shape(node, port)).text, fv_shape_text(&lines).text);
    return FV_OK;
}

static fv_status set_integer_output(fv_node *node, fv_dtype dtype) {
    const operands *ports = operands_of(node);
    fv_shape shape;
    FV_TRY(result_shape(node, &shape));
    const factor a = left_of(node);
    const factor b = right_of(node);
    FV_TRY(check_parameter(node, ports->a_zero, &a, fv_input_dtype(node, 0)));
    FV_TRY(check_parameter(node, ports->b_zero, &b, fv_input_dtype(node, ports->b)));
    FV_TRY(check_parameter(node, ports->a_scale, &a, fv_input_dtype(node, Y_SCALE)));
    FV_TRY(check_parameter(node, ports->b_scale, &b, fv_input_dtype(node, Y_SCALE)));
    return fv_set_output(node, 0, dtype, &shape);
}

static fv_status infer_integer(fv_node *node) { return set_integer_output(node, FV_I32); }

static fv_status infer_quantized(fv_node *node) {
    for (int port = Y_SCALE; port <= Y_ZERO; port++)
        FV_REQUIRE(fv_shape_count(fv_input_shape(node, port)) == 1, "%s has shape %s, but must be one number",
                   fv_operator_type_input(fv_node_type(node), port)->name,
                   fv_shape_text(fv_input_shape(node, port)).text);
    return set_integer_output(node, fv_input_dtype(node, Y_ZERO));
}

static void parameter_field(const fv_node *node, int port, const factor *side, const fv_region *box,
                            fv_region inputs[]) {
    const fv_shape *shape = port ? fv_input_shape(node, port) : NULL;
    if (!shape || fv_shape_count(shape) == 1) return;
    if (shape->rank == 1)
        inputs[port].spans[0] = box->spans[side->kept];
    else
        inputs[port] = fv_broadcast_region(shape, side->shape, box);
}

static void integer_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const operands *ports = operands_of(node);
    const factor a = left_of(node);
    const factor b = right_of(node);
    field(node, output, inputs);
    parameter_field(node, ports->a_zero, &a, &inputs[0], inputs);
    parameter_field(node, ports->a_scale, &a, &inputs[0], inputs);
    parameter_field(node, ports->b_zero, &b, &inputs[ports->b], inputs);
    parameter_field(node, ports->b_scale, &b, &inputs[ports->b], inputs);
}

static fv_tensor *parameter(const fv_node *node, int port, const factor *side, fv_graph *graph, fv_tensor *tensor,
                            fv_dtype dtype) {
    const fv_shape shape = parameter_shape(node, port, side);
    return fv_as(graph, fv_shaped(graph, tensor, &shape), dtype);
}

static fv_tensor *centred(const fv_node *node, int port, int zero, const factor *side, fv_graph *graph,
                          fv_tensor *const inputs[]) {
    fv_tensor *wide = fv_cast(graph, inputs[port], FV_I32);
    if (!fv_node_input(node, zero)) return wide;
    return fv_sub(graph, wide, parameter(node, zero, side, graph, inputs[zero], FV_I32));
}

static fv_status expand_integer(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const factor a = left_of(node);
    const factor b = right_of(node);
    fv_tensor *left = centred(node, 0, integer.a_zero, &a, graph, inputs);
    outputs[0] = fv_matmul(graph, left, centred(node, integer.b, integer.b_zero, &b, graph, inputs));
    return fv_graph_status(graph);
}

static fv_status expand_quantized(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    const factor a = left_of(node);
    const factor b = right_of(node);
    fv_tensor *a_scale = parameter(node, quantized.a_scale, &a, graph, inputs[quantized.a_scale], FV_F32);
    fv_tensor *b_scale = parameter(node, quantized.b_scale, &b, graph, inputs[quantized.b_scale], FV_F32);
    fv_tensor *y_scale = fv_as(graph, fv_shaped(graph, inputs[Y_SCALE], FV_SCALAR), FV_F32);
    fv_tensor *scale = fv_div(graph, fv_mul(graph, a_scale, b_scale), y_scale);

    /* The scales broadcast to matrices, so a vector's missing axis is put back for a while. */
    const fv_product product = fv_node_product(node);
    fv_shape matrices = product.batch;
    matrices.dims[matrices.rank++] = product.rows;
    matrices.dims[matrices.rank++] = product.columns;
    fv_tensor *sums =
        fv_apply(graph, "MatMulInteger", NULL,
                 FV_INPUTS(inputs[0], inputs[quantized.b], inputs[quantized.a_zero], inputs[quantized.b_zero]));
    fv_tensor *y = fv_mul(graph, fv_cast(graph, fv_shaped(graph, sums, &matrices), FV_F32), scale);
    fv_tensor *zero = fv_shaped(graph, inputs[Y_ZERO], FV_SCALAR);
    y = fv_quantize_linear(graph, y, fv_constant_scalar(graph, FV_F32, 1), zero, NULL);
    outputs[0] = fv_shaped(graph, y, fv_output_shape(node, 0));
    return fv_graph_status(graph);
}

#define PRODUCT(traits)                                                                                                \
    .flags = FV_OP_PRODUCT | (traits), .filter_axis = filter_axis, .crop = fv_crop_aligned, .arithmetic = arithmetic
#define WEIGHTS (FV_PORT_PARAMETER | FV_PORT_LIKE_FIRST)
#define SCALE(name)                                                                                                    \
    { name, FV_PORT_PARAMETER, FV_FLOAT_TYPES }
#define ZERO(name, flags)                                                                                              \
    { name, FV_PORT_PARAMETER | (flags), BYTE_TYPES }

/* clang-format off */
OPERATORS(product,
    {.name = "MatMul", .doc = "Matrix product, with batch axes that broadcast", PRODUCT(0), .family = &plain,
     .inputs = FV_PORTS({"A", 0, FV_NUMBER_TYPES}, {"B", FV_PORT_LIKE_FIRST}), .outputs = FV_PORTS({"Y"}),
     .infer = infer_matmul, .field = field, .reduction = reduction},
    {.name = "Gemm", .doc = "alpha A B + beta C", PRODUCT(0), .family = &plain, FV_ATTR_TABLE(gemm, gemm),
     .inputs = FV_PORTS({"A", 0, FV_NUMBER_TYPES}, {"B", WEIGHTS}, {"C", WEIGHTS | FV_PORT_OPTIONAL}),
     .outputs = FV_PORTS({"Y"}), .infer = infer_gemm, .expand = expand_gemm, .field = gemm_field},
    {.name = "MatMulInteger", .doc = "Matrix product of bytes less their zero points",
     PRODUCT(FV_OP_INTEGER), .family = &integer,
     .inputs = FV_PORTS({"A", 0, BYTE_TYPES}, {"B", 0, BYTE_TYPES}, ZERO("a_zero_point", FV_PORT_OPTIONAL),
                        ZERO("b_zero_point", FV_PORT_OPTIONAL)),
     .outputs = FV_PORTS({"Y"}), .infer = infer_integer, .expand = expand_integer, .field = integer_field},
    {.name = "QLinearMatMul", .doc = "Matrix product of quantised tensors",
     PRODUCT(FV_OP_INTEGER), .family = &quantized,
     .inputs = FV_PORTS({"a", 0, BYTE_TYPES}, SCALE("a_scale"), ZERO("a_zero_point", 0), {"b", 0, BYTE_TYPES},
                        SCALE("b_scale"), ZERO("b_zero_point", 0), SCALE("y_scale"), ZERO("y_zero_point", 0)),
     .outputs = FV_PORTS({"y"}), .infer = infer_quantized, .expand = expand_quantized, .field = integer_field});
/* clang-format on */
