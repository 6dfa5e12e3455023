/* Exact convolution of bytes. Both operands are widened to int16 less their zero points, so nothing saturates and
 * padding is zero. A pair of channels then fills one float's place, and the float methods do the rest.
 * A depthwise convolution has no pairs, and is widened to floats, in which its few terms add up exactly. */
#pragma once

#include "compute/conv.h"

typedef struct {
    cpu_conv pairs;   /* whose inputs are pairs of channels */
    int64_t channels; /* of the input, in one group */
    int64_t scratch_floats;
} cpu_integer_conv;

/* [outputs][channels][kernel...], with a zero point for all the filters or for each. */
typedef struct {
    const uint8_t *data;
    bool is_signed;
    const uint8_t *zeros; /* or NULL */
    int64_t zero_step;
    int32_t offset; /* added to every weight */
} cpu_integer_filters;

typedef struct {
    const uint8_t *input;
    cpu_encoding encoding;
    const float *packed;
    void *output;
    float *scratch;
    cpu_requantization requantization;
} cpu_integer_data;

static inline int32_t cpu_byte_value(uint8_t byte, bool is_signed) { return is_signed ? (int8_t)byte : byte; }

/* `small` promises that no operand is over 255 in magnitude. */
cpu_integer_conv cpu_integer_conv_plan(const cpu_machine *machine, cpu_window window, int64_t inputs, int64_t outputs,
                                       int64_t groups, bool small);
void cpu_integer_conv_pack(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_filters *filters,
                           float *packed);
void cpu_integer_conv_run(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data);
