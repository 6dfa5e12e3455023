#include "simd/functions.h"

enum { CHUNK = 16 /* vectors */, JOINED_ROWS = 16 };

TEMPLATE void activate_with(cpu_function function, vector *values, int64_t count, float alpha, float beta) {
    for (int64_t i = 0; i < count; i += INTERLEAVED) {
        UNROLLED for (int j = 0; j < INTERLEAVED; j++) values[i + j] = evaluate(function, values[i + j], alpha, beta);
    }
}

void SIMD(activate)(vector *values, int64_t count, const cpu_epilogue *epilogue) {
    for (int64_t i = count; i % INTERLEAVED; i++) values[i] = (vector){0};
#define CASE(KIND)                                                                                                     \
    case CPU_##KIND:                                                                                                   \
        activate_with(CPU_##KIND, values, count, epilogue->alpha, epilogue->beta);                                     \
        break;
#define ACTIVATION_CASE(number, KIND, ...) CASE(KIND)
    switch (epilogue->function) {
        FV_ACTIVATIONS(ACTIVATION_CASE)
        CPU_OTHER_FUNCTIONS(CASE)
    case CPU_IDENTITY: break;
    }
}

/* Part of one row, of at most CHUNK vectors. */
TEMPLATE void finish_chunk(const float *sums, int64_t columns, cpu_target target, const cpu_epilogue *epilogue) {
    const float *before = epilogue->residual_last ? NULL : epilogue->residual;
    const float *after = epilogue->residual_last ? epilogue->residual : NULL;
    vector values[CHUNK];
    int64_t count = 0;
    for (int64_t i = 0; i < columns; i += LANES) {
        vector x = load_some(sums + i, columns - i);
        if (epilogue->bias) x += load_some(epilogue->bias + target.column + i, columns - i);
        if (before) x += load_some(before + target.offset + i, columns - i);
        if (epilogue->slopes) x = leaky(x, load_some(epilogue->slopes + target.column + i, columns - i));
        values[count++] = x;
    }
    if (epilogue->function != CPU_IDENTITY && !epilogue->slopes) SIMD(activate)(values, count, epilogue);
    for (int64_t part = 0, i = 0; part < count; part++, i += LANES) {
        vector x = after ? values[part] + load_some(after + target.offset + i, columns - i) : values[part];
        store_some(target.base + target.offset + i, x, columns - i);
    }
}

/* The commonest epilogues need no chunks. */
TEMPLATE void finish_plainly(const float *sums, int64_t columns, cpu_target target, const cpu_epilogue *epilogue) {
    const bool clamps = epilogue->function == CPU_CLIP, leaks = epilogue->function == CPU_LEAKY;
    for (int64_t i = 0; i < columns; i += LANES) {
        vector x = load_some(sums + i, columns - i);
        if (epilogue->bias) x += load_some(epilogue->bias + target.column + i, columns - i);
        if (clamps) x = clamp(x, epilogue->alpha, epilogue->beta);
        if (leaks) x = leaky(x, splat(epilogue->alpha));
        store_some(target.base + target.offset + i, x, columns - i);
    }
}

static void finish_rows(const float *sums, int64_t stride, int64_t rows, int64_t columns, cpu_target target) {
    const cpu_epilogue epilogue = *target.epilogue;
    const bool plain =
        (epilogue.function == CPU_IDENTITY || epilogue.function == CPU_CLIP || epilogue.function == CPU_LEAKY) &&
        !epilogue.residual && !epilogue.slopes;
    for (int64_t row = 0; row < rows; row++, sums += stride, target.offset += target.stride) {
        if (plain) finish_plainly(sums, columns, target, &epilogue);
        for (int64_t i = 0; !plain && i < columns; i += (int64_t)CHUNK * LANES) {
            cpu_target part = {target.base, target.offset + i, target.column + i, 0, NULL};
            finish_chunk(sums + i, cpu_min(columns - i, (int64_t)CHUNK * LANES), part, &epilogue);
        }
    }
}

/* JOINED_ROWS copies of `count` values from `first`, or NULL if there are no values. */
static const float *repeated(const float *values, int64_t first, int64_t count, float *copies) {
    if (!values) return NULL;
    for (int64_t i = 0; i < count; i++) {
        for (int64_t row = 0; row < JOINED_ROWS; row++) copies[row * count + i] = values[first + i];
    }
    return copies;
}

/* Short rows that follow one another are taken as fewer long ones. */
static void finish_joined(const float *sums, int64_t rows, int64_t columns, cpu_target target) {
    const int64_t length = JOINED_ROWS * columns, whole = rows / JOINED_ROWS;
    float bias[JOINED_ROWS * LANES], slopes[JOINED_ROWS * LANES];
    cpu_epilogue epilogue = *target.epilogue;
    epilogue.bias = repeated(epilogue.bias, target.column, columns, bias);
    epilogue.slopes = repeated(epilogue.slopes, target.column, columns, slopes);
    target = (cpu_target){target.base, target.offset, 0, length, &epilogue};
    finish_rows(sums, length, whole, length, target);
    target.offset += whole * length;
    finish_rows(sums + whole * length, 0, 1, rows % JOINED_ROWS * columns, target);
}

void SIMD(finish)(const float *sums, int64_t stride, int64_t rows, int64_t columns, const cpu_target *target) {
    if (columns < LANES && stride == columns && target->stride == columns)
        finish_joined(sums, rows, columns, *target);
    else
        finish_rows(sums, stride, rows, columns, *target);
}
