/* What a sweep asks of a backend: copies of rows at any offset, and recordings of many small steps. */
#include "cases.h"

/* Rows of 37 bytes and of 111 floats, of which a band of one row keeps more than it takes in. */
Test(sweeps, carry_rows_of_any_length) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    const fv_pool_attrs *tall = FV_ATTRS(pool, .kernel_shape = FV_INTS(5, 1));
    fv_tensor *y = fv_max_pool(g, fv_max_pool(g, given(g, FV_U8, FV_SHAPE(1, 1, 400, 37)), tall), tall);
    y = fv_conv(g, fv_cast(g, y, FV_F32), 3, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1)));
    expect(g, fv_average_pool(g, y, tall));
    randomize_weights(g, &seed);
    assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), .device_memory = 16 << 10), 1e-5);
    assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), FV_TILE(1, 37)), 1e-5);
    fv_graph_destroy(g);
}
