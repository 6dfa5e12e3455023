/* Properties of seeded random graphs with branches: tiles give the untiled result, and fields hold what matters. */
#include "support/support.h"

#include <stdlib.h>

enum { GRAPHS = 150, MOST_LAYERS = 9 };

typedef struct maker {
    fv_graph *g;
    uint64_t seed;
    int64_t axes; /* spatial */
    fv_tensor *made[MOST_LAYERS + 1];
    int count;
} maker;

static int64_t between(maker *m, int64_t least, int64_t most) {
    return least + random_below(&m->seed, most - least + 1);
}

static fv_ints random_list(maker *m, int64_t values[], int64_t count, int64_t least, int64_t most) {
    for (int64_t i = 0; i < count; i++) values[i] = between(m, least, most);
    return (fv_ints){count, values};
}

/* The members of FV_WINDOW_ATTRS that every window has. The lists last to the end of the block. */
#define WINDOW(m, least_kernel, most_pad)                                                                              \
    .kernel_shape = random_list(m, (int64_t[3]){0}, (m)->axes, least_kernel, 4),                                       \
    .strides = random_list(m, (int64_t[3]){0}, (m)->axes, 1, 2),                                                       \
    .pads = random_list(m, (int64_t[6]){0}, 2 * (m)->axes, 0, most_pad)

static fv_tensor *conv(maker *m, fv_tensor *x) {
    int64_t dilations[3];
    return fv_conv(m->g, x, between(m, 1, 4),
                   FV_ATTRS(conv, WINDOW(m, 1, 3), .dilations = random_list(m, dilations, m->axes, 1, 2)));
}

static fv_tensor *depthwise(maker *m, fv_tensor *x) {
    return fv_conv_depthwise(m->g, x, FV_ATTRS(conv_depthwise, WINDOW(m, 1, 2)));
}

static fv_tensor *transposed(maker *m, fv_tensor *x) {
    return fv_conv_transpose(m->g, x, between(m, 1, 3), FV_ATTRS(conv_transpose, WINDOW(m, 1, 1)));
}

static fv_tensor *pool(maker *m, fv_tensor *x) {
    const bool average = between(m, 0, 1);
    return (average ? fv_average_pool : fv_max_pool)(m->g, x,
                                                     FV_ATTRS(pool, WINDOW(m, 2, 1), .ceil_mode = between(m, 0, 1),
                                                              .count_include_pad = average && between(m, 0, 1)));
}

static fv_tensor *resize(maker *m, fv_tensor *x) {
    const float choices[] = {0.5F, 0.7F, 1.5F, 2};
    float scales[5] = {1, 1};
    for (int64_t axis = 0; axis < m->axes; axis++) scales[2 + axis] = choices[between(m, 0, 3)];
    return fv_resize(m->g, x, &(fv_floats){m->axes + 2, scales},
                     FV_ATTRS(resize, .mode = between(m, FV_NEAREST, FV_CUBIC),
                              .coordinate_transformation_mode = between(m, FV_HALF_PIXEL, FV_ASYMMETRIC)));
}

static fv_tensor *pad(maker *m, fv_tensor *x) {
    int64_t pads[10] = {0};
    random_list(m, pads + 2, m->axes, -1, 3);
    random_list(m, pads + m->axes + 4, m->axes, -1, 3);
    return fv_pad(m->g, x, &(fv_ints){2 * m->axes + 4, pads},
                  FV_ATTRS(pad, .mode = between(m, FV_PAD_CONSTANT, FV_PAD_WRAP)));
}

static fv_tensor *flip(maker *m, fv_tensor *x) {
    return fv_slice(m->g, x, between(m, 2, m->axes + 1), -1, INT64_MIN, -between(m, 1, 2));
}

static fv_tensor *statistic(maker *m, fv_tensor *x) {
    if (between(m, 0, 1))
        return fv_mul(m->g, x,
                      fv_sigmoid(m->g, (between(m, 0, 1) ? fv_global_max_pool : fv_global_average_pool)(m->g, x)));
    return fv_instance_norm(m->g, x, FV_ATTRS(norm, .epsilon = 0.1F));
}

