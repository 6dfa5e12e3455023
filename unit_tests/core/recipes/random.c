/* Random graphs of what the rewrites look for, in every order, keep their outputs: through the recipes, and through
 * the lowering of the cpu backend. */
#include "support/rewriting.h"

#include <stdio.h>
#include <stdlib.h>

enum { GRAPHS = 600, MOST_STEPS = 14 };

typedef struct grower {
    fv_graph *graph;
    uint64_t seed;
    int count;
    fv_tensor *made[MOST_STEPS + 1];
} grower;

static int64_t below(grower *g, int64_t limit) { return random_below(&g->seed, limit); }

static fv_tensor *operand_like(grower *g, const fv_shape *shape) {
    for (int i = (int)below(g, g->count); i >= 0 && below(g, 4); i--)
        if (fv_shape_equal(fv_tensor_shape(g->made[i]), shape)) return g->made[i];
    fv_shape narrow = {0};
    for (int64_t i = below(g, shape->rank + 1); i < shape->rank; i++)
        narrow.dims[narrow.rank++] = below(g, 2) ? shape->dims[i] : 1;
    return random_constant(g->graph, &g->seed, FV_F32, &narrow);
}

static fv_tensor *shuffled(grower *g, fv_tensor *x, const fv_shape *shape) {
    int64_t order[FV_MAX_RANK] = {0};
    for (int64_t i = 1; i < shape->rank; i++) {
        const int64_t other = below(g, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return fv_transpose(g->graph, x, &(fv_ints){shape->rank, order});
}

static fv_tensor *regrouped(grower *g, fv_tensor *x, const fv_shape *shape) {
    fv_shape other = {.rank = 2 + below(g, 4)};
    int64_t left = fv_shape_count(shape);
    for (int64_t i = 0; i < other.rank - 1; i++) {
        other.dims[i] = i < shape->rank && below(g, 2) ? shape->dims[i] : 1 + below(g, 4);
        if (left % other.dims[i]) other.dims[i] = 1;
        left /= other.dims[i];
    }
    other.dims[other.rank - 1] = left;
    return fv_reshape(g->graph, x, &other);
}

static fv_tensor *layer(grower *g, fv_tensor *x, const fv_shape *shape) {
    fv_graph *graph = g->graph;
    const int64_t last = shape->dims[shape->rank - 1], choice = shape->rank == 4 ? below(g, 9) : 0;
    switch (choice) {
    case 0:
        return fv_matmul(graph, x, random_constant(graph, &g->seed, FV_F32, FV_SHAPE(last, below(g, 2) ? last : 6)));
    case 1: return fv_max_pool(graph, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2), .auto_pad = FV_SAME_UPPER));
    case 2: return fv_global_average_pool(graph, x);
    case 3:
        return fv_depth_to_space(graph, same_conv(graph, x, 8, 1),
                                 FV_ATTRS(depth_to_space, .blocksize = 2, .mode = below(g, 2)));
    case 4: return fv_conv_transpose(graph, x, 2, FV_ATTRS(conv_transpose, .kernel_shape = FV_INTS(2, 1)));
    default: return same_conv(graph, x, below(g, 2) ? shape->dims[1] : 4, 1 + below(g, 3));
    }
}

static fv_tensor *step(grower *g, fv_tensor *x) {
    static const char *const unary[] = {"Relu", "Sigmoid", "Tanh", "HardSwish", "Identity", "Softmax", "Neg"};
    static const char *const binary[] = {"Add", "Add", "Mul", "Sub", "Max"};
    fv_graph *graph = g->graph;
    const fv_shape *shape = fv_tensor_shape(x);
    const int64_t axis = below(g, shape->rank), extent = shape->dims[axis], first = below(g, extent);
    int64_t pads[2 * FV_MAX_RANK] = {0};
    pads[axis + below(g, 2) * shape->rank] = 1;
    fv_tensor *parts[2] = {x, operand_like(g, shape)};
    const int64_t swap = below(g, 2);
    switch (below(g, 20)) {
    case 0:
    case 1: return fv_apply(graph, unary[below(g, FV_COUNT(unary))], NULL, 1, &x);
    case 2:
    case 3:
    case 4: return fv_apply(graph, binary[below(g, FV_COUNT(binary))], NULL, FV_INPUTS(parts[swap], parts[!swap]));
    case 5:
    case 6: return shuffled(g, x, shape);
    case 7:
    case 8: return regrouped(g, x, shape);
    case 9: return fv_mul(graph, x, fv_sigmoid(graph, x));
    case 10: return fv_prelu(graph, x, parts[1]);
    case 11:
        return fv_reduce_mean(graph, x, fv_constant_ints(graph, 1, &axis),
                              FV_ATTRS(reduce, .keepdims = swap || shape->rank < 3));
    case 12: return fv_concat(graph, axis, FV_INPUTS(x, fv_tanh(graph, x)));
    case 13: return fv_pad(graph, x, &(fv_ints){2 * shape->rank, pads}, NULL);
    case 14:
        if (swap && shape->rank > 2) return fv_gather(graph, x, fv_constant_scalar(graph, FV_I64, (double)first), axis);
        return fv_slice(graph, x, axis, first, first + 1 + below(g, 3), 1);
    case 15: return fv_batch_norm(graph, x, NULL);
    default: return layer(g, x, shape);
    }
}

static fv_graph *grow(uint64_t seed) {
    grower g = {.seed = seed, .count = 1};
    const fv_shape *shape = FV_SHAPE(1 + below(&g, 2), 1 + below(&g, 4), 1 + below(&g, 4), 4);
    g.made[0] = start_graph(&g.graph, shape);
    for (const int64_t steps = 3 + below(&g, MOST_STEPS - 2); g.count <= steps; g.count++) {
        fv_tensor *x = g.made[below(&g, 5) ? g.count - 1 : below(&g, g.count)];
        g.made[g.count] = step(&g, fv_shape_count(fv_tensor_shape(x)) > 500 ? g.made[0] : x);
        assert_ok(fv_graph_status(g.graph));
    }
    for (int i = 1; i < g.count; i++) {
        char name[16];
        snprintf(name, sizeof name, "y%d", i);
        if (!fv_tensor_is_used(g.made[i]) || !below(&g, 12)) fv_output(g.graph, name, g.made[i]);
    }
    finish_weights(g.graph);
    return g.graph;
}

Test(random, graphs_keep_their_outputs) {
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        fv_graph *before = grow(seed), *after = NULL;
        assert_same_outputs(before, before, "cpu", 1e-3);
        assert_ok(fv_graph_clone(before, FV_SHARE_WEIGHTS, &after));
        assert_ok(fv_optimize(after));
        assert_ok(fv_merge_reshapes(after));
        assert_same_outputs(before, after, "reference", 1e-3);
        fv_graph_destroy(before);
        fv_graph_destroy(after);
    }
}
