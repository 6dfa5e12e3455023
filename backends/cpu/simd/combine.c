/* Elementwise operations on several inputs. */
#include "simd/functions.h"
#include "simd/rows.h"

TEMPLATE vector operate(cpu_operation operation, vector a, vector b) {
    switch (operation) {
    case CPU_ADD: return a + b;
    case CPU_SUBTRACT: return a - b;
    case CPU_TIMES: return a * b;
    case CPU_DIVIDE: return a / b;
    case CPU_LARGER: return larger(a, b);
    case CPU_SMALLER: return smaller(a, b);
    case CPU_SLOPED: return leaky(a, b);
    }
    return a;
}

TEMPLATE vector fetch(cpu_operand operand, int64_t column, int64_t count) {
    return operand.repeats ? splat(*operand.data) : load_some(operand.data + column, count);
}

TEMPLATE void combine_with(cpu_operation operation, cpu_operand a, cpu_operand b, int64_t rows, int64_t columns,
                           float *output, int64_t stride) {
    for (int64_t row = 0; row < rows; row++, a.data += a.row_stride, b.data += b.row_stride, output += stride) {
        int64_t i = 0;
        for (; i + LANES <= columns; i += LANES)
            store(output + i, operate(operation, fetch(a, i, LANES), fetch(b, i, LANES)));
        if (i < columns)
            store_some(output + i, operate(operation, fetch(a, i, columns - i), fetch(b, i, columns - i)), columns - i);
    }
}

static void combine_rows(cpu_operation operation, cpu_operand a, cpu_operand b, int64_t rows, int64_t columns,
                         float *output, int64_t stride) {
#define CASE(operation)                                                                                                \
    case operation: combine_with(operation, a, b, rows, columns, output, stride); break
    switch (operation) {
        CASE(CPU_ADD);
        CASE(CPU_SUBTRACT);
        CASE(CPU_TIMES);
        CASE(CPU_DIVIDE);
        CASE(CPU_LARGER);
        CASE(CPU_SMALLER);
        CASE(CPU_SLOPED);
    }
}

static bool can_join(cpu_operand operand, int64_t columns) {
    return !operand.repeats && (!operand.row_stride || operand.row_stride == columns);
}

/* With `join` rows as one. */
static cpu_operand joined(cpu_operand operand, int64_t columns, int64_t join, float *copies) {
    if (operand.row_stride) return (cpu_operand){operand.data, join * columns, false};
    for (int64_t row = 0; row < join; row++)
        for (int64_t i = 0; i < columns; i++) copies[row * columns + i] = operand.data[i];
    return (cpu_operand){copies, 0, false};
}

void SIMD(combine)(cpu_operation operation, cpu_operand a, cpu_operand b, int64_t rows, int64_t columns, float *output,
                   int64_t stride) {
    const int64_t join =
        stride == columns && can_join(a, columns) && can_join(b, columns) ? rows_to_join(rows, columns) : 1;
    const int64_t done = join > 1 ? rows - rows % join : 0;
    float copies[2][LANES * LANES];
    if (done)
        combine_rows(operation, joined(a, columns, join, copies[0]), joined(b, columns, join, copies[1]), rows / join,
                     join * columns, output, join * columns);
    a.data += done * a.row_stride;
    b.data += done * b.row_stride;
    combine_rows(operation, a, b, rows - done, columns, output + done * stride, stride);
}

enum { BLENDED_PARTS = 4 };

/* The parts are `from` floats apart in the pixels, and `to` in the output. */
TEMPLATE void blend_parts(int parts, const float *const *pixels, const float *weights, int64_t count, int64_t offset,
                          int64_t left, int64_t from, int64_t to, float *output) {
    vector results[BLENDED_PARTS];
    UNROLLED for (int part = 0; part < parts; part++) results[part] = splat(weights ? 0 : -__builtin_inff());
    for (int64_t i = 0; i < count; i++) {
        UNROLLED for (int part = 0; part < parts; part++) {
            vector x = load_some(pixels[i] + offset + part * from, left);
            results[part] = weights ? multiply_add(x, splat(weights[i]), results[part]) : larger(results[part], x);
        }
    }
    UNROLLED for (int part = 0; part < parts; part++) store_some(output + part * to, results[part], left);
}

TEMPLATE void blend_with(const float *const *pixels, const float *weights, int64_t count, int64_t channels,
                         int64_t length, int64_t step, float *output) {
    const int64_t wide = (int64_t)BLENDED_PARTS * LANES;
    int64_t x = 0;
    for (; channels < wide && x + BLENDED_PARTS <= length; x += BLENDED_PARTS) {
        for (int64_t c = 0; c < channels; c += LANES)
            blend_parts(BLENDED_PARTS, pixels, weights, count, x * step + c, channels - c, step, channels,
                        output + x * channels + c);
    }
    for (; x < length; x++) {
        int64_t c = 0;
        for (; c + wide <= channels; c += wide)
            blend_parts(BLENDED_PARTS, pixels, weights, count, x * step + c, LANES, LANES, LANES,
                        output + x * channels + c);
        for (; c < channels; c += LANES)
            blend_parts(1, pixels, weights, count, x * step + c, channels - c, 0, 0, output + x * channels + c);
    }
}

void SIMD(blend_along)(const float *const *pixels, const float *weights, int64_t count, int64_t channels,
                       int64_t length, int64_t step, float *output) {
    if (weights)
        blend_with(pixels, weights, count, channels, length, step, output);
    else
        blend_with(pixels, NULL, count, channels, length, step, output);
}

void SIMD(blend)(const float *const *pixels, const float *weights, int64_t count, int64_t channels, float *output) {
    SIMD(blend_along)(pixels, weights, count, channels, 1, 0, output);
}

void SIMD(rescale)(const float *x, int64_t count, float centre, float factor, const float *weights, const float *biases,
                   float *y) {
    for (int64_t i = 0; i < count; i += LANES) {
        vector value = (load_some(x + i, count - i) - centre) * factor;
        if (weights) value *= load_some(weights + i, count - i);
        if (biases) value += load_some(biases + i, count - i);
        store_some(y + i, value, count - i);
    }
}
