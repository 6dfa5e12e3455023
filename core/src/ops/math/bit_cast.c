/* BitCast: the same bytes as another element type. It is no cast, nor elementwise, since no rewrite may round its
 * ports. */
#include "common.h"

#define BIT_TYPES (FV_ALL_TYPES | FV_SMALL_TYPES)

static const fv_attr attributes[] = {FV_ATTR(fv_cast_attrs, to, .required = true, .doc = "Element type of the result")};

static fv_status infer(fv_node *node) {
    const int64_t to = ((const fv_cast_attrs *)fv_node_attrs(node))->to;
    const fv_dtype from = fv_input_dtype(node, 0);
    FV_TRY(fv_check_dtype_attr("to", to, BIT_TYPES));
    FV_REQUIRE(fv_dtype_bits(from) == fv_dtype_bits((fv_dtype)to), "%s and %s differ in size", fv_dtype_name(from),
               fv_dtype_name((fv_dtype)to));
    return fv_set_output(node, 0, (fv_dtype)to, fv_input_shape(node, 0));
}

OPERATORS(bit_cast, {.name = "BitCast",
                     .doc = "The same bits as another element type",
                     FV_ATTR_TABLE(attributes, cast),
                     .inputs = FV_PORTS({"input", 0, BIT_TYPES}),
                     .outputs = FV_PORTS({"output"}),
                     .infer = infer,
                     .field = fv_field_elementwise,
                     .crop = fv_crop_aligned});
