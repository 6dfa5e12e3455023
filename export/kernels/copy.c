#include "base.h"

/* Copies `runs` runs of `bytes` in turn. Each may overlap its source. */
void model_copy_runs(void *to, const void *from, int32_t bytes, int32_t runs, int32_t to_step, int32_t from_step);
void model_copy(void *to, const void *from, int32_t bytes);

/* ---- Definitions ---- */

void model_copy(void *to, const void *from, int32_t bytes) { memmove(to, from, (size_t)bytes); }

void model_copy_runs(void *to, const void *from, int32_t bytes, int32_t runs, int32_t to_step, int32_t from_step) {
    for (int32_t i = 0; i < runs; i++) model_copy((char *)to + i * to_step, (const char *)from + i * from_step, bytes);
}
