/* The receptive fields that google-research/receptive_field lists for four TF-Slim networks at 224x224.
 * Channels do not matter to them, so every layer has one. */
#include "support/support.h"

static fv_graph *g;
static fv_tensor *image;

static void set_up(void) {
    g = fv_graph_create();
    image = fv_input(g, "image", FV_F32, FV_SHAPE(1, 1, 224, 224));
}

static void tear_down(void) { fv_graph_destroy(g); }

TestSuite(published, .init = set_up, .fini = tear_down);

static fv_tensor *conv(fv_tensor *x, int64_t k, int64_t stride, int64_t padding) {
    return fv_conv(
        g, x, 1,
        FV_ATTRS(conv, .kernel_shape = FV_INTS(k, k), .strides = FV_INTS(stride, stride), .auto_pad = padding));
}

/* Slim's conv2d_same, which pads both sides alike whatever the size. */
static fv_tensor *centred_conv(fv_tensor *x, int64_t k, int64_t stride) {
    return conv(fv_pad(g, x, FV_AXES(0, 0, k / 2, k / 2, 0, 0, k / 2, k / 2), NULL), k, stride, FV_VALID);
}

static fv_tensor *pool(fv_tensor *x, int64_t k, int64_t stride, int64_t padding) {
    return fv_max_pool(
        g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(k, k), .strides = FV_INTS(stride, stride), .auto_pad = padding));
}

static fv_axis_field field_of(const fv_tensor *y, int axis) {
    fv_field_summary *summary = NULL;
    assert_ok(fv_graph_status(g));
    assert_ok(fv_field_summary_create(image, &summary));
    const fv_axis_field field = *fv_field_summary_get(summary, y, axis);
    fv_field_summary_destroy(summary);
    return field;
}

static void assert_field(const fv_tensor *y, int64_t size, double stride, int64_t padding) {
    for (int axis = 2; axis < 4; axis++) {
        const fv_axis_field field = field_of(y, axis);
        cr_assert(!field.global && field.axis == axis && field.size == size && field.stride == stride &&
                      field.offset == -padding,
                  "size %ld, stride %g, offset %ld", (long)field.size, field.stride, (long)field.offset);
    }
}

Test(published, alexnet_v2) {
    fv_tensor *y = pool(conv(image, 11, 4, FV_VALID), 3, 2, FV_VALID);
    y = pool(conv(y, 5, 1, FV_SAME_UPPER), 3, 2, FV_VALID);
    for (int i = 0; i < 3; i++) y = conv(y, 3, 1, FV_SAME_UPPER);
    assert_field(pool(y, 3, 2, FV_VALID), 195, 32, 64);
}

Test(published, vgg_16) {
    fv_tensor *y = image;
    for (int block = 0; block < 5; block++) {
        for (int i = 0; i < (block < 2 ? 2 : 3); i++) y = fv_relu(g, conv(y, 3, 1, FV_SAME_UPPER));
        y = pool(y, 2, 2, FV_VALID);
    }
    assert_field(y, 212, 32, 90);
}

Test(published, mobilenet_v1) {
    const int64_t strides[] = {1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1};
    fv_tensor *y = conv(image, 3, 2, FV_SAME_UPPER);
    for (size_t i = 0; i < FV_COUNT(strides); i++) {
        y = fv_conv_depthwise(g, y,
                              FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(3, 3),
                                       .strides = FV_INTS(strides[i], strides[i]), .auto_pad = FV_SAME_UPPER));
        y = conv(y, 1, 1, FV_SAME_UPPER);
    }
    assert_field(y, 315, 32, 126);
}

Test(published, resnet_v1_50) {
    const int units[] = {3, 4, 6, 3};
    fv_tensor *y = pool(centred_conv(image, 7, 2), 3, 2, FV_SAME_UPPER);
    for (int block = 0; block < 4; block++) {
        for (int unit = 0; unit < units[block]; unit++) {
            const int64_t stride = block < 3 && unit == units[block] - 1 ? 2 : 1;
            fv_tensor *shortcut = unit ? pool(y, 1, stride, FV_VALID) : conv(y, 1, stride, FV_VALID);
            y = fv_add(g, shortcut, conv(centred_conv(conv(y, 1, 1, FV_VALID), 3, stride), 1, 1, FV_VALID));
        }
    }
    assert_field(y, 483, 32, 239);
}

Test(published, the_summary_gives_halo_and_alignment_after_upsampling) {
    fv_tensor *low = conv(pool(conv(image, 3, 1, FV_SAME_UPPER), 4, 4, FV_VALID), 3, 1, FV_SAME_UPPER);
    fv_tensor *y =
        fv_conv_transpose(g, low, 1, FV_ATTRS(conv_transpose, .kernel_shape = FV_INTS(8, 8), .strides = FV_INTS(8, 8)));
    const fv_axis_field field = field_of(y, 3);
    cr_assert(field.stride == 0.5 && field.alignment == 8 && field.halo_before >= 5 && field.halo_after >= 5);
}

Test(published, the_summary_names_the_node_that_makes_a_field_global) {
    fv_tensor *x = conv(image, 3, 1, FV_SAME_UPPER), *mean = fv_global_average_pool(g, x);
    fv_tensor *y = conv(fv_mul(g, x, fv_sigmoid(g, mean)), 3, 1, FV_SAME_UPPER);
    cr_assert(field_of(y, 2).global == fv_tensor_node(mean) && field_of(y, 2).size == 224);
    cr_assert_null(field_of(y, 0).global);
}
