/* ONNX's checker wants a type and a rank for each output. An extent is declared fixed only if it is the same for two
 * choices of the inputs' dynamic extents. */
#include "onnx/export.h"

#include <fovea/plan.h>

static fv_array type_of(fv_dtype dtype, const fv_shape *shape) {
    return (fv_array){dtype, shape ? *shape : (fv_shape){.rank = -1}, NULL};
}

fv_array fv_onnx_declared_type(const fv_tensor *tensor) {
    return type_of(fv_tensor_declared_dtype(tensor), fv_tensor_declared_shape(tensor));
}

/* `other` may be NULL, which agrees on nothing. */
static void keep_agreed_extents(fv_shape *shape, const fv_shape *other) {
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (!other || other->rank != shape->rank || other->dims[axis] != shape->dims[axis])
            shape->dims[axis] = FV_DYNAMIC;
}

static fv_array inferred_type(fv_array type, const fv_tensor *first, const fv_tensor *second) {
    if (type.dtype == FV_OPTIONAL) return type; /* inference sees only the value */
    const bool half_known = fv_tensor_shape(first) && !fv_tensor_shape(second);
    if (half_known && type.shape.rank == first->shape.rank) { /* the second choice was refused */
        keep_agreed_extents(&type.shape, &first->shape);
        return type_of(first->dtype, &type.shape);
    }
    if (!fv_tensor_shape(first)) {
        if (fv_tensor_dtype(first) != FV_NO_DTYPE) type.dtype = fv_tensor_dtype(first);
        return type;
    }
    type = type_of(fv_tensor_dtype(first), fv_tensor_shape(first));
    keep_agreed_extents(&type.shape, fv_tensor_shape(second));
    return type;
}

static fv_status run_on_zeros(const fv_graph *graph, fv_plan **plan, void *zeros[]) {
    FV_TRY(fv_compile(graph, NULL, plan));
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        const fv_tensor *input = fv_graph_input(graph, i);
        const fv_shape *shape = fv_tensor_shape(input);
        FV_REQUIRE(shape, "input '%s' has no shape", fv_tensor_name(input));
        zeros[i] = calloc((size_t)fv_shape_count(shape) + 1, fv_dtype_size(fv_tensor_dtype(input)));
        if (!zeros[i]) return fv_out_of_memory();
        FV_TRY(fv_plan_bind_input(*plan, fv_tensor_name(input),
                                  FV_DATA(.dtype = fv_tensor_dtype(input), .shape = shape, .data = zeros[i])));
    }
    return fv_plan_run(*plan);
}

/* After a shape that depends on values, only a run tells the types that the graph's author did not declare. */
static fv_status find_types_by_running(const fv_graph *graph, fv_array types[]) {
    void **zeros = NULL;
    FV_TRY(fv_new(zeros, fv_graph_input_count(graph)));
    fv_plan *plan = NULL;
    fv_status status = run_on_zeros(graph, &plan, zeros);
    for (int i = 0; status == FV_OK && i < fv_graph_output_count(graph); i++) {
        if (types[i].dtype != FV_NO_DTYPE && types[i].shape.rank >= 0) continue;
        status = fv_plan_output(plan, fv_graph_output_name(graph, i), &types[i]);
        keep_agreed_extents(&types[i].shape, NULL);
    }
    fv_plan_destroy(plan);
    for (int i = 0; i < fv_graph_input_count(graph); i++) free(zeros[i]);
    free((void *)zeros);
    return status;
}

fv_status fv_onnx_output_types(const fv_graph *graph, const fv_graph *probed, fv_array types[]) {
    fv_onnx_probe second;
    const fv_status status = fv_onnx_probe_create(graph, 1, &second);
    bool complete = true;
    for (int i = 0; status == FV_OK && i < fv_graph_output_count(graph); i++) {
        const bool stated = types[i].dtype != FV_NO_DTYPE;
        types[i] = inferred_type(types[i], fv_graph_output(probed, i), fv_graph_output(second.graph, i));
        complete &= stated || types[i].shape.rank >= 0;
    }
    fv_onnx_probe_free(&second);
    FV_TRY(status);
    if (!complete) FV_TRY(fv_only_memory(find_types_by_running(probed, types)));
    for (int i = 0; i < fv_graph_output_count(graph); i++)
        FV_REQUIRE(types[i].dtype != FV_NO_DTYPE,
                   "the type of output '%s' is not known: give it with fv_tensor_declare()",
                   fv_graph_output_name(graph, i));
    return FV_OK;
}
