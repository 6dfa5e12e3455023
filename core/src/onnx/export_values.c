/* The declarations of tensors. Each starts as what the loaded file said, and changes only where it no longer holds. */
#include "onnx/export.h"

#include <stdio.h>

static fv_array type_in(const Onnx__Value *value) {
    fv_array type;
    return fv_onnx_decode_type(value->type, &type) ? (fv_array){.shape.rank = -1} : type;
}

static bool same_type(const fv_array *a, const fv_array *b) {
    return a->dtype == b->dtype && a->shape.rank == b->shape.rank &&
           (a->shape.rank < 0 || fv_shape_equal(&a->shape, &b->shape));
}

fv_status fv_onnx_compare_inputs(fv_onnx_export *export, const fv_graph *graph) {
    export->as_loaded = graph->notes;
    VECTOR_EACH (input, &graph->inputs) {
        const Onnx__Value *value = fv_onnx_recall(export, (*input)->notes, &onnx__value__descriptor);
        if (!value) return FV_ERROR_MEMORY;
        const fv_array then = type_in(value), now = fv_onnx_declared_type(*input);
        export->as_loaded &= same_type(&then, &now);
    }
    return FV_OK;
}

fv_status fv_onnx_stated_type(fv_onnx_export *export, const fv_graph_result *output, bool nested, fv_array *type) {
    const Onnx__Value *value = fv_onnx_recall(export, output->notes, &onnx__value__descriptor);
    if (!value) return FV_ERROR_MEMORY;
    *type = fv_onnx_declared_type(output->tensor);
    if (!type->dtype) *type = type_in(value); /* a rewrite has replaced the tensor */
    const bool trusted = output->notes ? export->as_loaded : nested;
    for (int64_t axis = 0; !trusted && axis < type->shape.rank; axis++) type->shape.dims[axis] = FV_DYNAMIC;
    return FV_OK;
}

/* Points `message` at a new one, unless it has one. */
#define PROVIDE(export, message, descriptor)                                                                           \
    ((message) || ((message) = fv_onnx_recall(export, NULL, &(descriptor))) ? FV_OK : FV_ERROR_MEMORY)

/* A dynamic extent that has no name gets one after `owner`, unless that is NULL. */
static fv_status describe_extent(fv_onnx_export *export, Onnx__Extent **message, int64_t length, const char *owner,
                                 int axis) {
    const bool left_open = *message && (!(*message)->has_value || (*message)->value < 0);
    if (left_open && (length == FV_DYNAMIC || export->as_loaded)) return FV_OK;
    FV_TRY(PROVIDE(export, *message, onnx__extent__descriptor));
    Onnx__Extent *extent = *message;
    extent->has_value = length != FV_DYNAMIC;
    extent->value = length;
    extent->name = NULL;
    if (extent->has_value || !owner) return FV_OK;
    const size_t size = strlen(owner) + sizeof "_axis99";
    FV_TRY(fv_onnx_new(export, extent->name, size));
    snprintf(extent->name, size, "%s_axis%d", owner, axis);
    return FV_OK;
}

fv_status fv_onnx_describe(fv_onnx_export *export, Onnx__Value *value, char *name, const fv_array *type,
                           bool names_extents) {
    value->name = name;
    if (!type->dtype || !(FV_TYPE(type_in(value).dtype) & FV_TENSOR_TYPES)) value->type = NULL;
    if (!type->dtype) return FV_OK;
    FV_TRY(PROVIDE(export, value->type, onnx__type__descriptor));
    FV_TRY(PROVIDE(export, value->type->tensor, onnx__tensor_type__descriptor));
    Onnx__TensorType *tensor = value->type->tensor;
    tensor->has_dtype = true;
    tensor->dtype = (int32_t)type->dtype;
    if (tensor->shape && (int64_t)tensor->shape->n_extents != type->shape.rank) tensor->shape = NULL;
    if (type->shape.rank < 0) return FV_OK;
    FV_TRY(PROVIDE(export, tensor->shape, onnx__shape__descriptor));
    if (!tensor->shape->n_extents) FV_TRY(fv_onnx_new(export, tensor->shape->extents, type->shape.rank));
    tensor->shape->n_extents = (size_t)type->shape.rank;
    for (int axis = 0; axis < type->shape.rank; axis++)
        FV_TRY(describe_extent(export, &tensor->shape->extents[axis], type->shape.dims[axis],
                               names_extents ? name : NULL, axis));
    return FV_OK;
}

fv_status fv_onnx_describe_container(fv_onnx_export *export, Onnx__Value *value, fv_dtype kind,
                                     const fv_tensor *tensor) {
    fv_onnx_chain loaded, declared = {{kind}};
    FV_TRY(fv_only_memory(fv_onnx_decode_chain(value->type, &loaded)));
    for (int i = 0; tensor->declared_dtype == kind && tensor->contents[i]; i++)
        declared.types[i + 1] = tensor->contents[i];
    if (!declared.types[1] && loaded.types[0] == kind) declared = loaded; /* a rewrite has replaced the tensor */
    if (export->as_loaded && !memcmp(&loaded, &declared, sizeof loaded)) return FV_OK; /* with its items' shapes */
    uint8_t bytes[FV_ONNX_CHAIN_BYTES];
    const fv_blob packed = {.data = bytes, .bytes = fv_onnx_pack_chain(declared.types, bytes)};
    value->type = declared.types[1] ? fv_onnx_recall(export, &packed, &onnx__type__descriptor) : NULL;
    return value->type || !declared.types[1] ? FV_OK : FV_ERROR_MEMORY;
}

static const fv_onnx_symbol *find_symbol(const fv_onnx_export *export, const char *name) {
    const fv_onnx_symbol *symbol = NULL;
    if (name) HASH_FIND_STR(export->symbols, name, symbol);
    return symbol;
}

fv_status fv_onnx_bind_symbols(fv_onnx_export *export, const Onnx__Value *value, const fv_tensor *probed) {
    for (int64_t axis = 0; fv_tensor_shape(probed) && axis < probed->shape.rank; axis++) {
        const char *name = value->type->tensor->shape->extents[axis]->name;
        if (!name || find_symbol(export, name)) continue;
        fv_onnx_symbol *symbol = NULL;
        FV_TRY(fv_onnx_new(export, symbol, 1));
        symbol->length = probed->shape.dims[axis];
        HASH_ADD_KEYPTR(hh, export->symbols, name, strlen(name), symbol);
        if (!symbol->hh.tbl) return fv_out_of_memory();
    }
    return FV_OK;
}

static bool allows(const fv_onnx_export *export, const Onnx__Shape *declared, const fv_shape *shape) {
    if (!declared || (int64_t)declared->n_extents != shape->rank) return false;
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        const Onnx__Extent *extent = declared->extents[axis];
        const fv_onnx_symbol *symbol = find_symbol(export, extent->name);
        const int64_t length = symbol ? symbol->length : extent->has_value ? extent->value : FV_DYNAMIC;
        if (length >= 0 && length != shape->dims[axis]) return false;
    }
    return true;
}

void fv_onnx_drop_stale_type(const fv_onnx_export *export, Onnx__Value *value, const fv_tensor *probed) {
    const fv_array type = type_in(value);
    const bool container = fv_is_container(type.dtype);
    if (!type.dtype || (probed->dtype && probed->dtype != type.dtype) ||
        ((container || !probed->dtype) && !export->as_loaded))
        value->type = NULL;
    else if (!container && (!export->as_loaded ||
                            (fv_tensor_shape(probed) && !allows(export, value->type->tensor->shape, &probed->shape))))
        value->type->tensor->shape = NULL;
}
