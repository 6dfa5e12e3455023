#include "../reference.h"

static fv_status run(const fv_call *call) {
    const uint8_t *bytes = fv_call_input(call, 0);
    uint8_t *nibbles = fv_call_output(call, 0);
    for (int64_t i = 0, count = fv_call_output_elements(call, 0) / 2; i < count; i++) {
        nibbles[2 * i] = bytes[i] % 16;
        nibbles[2 * i + 1] = bytes[i] / 16;
    }
    return FV_OK;
}

KERNELS(unpack, {.op = "packed.Nibbles", .types = FV_TYPE(FV_U8) | FV_TYPE(FV_U4), .run = run});