static fv_tensor *pointwise(maker *m, fv_tensor *x) {
    if (between(m, 0, 1)) return fv_softmax(m->g, x, FV_ATTRS(softmax, .axis = 1));
    return fv_tanh(m->g, fv_add(m->g, x, random_constant(m->g, &m->seed, FV_F32, fv_tensor_shape(x))));
}

/* Joins an earlier tensor, after cutting both to the extents that they share. */
static fv_tensor *join(maker *m, fv_tensor *x) {
    fv_tensor *other = m->made[between(m, 0, m->count - 1)];
    const int64_t joined = between(m, 0, m->axes + 1); /* 0 adds */
    for (int64_t axis = 1; axis < m->axes + 2 && x && other; axis++) {
        const int64_t extent = fv_min(fv_tensor_shape(x)->dims[axis], fv_tensor_shape(other)->dims[axis]);
        if (axis == joined) continue;
        x = fv_slice(m->g, x, axis, 0, extent, 1);
        other = fv_slice(m->g, other, axis, -extent, INT64_MAX, 1);
    }
    return joined ? fv_concat(m->g, joined, FV_INPUTS(x, other)) : fv_add(m->g, x, other);
}

/* Layers that are refused or leave too little or too much are drawn again. */
static fv_graph *random_graph(maker *m, uint64_t seed) {
    fv_tensor *(*const layers[])(maker *, fv_tensor *) = {conv, conv,      depthwise, transposed, pool, resize, pad,
                                                          flip, statistic, pointwise, join,       join, join};
    *m = (maker){.g = fv_graph_create(), .seed = seed, .count = 1};
    m->axes = between(m, 1, 3);
    fv_shape shape = {m->axes + 2, {between(m, 1, 2), between(m, 1, 3)}};
    random_list(m, shape.dims + 2, m->axes, 24 / m->axes, 60 / m->axes - 4 * (m->axes == 3));
    m->made[0] = fv_input(m->g, "x", FV_F32, &shape);
    for (const int64_t wanted = between(m, 3, MOST_LAYERS); m->count <= wanted; fv_graph_clear_status(m->g)) {
        fv_tensor *y =
            layers[between(m, 0, FV_COUNT(layers) - 1)](m, m->made[between(m, fv_max(m->count - 2, 0), m->count - 1)]);
        if (y && fv_shape_count(fv_tensor_shape(y)) >= 12 && fv_shape_count(fv_tensor_shape(y)) < 20000)
            m->made[m->count++] = y;
    }
    fv_output(m->g, "y", m->made[m->count - 1]);
    if (between(m, 0, 2) == 0) fv_output(m->g, "earlier", m->made[between(m, 1, m->count - 1)]);
    randomize_weights(m->g, &m->seed);
    assert_ok(fv_graph_infer(m->g));
    return m->g;
}

static fv_shape random_tile(maker *m) {
    const fv_shape *output = fv_tensor_shape(fv_graph_output(m->g, 0));
    fv_shape tile = {between(m, 1, output->rank), {0}};
    for (int64_t i = 0; i < tile.rank; i++) {
        const int64_t extent = output->dims[output->rank - tile.rank + i];
        tile.dims[i] = between(m, fv_ceil_div(extent, 9 / m->axes), extent);
    }
    return tile;
}

static fv_region random_region(maker *m, const fv_shape *shape) {
    fv_region region = {.rank = shape->rank};
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        const int64_t begin = between(m, 0, shape->dims[axis] - 1);
        region.spans[axis] = (fv_span){begin, fv_min(begin + between(m, 1, 3), shape->dims[axis])};
    }
    return region;
}

Test(random_graphs, tiles_give_the_untiled_result) {
    for (uint64_t seed = 1; seed <= GRAPHS; seed++) {
        maker m;
        fv_graph *g = random_graph(&m, seed);
        assert_matches_reference(
            g, FV_OPTIONS(.backend = seed % 3 ? "cpu" : "reference", .threads = 1, .tile = random_tile(&m)), 1e-4);
        fv_graph_destroy(g);
    }
}

