#include "onnx/types.h"

#include "tensor/indirect.h"

#include <inttypes.h>

enum { COMPLEX64 = 14, COMPLEX128 };

fv_status fv_onnx_check_dtype(int64_t dtype) {
    if (dtype == COMPLEX64 || dtype == COMPLEX128)
        return fv_fail(FV_ERROR_UNSUPPORTED, "the element type complex%d is not supported", 64 << (dtype - COMPLEX64));
    FV_REQUIRE(dtype > FV_NO_DTYPE && dtype <= FV_I2, "%" PRId64 " is not an element type", dtype);
    return FV_OK;
}

static fv_status decode_kind(const Onnx__Type *type, fv_dtype *kind) {
    *kind = FV_NO_DTYPE;
    if (!type) return FV_OK;
    if (type->has_sparse) return fv_fail(FV_ERROR_UNSUPPORTED, "sparse tensors are not supported");
    const int32_t dtype = type->tensor ? type->tensor->dtype : FV_NO_DTYPE;
    if (dtype) FV_TRY(fv_onnx_check_dtype(dtype));
    *kind = type->sequence ? FV_SEQUENCE : type->map ? FV_MAP : type->maybe ? FV_OPTIONAL : (fv_dtype)dtype;
    return FV_OK;
}

fv_status fv_onnx_decode_type(const Onnx__Type *type, fv_array *declared) {
    *declared = (fv_array){.shape.rank = -1};
    FV_TRY(decode_kind(type, &declared->dtype));
    if (declared->dtype == FV_SEQUENCE || declared->dtype == FV_MAP) declared->shape.rank = 0;
    if (!declared->dtype || fv_is_container(declared->dtype) || !type->tensor->shape) return FV_OK;

    const Onnx__Shape *shape = type->tensor->shape;
    FV_REQUIRE(shape->n_extents <= FV_MAX_RANK, "it has %zu axes, but the limit is %d", shape->n_extents, FV_MAX_RANK);
    declared->shape.rank = (int64_t)shape->n_extents;
    for (size_t axis = 0; axis < shape->n_extents; axis++) {
        const Onnx__Extent *extent = shape->extents[axis];
        declared->shape.dims[axis] = extent->has_value && extent->value >= 0 ? extent->value : FV_DYNAMIC;
    }
    return FV_OK;
}

/* NOLINTBEGIN(misc-no-recursion): the length of a chain bounds it */

static fv_status unpack_link(const ProtobufCBinaryData *bytes, fv_onnx_chain *chain, int at);

static fv_status decode_link(const Onnx__Type *type, fv_onnx_chain *chain, int at) {
    if (at > FV_MOST_CONTENTS) return fv_fail(FV_ERROR_UNSUPPORTED, "its type is nested too deeply");
    if (!type) return FV_OK;
    FV_TRY(decode_kind(type, &chain->types[at]));
    if (chain->types[at] == FV_SEQUENCE) return unpack_link(&type->sequence->type, chain, at + 1);
    if (chain->types[at] == FV_OPTIONAL) return unpack_link(&type->maybe->type, chain, at + 1);
    if (chain->types[at] != FV_MAP) return FV_OK;
    FV_TRY(fv_onnx_check_dtype(type->map->key));
    chain->types[at + 1] = (fv_dtype)type->map->key;
    return unpack_link(&type->map->type, chain, at + 2);
}

static fv_status unpack_link(const ProtobufCBinaryData *bytes, fv_onnx_chain *chain, int at) {
    void *type = NULL;
    if (bytes->len) FV_TRY(fv_onnx_unpack(bytes, &onnx__type__descriptor, &type));
    const fv_status status = decode_link(type, chain, at);
    if (type) fv_onnx_free(type);
    return status;
}

size_t fv_onnx_pack_chain(const fv_dtype types[], uint8_t bytes[FV_ONNX_CHAIN_BYTES]) {
    uint8_t held[FV_ONNX_CHAIN_BYTES];
    Onnx__Type type = ONNX__TYPE__INIT;
    Onnx__TensorType tensor = ONNX__TENSOR_TYPE__INIT;
    Onnx__Holder holder = ONNX__HOLDER__INIT;
    Onnx__MapType map = ONNX__MAP_TYPE__INIT;
    holder.has_type = map.has_type = map.has_key = tensor.has_dtype = true;
    if (types[0] == FV_MAP && types[1]) {
        map.key = (int32_t)types[1];
        map.type = (ProtobufCBinaryData){fv_onnx_pack_chain(types + 2, held), held};
        type.map = &map;
    } else if (types[0] == FV_SEQUENCE || types[0] == FV_OPTIONAL) {
        holder.type = (ProtobufCBinaryData){fv_onnx_pack_chain(types + 1, held), held};
        *(types[0] == FV_SEQUENCE ? &type.sequence : &type.maybe) = &holder;
    } else if (types[0] && types[0] != FV_MAP) {
        tensor.dtype = (int32_t)types[0];
        type.tensor = &tensor;
    }
    return onnx__type__pack(&type, bytes);
}

/* NOLINTEND(misc-no-recursion) */

fv_status fv_onnx_decode_chain(const Onnx__Type *type, fv_onnx_chain *chain) {
    *chain = (fv_onnx_chain){0};
    return decode_link(type, chain, 0);
}

fv_status fv_onnx_unpack_chain(const ProtobufCBinaryData *bytes, fv_onnx_chain *chain) {
    *chain = (fv_onnx_chain){0};
    return unpack_link(bytes, chain, 0);
}
