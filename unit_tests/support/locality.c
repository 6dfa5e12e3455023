#include "locality.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_PORTS = 10, FIELDS_TRIED = 12, TILINGS_TRIED = 3, MOST_TILES = 60 };
#define TOLERANCE(dtype) ((dtype) == FV_F16 ? 2e-3 : 1e-5)
#define REFERENCE(...) FV_OPTIONS(.backend = "reference", __VA_ARGS__)

static size_t bytes_of(const fv_array *array) {
    return (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype);
}

/* ---- Values and refusals ---- */

static fv_array array_of(fv_dtype dtype, const fv_shape *shape, const double elements[]) {
    const fv_array array = random_array(&(uint64_t){0}, dtype, shape);
    for (int64_t i = 0; i < fv_shape_count(shape); i++)
        fv_store_real(array.data, dtype, i, elements ? elements[i] : (double)i);
    return array;
}

fv_tensor *literal(fv_graph *graph, fv_dtype dtype, const fv_shape *shape, int64_t count, const double elements[]) {
    cr_assert(count == fv_shape_count(shape), "%ld elements for a shape of %s", (long)count, fv_shape_text(shape).text);
    const fv_array array = array_of(dtype, shape, elements);
    fv_tensor *constant = fv_constant(graph, NULL, &array);
    free(array.data);
    return constant;
}

fv_tensor *counting(fv_graph *graph, fv_dtype dtype, const fv_shape *shape) {
    return literal(graph, dtype, shape, fv_shape_count(shape), NULL);
}

fv_array evaluate_tensor(fv_graph *graph, fv_tensor *y) {
    fv_array result;
    fv_output(graph, "result", y);
    run_graph(graph, REFERENCE(), NULL, &result, NULL);
    fv_graph_remove_output(graph, 0);
    return result;
}

void assert_elements(fv_graph *graph, fv_tensor *y, const fv_shape *shape, int64_t count, const double elements[]) {
    cr_assert(count == fv_shape_count(shape), "%ld elements for a shape of %s", (long)count, fv_shape_text(shape).text);
    const fv_array got = evaluate_tensor(graph, y), want = array_of(got.dtype, shape, elements);
    assert_close(&got, &want, TOLERANCE(got.dtype));
    free(got.data);
    free(want.data);
}

void assert_rejected(fv_graph *graph, fv_tensor *y, const char *part) {
    fv_plan *plan = NULL;
    fv_output(graph, "result", y);
    fv_status status = fv_compile(graph, REFERENCE(), &plan);
    if (!status) status = fv_plan_run(plan);
    assert_refused(status, part);
    fv_plan_destroy(plan);
    fv_graph_clear_status(graph);
    if (!y) return;
    fv_graph_remove_output(graph, 0);
    fv_node_destroy(fv_tensor_node(y));
}

/* ---- Locality ---- */

typedef struct trial {
    fv_graph *graph;
    fv_tensor *y;
    uint64_t *seed;
    fv_array inputs[MOST_PORTS], whole;
    char name[1024]; /* for messages */
} trial;

int64_t random_between(uint64_t *seed, int64_t least, int64_t most) {
    return least + random_below(seed, most - least + 1);
}

/* Thin boxes, which find the most faults, are the likeliest. */
static fv_region random_box(uint64_t *seed, const fv_shape *shape) {
    fv_region box = {shape->rank};
    for (int64_t i = 0; i < shape->rank; i++) {
        const int64_t length = random_between(seed, 1, random_between(seed, 1, shape->dims[i]));
        const int64_t begin = random_between(seed, 0, shape->dims[i] - length);
        box.spans[i] = (fv_span){begin, begin + length};
    }
    return box;
}

static fv_array cut_out(const fv_array *array, const fv_region *box) {
    const fv_shape shape = fv_region_shape(box);
    const fv_array part = array_of(array->dtype, &shape, NULL);
    fv_region_read(array->data, &array->shape, fv_dtype_size(array->dtype), box, part.data);
    return part;
}

static bool same_within(const fv_array *a, const fv_array *b, const fv_region *box) {
    const fv_array first = cut_out(a, box), second = cut_out(b, box);
    const bool same = !memcmp(first.data, second.data, bytes_of(&first));
    free(first.data);
    free(second.data);
    return same;
}