Test(random_graphs, budgets_give_the_untiled_result) {
    for (uint64_t seed = 1001; seed <= 1000 + GRAPHS / 3; seed++) {
        maker m;
        fv_graph *g = random_graph(&m, seed);
        assert_matches_reference(g, FV_OPTIONS(.threads = 1, .memory = (uint64_t)between(&m, 24, 64) << 10), 1e-4);
        fv_graph_destroy(g);
    }
}

Test(random_graphs, the_tiled_graph_gives_the_untiled_result) {
    for (uint64_t seed = 2001; seed <= 2000 + GRAPHS / 3; seed++) {
        maker m;
        fv_graph *g = random_graph(&m, seed), *tiled = NULL;
        const fv_array x = random_array(&m.seed, FV_F32, fv_tensor_shape(m.made[0]));
        fv_array got[2], want[2];
        assert_ok(fv_graph_create_tiled(g, FV_OPTIONS(.backend = "reference", .tile = random_tile(&m)), &tiled));
        run_graph(g, FV_OPTIONS(.backend = "reference"), &x, want, NULL);
        run_graph(tiled, FV_OPTIONS(.backend = "reference"), &x, got, NULL);
        for (int i = 0; i < fv_graph_output_count(g); i++) {
            assert_close(&got[i], &want[i], 1e-4);
            free(got[i].data);
            free(want[i].data);
        }
        free(x.data);
        fv_graph_destroy(tiled);
        fv_graph_destroy(g);
    }
}

static bool holds(const fv_region *region, const fv_shape *shape, int64_t index) {
    for (int64_t axis = shape->rank - 1; axis >= 0; index /= shape->dims[axis--])
        if (index % shape->dims[axis] < region->spans[axis].begin ||
            index % shape->dims[axis] >= region->spans[axis].end)
            return false;
    return true;
}

/* Disturbs the input inside or outside one box, and requires the output to stay the same outside or inside another. */
static void assert_unaffected(maker *m, const fv_region *input_box, const fv_region *output_box, bool disturb_inside) {
    const fv_array x = random_array(&m->seed, FV_F32, fv_tensor_shape(m->made[0]));
    fv_array before[2] = {0}, after[2] = {0};
    run_graph(m->g, FV_OPTIONS(.backend = "reference"), &x, before, NULL);
    for (int64_t i = 0; i < fv_shape_count(&x.shape); i++)
        if (holds(input_box, &x.shape, i) == disturb_inside) ((float *)x.data)[i] += (float)between(m, 5, 50);
    run_graph(m->g, FV_OPTIONS(.backend = "reference"), &x, after, NULL);
    int64_t changed = 0;
    for (int64_t i = 0; i < fv_shape_count(&before->shape); i++)
        changed += holds(output_box, &before->shape, i) != disturb_inside &&
                   ((float *)before->data)[i] != ((float *)after->data)[i];
    cr_assert_eq(changed, 0, "input %s, output %s", fv_region_text(input_box).text, fv_region_text(output_box).text);
    for (int i = 0; i < 2; i++) {
        free(before[i].data);
        free(after[i].data);
    }
    free(x.data);
}

Test(random_graphs, nothing_outside_a_field_matters_and_nothing_outside_an_influence_changes) {
    int local = 0;
    for (uint64_t seed = 3001; seed <= 3000 + GRAPHS; seed++) {
        maker m;
        fv_graph *g = random_graph(&m, seed);
        const fv_tensor *x = m.made[0], *y = fv_graph_output(g, 0);
        const fv_region wanted = random_region(&m, fv_tensor_shape(y)),
                        disturbed = random_region(&m, fv_tensor_shape(x));
        fv_region field, influence;
        assert_ok(fv_receptive_field(y, &wanted, x, &field));
        assert_unaffected(&m, &field, &wanted, false);
        assert_ok(fv_influence(x, &disturbed, y, &influence));
        assert_unaffected(&m, &disturbed, &influence, true);
        const fv_shape extents = fv_region_shape(&field);
        local += 2 * fv_shape_count(&extents) < fv_shape_count(fv_tensor_shape(x));
        fv_graph_destroy(g);
    }
    cr_assert_gt(local, GRAPHS / 2); /* a field that is always everything would pass the rest */
}
