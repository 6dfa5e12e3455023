#include "device.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct device_block {
    uint64_t bytes;
    float data[];
};

/* Plans may run on several threads, and there is one device. */
static _Atomic uint64_t allocated, most_allocated, bytes_written, bytes_read;

static float *at(device_address address) { return address.block->data + address.offset / sizeof(float); }

device_block *device_allocate(uint64_t bytes) {
    const uint64_t total = atomic_fetch_add(&allocated, bytes) + bytes;
    device_block *block = total <= DEVICE_CAPACITY ? malloc(sizeof *block + bytes) : NULL;
    if (!block) {
        allocated -= bytes;
        return NULL;
    }
    if (total > most_allocated) most_allocated = total;
    block->bytes = bytes;
    return block;
}

void device_free(device_block *block) {
    allocated -= block->bytes;
    free(block);
}

void device_write(device_address target, const void *source, uint64_t bytes) {
    memcpy(at(target), source, bytes);
    bytes_written += bytes;
}

void device_copy(device_address source, device_address target, uint64_t bytes) {
    memcpy(at(target), at(source), bytes);
}

void device_read(device_address source, void *target, uint64_t bytes) {
    memcpy(target, at(source), bytes);
    bytes_read += bytes;
}

device_counters device_count(void) { return (device_counters){allocated, most_allocated, bytes_written, bytes_read}; }

/* Adds one plane of the input, times one tap, to one plane of the output. */
static void add_tap(const device_convolution *c, const float *x, int64_t tap, float weight, float *y) {
    const int64_t down = tap / c->columns.kernel - c->rows.pad, across = tap % c->columns.kernel - c->columns.pad;
    for (int64_t row = 0; row < c->rows.output; row++) {
        const int64_t source_row = row * c->rows.stride + down;
        if (source_row < 0 || source_row >= c->rows.input) continue;
        for (int64_t column = 0; column < c->columns.output; column++) {
            const int64_t source = column * c->columns.stride + across;
            if (source >= 0 && source < c->columns.input)
                y[row * c->columns.output + column] += weight * x[source_row * c->columns.input + source];
        }
    }
}

void device_convolve(const device_convolution *command) {
    const int64_t depth = command->inputs / command->groups, taps = command->rows.kernel * command->columns.kernel;
    const int64_t input_plane = command->rows.input * command->columns.input;
    const int64_t output_plane = command->rows.output * command->columns.output;
    for (int64_t plane = 0; plane < command->batch * command->outputs; plane++) {
        const int64_t filter = plane % command->outputs, group = plane / (command->outputs / command->groups);
        const float *x = at(command->x) + group * depth * input_plane;
        const float *weights = at(command->weights) + filter * depth * taps;
        float *y = at(command->y) + plane * output_plane;
        for (int64_t i = 0; i < output_plane; i++) y[i] = command->bias.block ? at(command->bias)[filter] : 0;
        for (int64_t i = 0; i < depth * taps; i++)
            add_tap(command, x + i / taps * input_plane, i % taps, weights[i], y);
    }
}

void device_clip(device_address x, float low, float high, device_address y, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const float raised = at(x)[i] < low ? low : at(x)[i];
        at(y)[i] = raised > high ? high : raised;
    }
}

void device_add(device_address a, device_address b, device_address y, int64_t count) {
    for (int64_t i = 0; i < count; i++) at(y)[i] = at(a)[i] + at(b)[i];
}
