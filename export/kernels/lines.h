#pragma once
#include "base.h"

/* A tensor as [outer][extent][inner], for work along the middle axis. */
typedef struct model_lines {
    int32_t outer, extent, inner;
} model_lines;

/* ---- Definitions ---- */

static inline int32_t start_of_line(const model_lines *lines, int32_t line) {
    return line / lines->inner * lines->extent * lines->inner + line % lines->inner;
}
