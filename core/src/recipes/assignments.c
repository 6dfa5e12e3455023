#include "assignments.h"

#include "graph/internal.h"
#include "recipes.h"

enum { DATA, INDICES, UPDATES };

/* The constant that `x` repeats, or NULL. Sets `shape` to one with which it broadcasts to `grid`, the shape of `x` but
 * for a last axis of 1. */
static const fv_tensor *repeated_constant(const fv_tensor *x, const fv_shape *grid, fv_shape *shape) {
    while (!x->value && fv_node_has(x->node, FV_OP_VIEW)) x = fv_node_input(x->node, 0);
    *shape = *grid;
    if (x->value) return x;
    if (!fv_node_is(x->node, "Expand") || !fv_shape_equal(&x->shape, grid)) return NULL;
    x = fv_node_input(x->node, 0);
    for (int64_t axis = 0, missing = grid->rank - x->shape.rank; axis < grid->rank; axis++)
        shape->dims[axis] = axis < missing ? 1 : x->shape.dims[axis - missing];
    return x->value ? x : NULL;
}

/* Whether that number of each tuple counts up along that axis of the grid, and from where. */
static bool counts_up(const fv_tensor *indices, const fv_shape *grid, int axis, int64_t *start) {
    const bool apart = fv_node_has(indices->node, FV_OP_JOIN);
    if (apart && (fv_node_input_count(indices->node) != grid->rank ||
                  fv_input_shape(indices->node, axis)->dims[grid->rank] != 1))
        return false;
    fv_shape shape = *grid;
    const fv_tensor *x = apart ? repeated_constant(fv_node_input(indices->node, axis), grid, &shape) : indices;
    if (!x || !x->value || shape.dims[axis] != grid->dims[axis]) return false;
    const int64_t first = apart ? 0 : axis, step = apart ? 1 : grid->rank;
    const int64_t inner = fv_shape_product(&shape, axis + 1, shape.rank);
    *start = fv_load_integer(x->value->data, x->dtype, first);
    for (int64_t i = fv_shape_count(&shape); i-- > 0;)
        if (fv_load_integer(x->value->data, x->dtype, first + i * step) - i / inner % shape.dims[axis] != *start)
            return false;
    return true;
}

/* A builder: true within `span` on one axis of `shape`. */
static fv_tensor *inside(fv_graph *graph, const fv_shape *shape, int64_t axis, fv_span span) {
    fv_shape line = {shape->rank};
    for (int64_t i = 0; i < line.rank; i++) line.dims[i] = i == axis ? shape->dims[i] : 1;
    bool *values = NULL;
    if (fv_new(values, line.dims[axis])) return fv_graph_fail(graph, FV_ERROR_MEMORY);
    for (int64_t i = span.begin; i < span.end; i++) values[i] = true;
    fv_tensor *constant = fv_constant(graph, NULL, FV_ARRAY(FV_BOOL, &line, values));
    free(values);
    return constant;
}

/* A builder: the updates in their place, with anything around them. */
static fv_tensor *in_place(fv_graph *graph, fv_tensor *updates, const fv_shape *whole, const fv_region *box) {
    fv_shape shape;
    const fv_tensor *constant = repeated_constant(updates, &updates->shape, &shape);
    const char *bytes = constant ? constant->value->data : NULL;
    const size_t size = fv_dtype_size(updates->dtype);
    if (bytes && !memcmp(bytes, bytes + size, fv_tensor_bytes(constant) - size))
        return fv_constant(graph, NULL, FV_ARRAY(updates->dtype, FV_SCALAR, bytes));
    int64_t pads[2 * FV_MAX_RANK];
    for (int64_t axis = 0; axis < whole->rank; axis++) {
        pads[axis] = box->spans[axis].begin;
        pads[whole->rank + axis] = whole->dims[axis] - box->spans[axis].end;
    }
    return fv_pad(graph, updates, &(fv_ints){2 * whole->rank, pads}, NULL);
}

static fv_tensor *choose(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_last(match);
    fv_tensor *data = fv_node_input(node, DATA), *updates = fv_node_input(node, UPDATES);
    if (!node->inferred || ((const fv_scatter_attrs *)fv_node_attrs(node))->reduction) return NULL;
    fv_shape grid = *fv_input_shape(node, INDICES);
    grid.rank--;
    if (grid.dims[grid.rank] != grid.rank || !fv_shape_count(&updates->shape)) return NULL;
    fv_region box = fv_region_whole(&data->shape);
    for (int axis = 0; axis < grid.rank; axis++) {
        int64_t start = 0;
        if (!counts_up(fv_node_input(node, INDICES), &grid, axis, &start) || start < 0 ||
            start > data->shape.dims[axis] - grid.dims[axis])
            return NULL;
        box.spans[axis] = (fv_span){start, start + grid.dims[axis]};
    }
    if (fv_region_is_whole(&box, &data->shape)) return updates;
    fv_tensor *y = in_place(graph, updates, &data->shape, &box);
    for (int64_t axis = 0; axis < grid.rank; axis++)
        if (grid.dims[axis] < data->shape.dims[axis])
            y = fv_where(graph, inside(graph, &data->shape, axis, box.spans[axis]), y, data);
    return y;
}

fv_status fv_localise_assignments(fv_graph *graph) { return REWRITE(graph, NULL, {"ScatterND", choose}); }
