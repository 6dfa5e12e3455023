/* Products by Winograd's inner product (simd/factored.h), a stretch of the depth at a time. */
#pragma once

#include "compute/panels.h"

/* A right matrix. Its pack has the usual panels; if it is factored they are balanced, and their terms follow. It does
 * not depend on the left rows, so that all the shapes of a layer share it. */
typedef struct {
    int64_t depth, columns;
    int64_t stretch; /* 0 unless it is factored */
} cpu_right_form;

/* For a depth of `taps` times `channels`. */
cpu_right_form cpu_right_form_of(const cpu_isa *isa, int64_t taps, int64_t channels, int64_t columns);
int64_t cpu_right_size(const cpu_isa *isa, const cpu_right_form *form);
/* Completes a pack that has its plain panels. */
void cpu_factor_panels(const cpu_machine *machine, const cpu_right_form *form, float *pack);

/* How workers take a product by such a matrix. */
typedef struct {
    cpu_right_form form;
    int64_t rows; /* the most of one call; 0 if it is multiplied plainly after all */
    bool keeps;   /* whether the balanced rows stay in the scratch, at their whole depth */
    int64_t worker_floats;
    cpu_blocks blocks; /* each is a call */
} cpu_factored;

/* `row_floats` more scratch for each row of a call is the caller's, and comes last. Without any, rows may be kept. */
cpu_factored cpu_plan_factored(const cpu_machine *machine, const cpu_right_form *form, int64_t rows,
                               int64_t row_floats);

/* Before the calls of a run: the scratch holds no rows. */
void cpu_begin_factored(const cpu_factored *how, int64_t threads, float *scratch);
/* In place of cpu_multiply, for a matrix of any form. Column 0 of the target is that of the
 * matrix. */
void cpu_multiply_factored(const cpu_machine *machine, const cpu_factored *how, cpu_product *product, float *scratch,
                           int worker);
