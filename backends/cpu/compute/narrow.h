/* Packs a matrix of weights in the bits that it is stored in, as a cpu_narrow_form lays them out. */
#pragma once

#include "machine/machine.h"

/* The scales and the zero points lie as the weights do, with one for each block of depth. */
typedef struct {
    cpu_narrow_form form;
    int64_t depth, columns;
    bool by_columns;  /* it is [columns][depth], not [depth][columns] */
    const void *data; /* 16-bit floats, or an integer in the low bits of each byte */
    const float *scales;
    const uint8_t *zeros; /* or NULL */
    int stored_bits;      /* of the integers */
    bool is_signed;
} cpu_narrow_matrix;

static inline int64_t cpu_narrow_size(const cpu_isa *isa, const cpu_narrow_form *form, int64_t depth, int64_t columns) {
    return cpu_narrow_words(form, depth) * cpu_round_up(columns, isa->panel);
}

void cpu_pack_narrow(const cpu_machine *machine, const cpu_narrow_matrix *matrix, float *panels);
