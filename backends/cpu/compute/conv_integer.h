/* Exact convolution of bytes, channels last. */
#pragma once

#include "compute/conv.h"

typedef struct cpu_integer_conv cpu_integer_conv;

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
    int32_t input_zero;
    const float *packed;
    void *output;
    float *scratch;
    cpu_requantization requantization;
} cpu_integer_data;

/* As cpu_conv_method. `pack` takes one filter, and finds its memory zeroed. */
typedef struct {
    const char *packing; /* NULL where the shape's method names it */
    bool (*plan)(const cpu_machine *machine, cpu_integer_conv *conv);
    void (*pack)(const cpu_isa *isa, const cpu_integer_conv *conv, const cpu_integer_filters *filters, int64_t filter,
                 float *packed);
    void (*run)(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data);
} cpu_integer_method;

struct cpu_integer_conv {
    cpu_conv shape;                     /* of one source, not transposed; planning sets its sizes and blocking */
    bool is_signed;                     /* the input */
    bool zero_is_byte;                  /* whether a byte of the input can stand for padding */
    int32_t weight_skew;                /* the most by which a weight's zero point is off the middle of its type */
    const cpu_integer_filters *filters; /* while planning, if they are known; or NULL */

    const cpu_integer_method *method; /* set by planning */
    bool flips; /* likewise: whether the input is made unsigned if it is signed, or signed if not */
};

static inline int32_t cpu_byte_value(uint8_t byte, bool is_signed) { return is_signed ? (int8_t)byte : byte; }

/* What is taken from each weight of a filter. */
static inline int32_t cpu_filter_zero(const cpu_integer_filters *filters, int64_t filter) {
    return (filters->zeros ? cpu_byte_value(filters->zeros[filter * filters->zero_step], filters->is_signed) : 0) -
           filters->offset;
}

/* Where row 0 of a column lies in panels of `depth` rows, and how far apart its rows are. */
typedef struct {
    int64_t start, step;
} cpu_panel_column;

static inline cpu_panel_column cpu_find_column(const cpu_isa *isa, int64_t depth, int64_t columns, int64_t column) {
    const int64_t first = column - column % isa->panel;
    return (cpu_panel_column){first * depth + column - first,
                              cpu_min(isa->panel, cpu_round_up(columns - first, isa->lanes))};
}

void cpu_integer_conv_plan(const cpu_machine *machine, cpu_integer_conv *conv);
void cpu_integer_conv_pack(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_filters *filters,
                           float *packed);
void cpu_integer_conv_run(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data);

extern const cpu_integer_method cpu_integer_depthwise, cpu_integer_quads, cpu_integer_pairs, cpu_integer_winograd,
    cpu_integer_amx;
