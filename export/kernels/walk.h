#pragma once
#include "base.h"

/* An axis of a walk through up to three tensors, with the step in each. A list of axes runs from the outermost in, and
 * ends with one of extent 0. */
typedef struct model_axis {
    int32_t extent, steps[3];
} model_axis;

/* ---- Definitions ---- */

static inline const model_axis *innermost(const model_axis *axes) {
    while (axes[1].extent) axes++;
    return axes;
}

/* Finds where that line along the innermost axis starts in each tensor. False past the last line. */
static inline int find_line(const model_axis *axes, int32_t line, int32_t at[3]) {
    at[0] = at[1] = at[2] = 0;
    for (const model_axis *axis = innermost(axes); axis != axes; line /= axis->extent) {
        axis--;
        for (int i = 0; i < 3; i++) at[i] += line % axis->extent * axis->steps[i];
    }
    return line == 0;
}
