#include "compute/narrow.h"

#include <string.h>

enum { PACKING_WORK = 32 };

typedef struct {
    const cpu_narrow_matrix *matrix;
    int64_t width; /* of a panel */
    float *panels;
} packing;

/* The index of an element in a matrix of that depth. */
static int64_t place_of(const cpu_narrow_matrix *matrix, int64_t depth, int64_t k, int64_t column) {
    return matrix->by_columns ? column * depth + k : k * matrix->columns + column;
}

/* A signed integer moves up by half its range. */
static uint32_t unsigned_value(const cpu_narrow_matrix *matrix, uint8_t byte) {
    const uint32_t range = 1U << matrix->stored_bits;
    return (byte & (range - 1)) ^ (matrix->is_signed ? range / 2 : 0);
}

static void pack_halves(const packing *job, int64_t column, uint16_t *to) {
    const cpu_narrow_matrix *matrix = job->matrix;
    for (int64_t k = 0; k < matrix->depth; k++)
        to[k * job->width] = ((const uint16_t *)matrix->data)[place_of(matrix, matrix->depth, k, column)];
}

static void pack_integers(const packing *job, int64_t column, float *to) {
    const cpu_narrow_matrix matrix = *job->matrix;
    const int64_t block = matrix.form.block, bits = matrix.form.bits, blocks = cpu_ceil_div(matrix.depth, block);
    const uint8_t *data = matrix.data;
    for (int64_t index = 0, k = 0; index < blocks; index++) {
        const int64_t own = place_of(&matrix, blocks, index, column), end = cpu_min(k + block, matrix.depth);
        to[0] = matrix.scales[own];
        to[job->width] = CPU_RAISED + (float)unsigned_value(&matrix, matrix.zeros ? matrix.zeros[own] : 0);
        for (to += 2 * job->width; k < end; to += job->width) {
            uint32_t word = 0;
            for (int64_t shift = 0; shift < 32 && k < end; shift += bits, k++)
                word |= unsigned_value(&matrix, data[place_of(&matrix, matrix.depth, k, column)]) << shift;
            memcpy(to, &word, sizeof word);
        }
    }
}

static void pack_panels(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    const int64_t size = job->width * cpu_narrow_words(&job->matrix->form, job->matrix->depth);
    (void)worker;
    memset(job->panels + begin * size, 0, (size_t)((end - begin) * size) * sizeof(float));
    for (int64_t column = begin * job->width; column < cpu_min(end * job->width, job->matrix->columns); column++) {
        float *panel = job->panels + column / job->width * size;
        if (job->matrix->scales)
            pack_integers(job, column, panel + column % job->width);
        else
            pack_halves(job, column, (uint16_t *)panel + column % job->width);
    }
}

void cpu_pack_narrow(const cpu_machine *machine, const cpu_narrow_matrix *matrix, float *panels) {
    const int64_t width = machine->isa->panel;
    cpu_for_ranges(machine, cpu_ceil_div(matrix->columns, width), width * matrix->depth * PACKING_WORK, pack_panels,
                   &(packing){matrix, width, panels});
}
