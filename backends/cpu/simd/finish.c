#include "simd/functions.h"

TEMPLATE void finish_with(cpu_function function, const float *sums, int64_t stride, int64_t rows, int64_t columns,
                          cpu_target target) {
    const cpu_epilogue epilogue = *target.epilogue;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t i = 0; i < columns; i += LANES) {
            int64_t left = columns - i, at = target.offset + row * target.stride + i;
            vector x = load_some(sums + row * stride + i, left);
            if (epilogue.bias) x += load_some(epilogue.bias + target.column + i, left);
            if (epilogue.residual && !epilogue.residual_last) x += load_some(epilogue.residual + at, left);
            if (function == CPU_LEAKY && epilogue.slopes)
                x = leaky(x, load_some(epilogue.slopes + target.column + i, left));
            else
                x = evaluate(function, x, epilogue.alpha, epilogue.beta);
            if (epilogue.residual && epilogue.residual_last) x += load_some(epilogue.residual + at, left);
            store_some(target.base + at, x, left);
        }
    }
}

void SIMD(finish)(const float *sums, int64_t stride, int64_t rows, int64_t columns, const cpu_target *target) {
#define CASE(function)                                                                                                 \
    case function: finish_with(function, sums, stride, rows, columns, *target); break
    switch (target->epilogue->function) {
        CASE(CPU_IDENTITY);
        CASE(CPU_CLAMP);
        CASE(CPU_LEAKY);
        CASE(CPU_HARD_SIGMOID);
        CASE(CPU_HARD_SWISH);
        CASE(CPU_SIGMOID);
        CASE(CPU_SWISH);
        CASE(CPU_TANH);
        CASE(CPU_GELU);
        CASE(CPU_GELU_TANH);
        CASE(CPU_ERF);
        CASE(CPU_EXP);
        CASE(CPU_SQRT);
        CASE(CPU_RECIPROCAL);
        CASE(CPU_ABS);
        CASE(CPU_NEGATE);
    }
}
