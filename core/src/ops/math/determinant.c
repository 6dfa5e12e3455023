/* Det: the determinant of each matrix of a batch. */
#include "common.h"

static fv_status infer(fv_node *node) {
    fv_shape shape = *fv_input_shape(node, 0);
    FV_REQUIRE(shape.rank >= 2 && shape.dims[shape.rank - 1] == shape.dims[shape.rank - 2],
               "X has shape %s, but must hold square matrices", fv_shape_text(&shape).text);
    shape.rank -= 2;
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node;
    for (int64_t axis = 0; axis < output->rank; axis++) inputs[0].spans[axis] = output->spans[axis];
}

static double arithmetic(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    return fv_arithmetic_of_input(node) * (double)x->dims[x->rank - 1] * 2 / 3;
}

OPERATORS(determinant, {.name = "Det",
                        .doc = "Determinant of the last two axes",
                        .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}),
                        .outputs = FV_PORTS({"Y"}),
                        .infer = infer,
                        .field = field,
                        .crop = fv_crop_aligned,
                        .arithmetic = arithmetic});
