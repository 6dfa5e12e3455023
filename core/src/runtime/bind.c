/* Binding data to a plan's inputs and outputs. */
#include "runtime/internal.h"

fv_binding fv_destination(const fv_plan *plan, int destination) {
    return destination == FV_NOT_AN_OUTPUT ? (fv_binding){0} : plan->outputs[destination].bound;
}

static const char *input_name(const fv_graph *graph, int index) { return fv_tensor_name(fv_graph_input(graph, index)); }

static fv_status find(const fv_graph *graph, const char *side, int count, const char *(*name_of)(const fv_graph *, int),
                      const char *name, int *index) {
    for (*index = 0; *index < count; ++*index)
        if (name ? !strcmp(name_of(graph, *index), name) : count == 1) return FV_OK;
    if (name)
        fv_set_error("the model has no %s '%s'; it has%s", side, name, count ? "" : " none");
    else
        fv_set_error("name the %s: the model has%s", side, count ? "" : " none");
    for (int i = 0; i < count; i++) fv_set_error("%s%s '%s'", fv_last_error(), i ? "," : "", name_of(graph, i));
    return FV_ERROR_NOT_FOUND;
}

fv_status fv_find_input(const fv_plan *plan, const char *name, int *index) {
    return find(plan->root.graph, "input", fv_graph_input_count(plan->root.graph), input_name, name, index);
}

fv_status fv_find_output(const fv_plan *plan, const char *name, int *index) {
    return find(plan->root.graph, "output", fv_graph_output_count(plan->root.graph), fv_graph_output_name, name, index);
}

static fv_status read_data(const fv_plan *plan, const fv_data *data, fv_outlet *outlet) {
    fv_data given = {0};
    size_t bytes = 0;
    FV_TRY(fv_copy_sized(&given, sizeof given, data, "the data"));
    FV_REQUIRE(!!given.data + !!given.buffer + !!given.stream <= 1, "give only one of data, a buffer and a stream");
    FV_REQUIRE(!given.buffer || given.buffer->engine == &plan->engine, "the buffer belongs to another plan");
    if (given.shape) FV_TRY(fv_shape_bytes(given.shape, given.dtype, &bytes));
    *outlet = (fv_outlet){
        .bound = {given.dtype, given.shape ? *given.shape : *FV_SCALAR, given.buffer ? given.buffer->data : given.data,
                  given.buffer && given.buffer->handle ? given.buffer : NULL, given.stream, given.user},
        .shape_given = given.shape,
        .capacity = given.buffer ? given.buffer->bytes : SIZE_MAX,
        .result = outlet->result,
    };
    FV_REQUIRE(bytes <= outlet->capacity, "%zu bytes do not fit a buffer of %zu", bytes, outlet->capacity);
    return FV_OK;
}

fv_status fv_plan_bind_input(fv_plan *plan, const char *name, const fv_data *data) {
    const fv_graph *graph = plan->root.graph;
    fv_outlet given = {0};
    int index = 0;
    FV_TRY(fv_find_input(plan, name, &index));
    const fv_tensor *input = fv_graph_input(graph, index);
    name = fv_tensor_name(input);
    if (read_data(plan, data, &given)) return fv_fail(FV_ERROR_INVALID, "input '%s': %s", name, fv_last_error());
    FV_REQUIRE(!data || given.shape_given, "input '%s' needs a type and a shape", name);
    const bool any_type = !input->declared_dtype || input->declared_dtype == FV_OPTIONAL;
    FV_REQUIRE(!data || any_type || given.bound.dtype == input->declared_dtype, "input '%s' takes %s, not %s", name,
               fv_dtype_name(input->declared_dtype), fv_dtype_name(given.bound.dtype));
    FV_REQUIRE(!data || !input->declared_shape || given.bound.shape.rank == input->declared_shape->rank,
               "input '%s' takes shape %s, and %s has another number of axes", name,
               fv_shape_text(input->declared_shape).text, fv_shape_text(&given.bound.shape).text);
    plan->inputs[index] = given.bound;
    return FV_OK;
}

fv_status fv_plan_bind_output(fv_plan *plan, const char *name, const fv_data *data) {
    int index = 0;
    FV_TRY(fv_find_output(plan, name, &index));
    fv_outlet given = plan->outputs[index];
    if (read_data(plan, data, &given))
        return fv_fail(FV_ERROR_INVALID, "output '%s': %s", fv_graph_output_name(plan->root.graph, index),
                       fv_last_error());
    plan->outputs[index] = given;
    return FV_OK;
}

fv_status fv_plan_select(fv_plan *plan, const char *name, const fv_region *region) {
    int index = FV_NOT_AN_OUTPUT;
    if (region) FV_TRY(fv_find_output(plan, name, &index));
    FV_REQUIRE(!region || (region->rank >= 0 && region->rank <= FV_MAX_RANK), "a region has 0 to %d axes", FV_MAX_RANK);
    plan->selected = index;
    plan->selection = region ? *region : (fv_region){0};
    return FV_OK;
}

fv_status fv_plan_output(const fv_plan *plan, const char *name, fv_array *array) {
    int index = 0;
    FV_TRY(fv_find_output(plan, name, &index));
    if (!plan->outputs[index].result.dtype)
        return fv_fail(FV_ERROR_NOT_FOUND, "output '%s' has not been computed",
                       fv_graph_output_name(plan->root.graph, index));
    *array = plan->outputs[index].result;
    return FV_OK;
}

fv_status fv_buffer_create(fv_plan *plan, fv_buffer_kind kind, size_t bytes, fv_buffer **buffer) {
    return fv_engine_create_buffer(&plan->engine, kind, bytes, buffer);
}