static fv_plan *bound_plan(const trial *t, const fv_options *options) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(t->graph, options, &plan));
    for (int i = 0; i < fv_graph_input_count(t->graph); i++) {
        const fv_data *data =
            FV_DATA(.dtype = t->inputs[i].dtype, .shape = &t->inputs[i].shape, .data = t->inputs[i].data);
        assert_ok(fv_plan_bind_input(plan, fv_tensor_name(fv_graph_input(t->graph, i)), data));
    }
    return plan;
}

static fv_array run_plan(const trial *t, fv_plan *plan) {
    fv_array result;
    if (fv_plan_run(plan) || fv_plan_output(plan, NULL, &result)) cr_assert_fail("%s: %s", t->name, fv_last_error());
    return result;
}

/* Widens each of `seen` to hold `index` if its box changes when that slab of the input takes other values. */
static void disturb(const trial *t, fv_plan *plan, const fv_array *input, int64_t axis, int64_t index,
                    const fv_region boxes[], fv_span seen[]) {
    fv_region slab = fv_region_whole(&input->shape);
    slab.spans[axis] = (fv_span){index, index + 1};
    const fv_array original = cut_out(input, &slab), noise = cut_out(input, &slab);
    for (int64_t i = 0; i < fv_shape_count(&noise.shape); i++)
        fv_store_real(noise.data, noise.dtype, i, (double)random_between(t->seed, 20, 120));
    fv_region_write(input->data, &input->shape, fv_dtype_size(input->dtype), &slab, noise.data);
    const fv_array result = run_plan(t, plan);
    for (int i = 0; i < FIELDS_TRIED; i++)
        if (!same_within(&result, &t->whole, &boxes[i]))
            seen[i] = (fv_span){seen[i].end ? seen[i].begin : index, index + 1};
    fv_region_write(input->data, &input->shape, fv_dtype_size(input->dtype), &slab, original.data);
    free(original.data);
    free(noise.data);
}

static void check_span(const trial *t, int input, int64_t axis, const fv_region *box, fv_span seen, field_fit fit) {
    fv_region field;
    assert_ok(fv_receptive_field(t->y, box, fv_graph_input(t->graph, input), &field));
    const fv_span said = fv_region_empty(&field) ? (fv_span){0, 0} : field.spans[axis];
    const bool covers = !seen.end || (said.begin <= seen.begin && seen.end <= said.end);
    if (fit == FIELD_TIGHT ? said.begin != seen.begin || said.end != seen.end : !covers)
        cr_assert_fail("%s: box %s reads %ld:%ld on axis %ld of input %d, but its field is %s", t->name,
                       fv_region_text(box).text, (long)seen.begin, (long)seen.end, (long)axis, input,
                       fv_region_text(&field).text);
}

static void check_fields(const trial *t, field_fit fit) {
    fv_region boxes[FIELDS_TRIED];
    for (int i = 0; i < FIELDS_TRIED; i++) boxes[i] = random_box(t->seed, &t->whole.shape);
    fv_plan *plan = bound_plan(t, REFERENCE());
    for (int input = 0; input < fv_graph_input_count(t->graph); input++) {
        for (int64_t axis = 0; axis < t->inputs[input].shape.rank; axis++) {
            fv_span seen[FIELDS_TRIED] = {0};
            for (int64_t index = 0; index < t->inputs[input].shape.dims[axis]; index++)
                disturb(t, plan, &t->inputs[input], axis, index, boxes, seen);
            for (int i = 0; i < FIELDS_TRIED; i++) check_span(t, input, axis, &boxes[i], seen[i], fit);
        }
    }
    fv_plan_destroy(plan);
}

static void check_equal(const trial *t, const char *how, const fv_array *got, const fv_array *want) {
    if (fv_shape_equal(&got->shape, &want->shape) && !memcmp(got->data, want->data, bytes_of(want))) return;
    cr_log_info("%s, %s", t->name, how);
    assert_close(got, want, TOLERANCE(want->dtype));
}

/* Destroys the graph. */
static void check_equivalent(const trial *t, const char *how, fv_graph *graph) {
    fv_array result;
    run_graph(graph, REFERENCE(), t->inputs, &result, NULL);
    check_equal(t, how, &result, &t->whole);
    free(result.data);
    fv_graph_destroy(graph);
}

static fv_shape random_tile(uint64_t *seed, const fv_shape *shape, int64_t *tiles) {
    fv_shape tile = *shape;
    *tiles = 1;
    for (int64_t i = 0, first = random_below(seed, fv_max(shape->rank, 1)); i < shape->rank; i++) {
        const int64_t axis = (first + i) % shape->rank, extent = shape->dims[axis];
        tile.dims[axis] =
            fv_max(random_between(seed, 1, random_between(seed, 1, extent)), fv_ceil_div(extent, MOST_TILES / *tiles));
        *tiles *= fv_ceil_div(extent, tile.dims[axis]);
    }
    return tile;
}

