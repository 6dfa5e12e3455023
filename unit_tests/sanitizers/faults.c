/* Each fault lies inside the library, and its test passes without a sanitizer. */
#include "support/support.h"

#include <stdlib.h>

Test(planted, nothing) {
    fv_graph *graph = fv_graph_create();
    cr_assert(fv_input(graph, "x", FV_F32, FV_SHAPE(2)));
    fv_graph_destroy(graph);
}

Test(planted, leak) {
    for (int i = 0; i < 8; i++) cr_assert(fv_graph_create());
}

Test(planted, overflow) {
    float *values = malloc(sizeof *values);
    fv_store_real(values, FV_F32, 1, 0);
    cr_assert(values);
    free(values);
}

Test(planted, undefined) { cr_assert_lt(fv_shape_count(FV_SHAPE(INT64_MAX, 2)), INT64_MAX); }
