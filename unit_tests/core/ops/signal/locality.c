/* Fields, tiles and expansions. The values are compared with NumPy's in ../peers. */
#include "support/locality.h"

static fv_tensor *number(fv_graph *graph, double value) { return fv_constant_scalar(graph, FV_I64, value); }

Test(signal, a_frame_reads_its_own_samples) {
    uint64_t seed = 1;
    for (int parts = 1; parts <= 2; parts++) {
        fv_graph *graph = fv_graph_create();
        fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(2, 31, parts));
        fv_tensor *window = random_constant(graph, &seed, FV_F32, FV_SHAPE(6));
        fv_tensor *y =
            fv_apply(graph, "STFT", FV_ATTRS(stft, .onesided = parts == 1), FV_INPUTS(x, number(graph, 4), window));
        assert_local(graph, y, FIELD_COVERS, &seed);
    }
}

Test(signal, a_transform_reads_its_own_line) {
    uint64_t seed = 2;
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(3, 5, 4, 1));
    fv_tensor *y =
        fv_apply(graph, "DFT", FV_ATTRS(dft, .onesided = 1), FV_INPUTS(x, number(graph, 7), number(graph, 1)));
    assert_local(graph, y, FIELD_COVERS, &seed);
}

Test(signal, overlapped_blocks_add_up_locally) {
    uint64_t seed = 3;
    for (int round = 0; round < 12; round++) {
        const int64_t taps = random_between(&seed, 1, 3), stride = random_between(&seed, 1, 4),
                      pad = random_below(&seed, 3);
        const int64_t rows = (11 + pad - (2 * taps - 1)) / stride + 1;
        fv_graph *graph = fv_graph_create();
        fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(2, 2 * taps * 2, rows * 3));
        const fv_col2im_attrs *attrs =
            FV_ATTRS(col2im, .strides = FV_INTS(stride, 1), .dilations = FV_INTS(2, 1), .pads = FV_INTS(pad, 0, 0, 1));
        fv_tensor *y =
            fv_apply(graph, "Col2Im", attrs, FV_INPUTS(x, int_literal(graph, 11, 3), int_literal(graph, taps, 2)));
        assert_local(graph, y, FIELD_COVERS, &seed);
    }
}
