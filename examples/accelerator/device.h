/* A simulated accelerator, as its vendor's driver might present it: a small memory that the host reaches only by
 * copies, and three commands on float32 data in it. It knows nothing of Fovea. */
#ifndef ACCELERATOR_DEVICE_H
#define ACCELERATOR_DEVICE_H

#include <stdbool.h>
#include <stdint.h>

enum { DEVICE_CAPACITY = 12 << 20 };

typedef struct device_block device_block;

/* A place in a block. A NULL block is no operand. */
typedef struct device_address {
    device_block *block;
    uint64_t offset;
} device_address;

/* NULL when the memory is full. */
device_block *device_allocate(uint64_t bytes);
void device_free(device_block *block);
void device_write(device_address target, const void *source, uint64_t bytes);
void device_copy(device_address source, device_address target, uint64_t bytes);
void device_read(device_address source, void *target, uint64_t bytes);

typedef struct device_axis {
    int64_t input, output, kernel, stride, pad;
} device_axis;

typedef struct device_convolution {
    int64_t batch, inputs, outputs, groups;
    device_axis rows, columns;
    device_address x, weights, bias, y;
} device_convolution;

void device_convolve(const device_convolution *command);
void device_clip(device_address x, float low, float high, device_address y, int64_t count);
void device_add(device_address a, device_address b, device_address y, int64_t count);

/* In bytes, since the program began. */
typedef struct device_counters {
    uint64_t allocated, most_allocated, written, read;
} device_counters;

device_counters device_count(void);

#endif
