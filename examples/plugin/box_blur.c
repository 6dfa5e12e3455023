#include "box_blur.h"

static const fv_attr attributes[] = {
    FV_ATTR(fv_box_blur_attrs, radius, .min = 1, .max = 1000, .doc = "Elements on each side of the centre"),
};

static int64_t edge_of(const fv_node *node) { return 2 * ((const fv_box_blur_attrs *)fv_node_attrs(node))->radius + 1; }

static fv_status infer(fv_node *node) {
    fv_shape shape = *fv_input_shape(node, 0);
    FV_REQUIRE(shape.rank >= 2, "the input is %s, but needs two axes", fv_shape_text(&shape).text);
    for (int64_t axis = shape.rank - 2; axis < shape.rank; axis++) {
        FV_REQUIRE(shape.dims[axis] >= edge_of(node), "the square is longer than axis %d", (int)axis);
        shape.dims[axis] -= edge_of(node) - 1;
    }
    return fv_set_output(node, 0, FV_F32, &shape);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    inputs[0] = *output;
    for (int64_t axis = output->rank - 2; axis < output->rank; axis++) inputs[0].spans[axis].end += edge_of(node) - 1;
}

/* With no padding, the same node computes any box from that box's field, which is what fv_crop_aligned says. */
const fv_operator_type *const box_blur_type =
    FV_OPERATOR_TYPE(.name = "BoxBlur", .domain = "com.example", .doc = "The mean of a square around each element",
                     .inputs = FV_PORTS({"X", 0, FV_TYPE(FV_F32)}), .outputs = FV_PORTS({"Y"}),
                     FV_ATTR_TABLE(attributes, box_blur), .infer = infer, .field = field, .crop = fv_crop_aligned);

static float mean_of_square(const float *corner, int64_t edge, int64_t stride) {
    float sum = 0;
    for (int64_t row = 0; row < edge; row++)
        for (int64_t column = 0; column < edge; column++) sum += corner[row * stride + column];
    return sum / (float)(edge * edge);
}

fv_status box_blur_run(const fv_call *call) {
    const fv_shape *shape = fv_input_shape(fv_call_node(call), 0);
    const int64_t edge = edge_of(fv_call_node(call)), planes = fv_shape_product(shape, 0, shape->rank - 2);
    const int64_t rows = shape->dims[shape->rank - 2], columns = shape->dims[shape->rank - 1];
    const float *x = (const float *)fv_call_input(call, 0);
    float *y = (float *)fv_call_output(call, 0);
    for (int64_t plane = 0; plane < planes; plane++)
        for (int64_t row = 0; row + edge <= rows; row++)
            for (int64_t column = 0; column + edge <= columns; column++)
                *y++ = mean_of_square(&x[(plane * rows + row) * columns + column], edge, columns);
    return FV_OK;
}
