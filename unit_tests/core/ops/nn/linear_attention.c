/* The standard's cases are short, and so are all unrolled. */
#include "support/support.h"

#include <fovea/ops/tokens.h>
#include <stdlib.h>

enum { TOKENS = 80, STATE = 3, PORTS = 6 };

static void attend(fv_graph *g, fv_tensor *const all[], int64_t begin, int64_t end, fv_tensor *state,
                   fv_tensor *results[2]) {
    fv_tensor *ports[PORTS];
    for (int i = 0; i < PORTS; i++) ports[i] = i == STATE ? state : fv_slice(g, all[i], 1, begin, end, 1);
    results[0] = fv_apply(g, "LinearAttention",
                          FV_ATTRS(linear_attention, .q_num_heads = 4, .kv_num_heads = 2,
                                   .update_rule = FV_UPDATE_GATED | FV_UPDATE_DELTA),
                          PORTS, ports);
    results[1] = fv_node_output(fv_tensor_node(results[0]), 1);
}

Test(linear_attention, a_long_run_equals_two_short_ones) {
    static const int64_t widths[PORTS] = {12, 6, 10, 0, 6, 2};
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    fv_tensor *all[PORTS] = {0}, *whole[2], *first[2], *second[2];
    for (int i = 0; i < PORTS; i++)
        if (i != STATE)
            all[i] = fv_mul(g, random_constant(g, &seed, FV_F32, FV_SHAPE(2, TOKENS, widths[i])),
                            fv_constant_scalar(g, FV_F32, 0.3));
    attend(g, all, 0, TOKENS, NULL, whole);
    attend(g, all, 0, TOKENS / 2, NULL, first);
    attend(g, all, TOKENS / 2, TOKENS, first[1], second);
    fv_output(g, "whole", whole[0]);
    fv_output(g, "joined", fv_concat(g, 1, FV_INPUTS(first[0], second[0])));
    fv_output(g, "whole_state", whole[1]);
    fv_output(g, "joined_state", second[1]);
    fv_array outputs[4];
    run_graph(g, NULL, NULL, outputs, NULL);
    for (int i = 0; i < 4; i += 2) assert_close(&outputs[i], &outputs[i + 1], 1e-5);
    for (int i = 0; i < 4; i++) free(outputs[i].data);
    fv_graph_destroy(g);
}
