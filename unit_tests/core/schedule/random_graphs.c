/* Properties of seeded random graphs with branches: tiles give the untiled result, and fields hold what matters. */
#include "maker.h"

#include <stdlib.h>

enum { GRAPHS = 150 };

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
        fv_graph *g = random_graph(&m, seed, SMALL);
        assert_matches_reference(
            g, FV_OPTIONS(.backend = seed % 3 ? "cpu" : "reference", .threads = 1, .tile = random_tile(&m)), 1e-4);
        fv_graph_destroy(g);
    }
}

static uint64_t stated_least(const fv_graph *g, int threads, uint64_t flags) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, FV_OPTIONS(.threads = threads, .memory = 1, .flags = flags), &plan));
    assert_refused(fv_plan_prepare(plan), "would do is ");
    const uint64_t least = strtoull(strstr(fv_last_error(), "would do is ") + strlen("would do is "), NULL, 10) << 10;
    fv_plan_destroy(plan);
    return least;
}

Test(random_graphs, every_budget_from_the_least_gives_the_untiled_result) {
    int swept = 0;
    for (uint64_t seed = 1001; seed <= 1000 + GRAPHS / 4; seed++) {
        maker m;
        fv_plan *plan = NULL;
        fv_graph *g = random_graph(&m, seed, TALL);
        const int threads = seed % 5 < 2 ? 3 : 1;
        const uint64_t flags = seed % 2 ? FV_NO_SPILL : 0, least = stated_least(g, threads, flags);
        const uint64_t memory =
            least + (m.axes > 1 ? (uint64_t)between(&m, 2048, 2048 << between(&m, 1, 5)) : seed % 3 * 256);
        const fv_options *options = FV_OPTIONS(.backend = "cpu", .threads = threads, .memory = memory, .flags = flags);
        assert_matches_reference(g, options, 1e-4);
        assert_ok(fv_compile(g, options, &plan));
        assert_ok(fv_plan_prepare(plan));
        cr_assert_leq(fv_plan_report(plan)->peak_bytes, memory);
        for (int64_t i = 0; fv_plan_stage(plan, i); i++) swept += fv_plan_stage(plan, i)->carried_bytes > 0;
        fv_plan_destroy(plan);
        fv_graph_destroy(g);
    }
    cr_assert_gt(swept, GRAPHS / 12);
}

Test(random_graphs, the_tiled_graph_gives_the_untiled_result) {
    for (uint64_t seed = 2001; seed <= 2000 + GRAPHS / 3; seed++) {
        maker m;
        fv_graph *g = random_graph(&m, seed, SMALL), *tiled = NULL;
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
        fv_graph *g = random_graph(&m, seed, SMALL);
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