static void check_tiles(const trial *t, bool as_graph) {
    int64_t tiles = 0;
    const fv_options *options = REFERENCE(.tile = random_tile(t->seed, &t->whole.shape, &tiles));
    fv_plan *plan = bound_plan(t, options);
    const fv_array result = run_plan(t, plan);
    check_equal(t, fv_shape_text(&options->tile).text, &result, &t->whole);
    cr_assert(fv_plan_report(plan)->tiles >= tiles, "%s: only %ld tiles of %s", t->name,
              (long)fv_plan_report(plan)->tiles, fv_shape_text(&options->tile).text);
    fv_plan_destroy(plan);
    if (!as_graph) return;
    fv_graph *tiled = NULL;
    assert_ok(fv_graph_create_tiled(t->graph, options, &tiled));
    check_equivalent(t, "as a tiled graph", tiled);
}

static fv_graph *inferred_copy(const trial *t, fv_node **node) {
    fv_graph *copy = NULL;
    assert_ok(fv_graph_clone(t->graph, FV_SHARE_WEIGHTS, &copy));
    assert_ok(fv_graph_infer(copy));
    *node = fv_tensor_node(fv_graph_output(copy, 0));
    return copy;
}

static void check_expansion(const trial *t) {
    fv_node *node = NULL;
    fv_graph *copy = inferred_copy(t, &node);
    const fv_status status = fv_node_expand(node);
    cr_assert(status == FV_OK || status == FV_ERROR_UNSUPPORTED, "%s: %s", t->name, fv_last_error());
    check_equivalent(t, "expanded", copy);
}

/* Rotates the axes of the inputs that have the output's rank, and turns the result back. */
static void check_permutation(const trial *t) {
    const int64_t rank = t->whole.shape.rank, turn = random_below(t->seed, rank);
    int64_t order[FV_MAX_RANK], inverse[FV_MAX_RANK];
    for (int64_t i = 0; i < rank; i++) inverse[order[i] = (i + turn) % rank] = i;
    fv_node *node = NULL;
    fv_graph *copy = inferred_copy(t, &node);
    fv_tensor *inputs[MOST_PORTS] = {0}, *outputs[MOST_PORTS] = {0};
    for (int i = 0; i < fv_node_input_count(node); i++) {
        inputs[i] = fv_node_input(node, i);
        if (inputs[i] && !fv_tensor_data(inputs[i])) inputs[i] = fv_transpose(copy, inputs[i], &(fv_ints){rank, order});
    }
    assert_ok(fv_node_type(node)->permute(node, order, copy, inputs, outputs));
    fv_graph_remove_output(copy, 0);
    fv_output(copy, "result", fv_transpose(copy, outputs[fv_tensor_port(t->y)], &(fv_ints){rank, inverse}));
    check_equivalent(t, "permuted", copy);
}

void assert_local(fv_graph *graph, fv_tensor *y, field_fit fit, uint64_t *seed) {
    trial t = {graph, fv_output(graph, "result", y), seed};
    assert_ok(fv_graph_infer(graph));
    assert_ok(fv_graph_status(graph));
    const fv_node *node = fv_tensor_node(y);
    char attributes[400];
    fv_operator_print(fv_node_operator(node), attributes, sizeof attributes);
    snprintf(t.name, sizeof t.name, "%s %s from %.200s to %.200s", fv_node_type(node)->name, attributes,
             fv_shape_text(fv_input_shape(node, 0)).text, fv_shape_text(fv_tensor_shape(y)).text);
    for (int i = 0; i < fv_graph_input_count(graph); i++)
        t.inputs[i] =
            random_array(seed, fv_tensor_dtype(fv_graph_input(graph, i)), fv_tensor_shape(fv_graph_input(graph, i)));
    run_graph(graph, REFERENCE(), t.inputs, &t.whole, NULL);
    check_fields(&t, fit);
    for (int i = 0; i < TILINGS_TRIED; i++) check_tiles(&t, i == 0);
    if (fv_node_type(node)->expand) check_expansion(&t);
    if (fv_node_type(node)->permute && fv_input_shape(node, 0)->rank == t.whole.shape.rank) check_permutation(&t);
    for (int i = 0; i < MOST_PORTS; i++) free(t.inputs[i].data);
    free(t.whole.data);
    fv_graph_destroy(graph);
}
