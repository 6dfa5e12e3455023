#include "../shape/elements.h"

/* A bool must be 0 or 1. */
static fv_status run(const fv_call *call) {
    const int64_t count = fv_call_output_elements(call, 0);
    uint8_t *bytes = memcpy(fv_call_output(call, 0), fv_call_input(call, 0), (size_t)count * element_size(call));
    if (fv_output_dtype(fv_call_node(call), 0) == FV_BOOL)
        for (int64_t i = 0; i < count; i++) bytes[i] = bytes[i] != 0;
    return FV_OK;
}

KERNELS(bit_cast, {.op = "BitCast", .run = run});
