#include "common.h"

fv_status fv_static_list(const fv_node *node, int port, int_list *list) {
    const fv_shape *shape = fv_input_shape(node, port);
    list->count = 0;
    if (!shape) return FV_OK;
    const int64_t count = fv_shape_count(shape);
    FV_REQUIRE(shape->rank <= 1 && count <= (int64_t)FV_COUNT(list->values),
               "'%s' must be a list of at most %zu numbers, but its shape is %s",
               fv_operator_type_input(fv_node_type(node), port)->name, FV_COUNT(list->values),
               fv_shape_text(shape).text);
    for (; list->count < count; list->count++)
        list->values[list->count] = fv_load_integer(fv_input_data(node, port), fv_input_dtype(node, port), list->count);
    return FV_OK;
}

static fv_status check_rank(int64_t rank) {
    FV_REQUIRE(rank <= FV_MAX_RANK, "the result would have %lld axes, but the most is %d", (long long)rank,
               FV_MAX_RANK);
    return FV_OK;
}

fv_status fv_static_shape(const fv_node *node, int port, fv_shape *shape) {
    int_list list;
    FV_TRY(fv_static_list(node, port, &list));
    FV_TRY(check_rank(list.count));
    *shape = (fv_shape){list.count};
    for (int64_t i = 0; i < list.count; i++) shape->dims[i] = list.values[i];
    return FV_OK;
}

fv_status fv_distinct_axes(const int64_t *values, int64_t count, int64_t rank, int_list *axes) {
    FV_TRY(check_rank(rank));
    FV_REQUIRE(count <= rank, "%lld axes are listed, but the rank is %lld", (long long)count, (long long)rank);
    bool seen[FV_MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++) {
        FV_TRY(fv_resolve_axis(values[i], rank, &axes->values[i]));
        FV_REQUIRE(!seen[axes->values[i]], "axis %lld is listed twice", (long long)axes->values[i]);
        seen[axes->values[i]] = true;
    }
    axes->count = count;
    return FV_OK;
}

fv_status fv_axes_or_all(const int64_t *values, int64_t count, int64_t rank, int_list *axes) {
    if (count) return fv_distinct_axes(values, count, rank, axes);
    for (axes->count = 0; axes->count < rank; axes->count++) axes->values[axes->count] = axes->count;
    return FV_OK;
}

fv_status fv_require_single(const fv_node *node, int port) {
    const fv_shape *shape = fv_input_shape(node, port);
    FV_REQUIRE(!shape || fv_shape_count(shape) == 1, "'%s' must be one number, but its shape is %s",
               fv_operator_type_input(fv_node_type(node), port)->name, fv_shape_text(shape).text);
    return FV_OK;
}

fv_status fv_append_axes(fv_shape *shape, const fv_shape *from, int64_t first, int64_t last) {
    FV_TRY(check_rank(shape->rank + last - first));
    for (int64_t i = first; i < last; i++) shape->dims[shape->rank++] = from->dims[i];
    return FV_OK;
}

int64_t fv_permuted_axis(const int64_t order[], int64_t axis) {
    int64_t position = 0;
    while (order[position] != axis) position++;
    return position;
}

fv_tensor *fv_apply_many(fv_graph *graph, const char *type, const void *attrs, int count, fv_tensor *const inputs[],
                         int output_count, fv_tensor *outputs[]) {
    fv_operator *op = NULL;
    fv_node *model = NULL;
    fv_status status = fv_operator_create(type, attrs, &op);
    if (!status) status = fv_node_create(op, NULL, &model);
    if (!status) status = fv_node_set_output_count(model, output_count);
    fv_tensor *first = status ? fv_graph_fail(graph, status) : fv_apply_like(graph, model, NULL, count, inputs);
    fv_node_destroy(model);
    for (int i = 0; i < output_count; i++) outputs[i] = first ? fv_node_output(fv_tensor_node(first), i) : NULL;
    return first;
}
