/* What the fuzz targets share. A target ends the process on a broken promise, which libFuzzer reports as a crash. */
#ifndef FUZZ_H
#define FUZZ_H

#include <fovea/fovea.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define expect(condition) ((condition) ? (void)0 : broken(#condition, __FILE__, __LINE__))
_Noreturn void broken(const char *promise, const char *file, int line);

/* The path of a file in memory that holds the bytes until the next call. */
const char *as_file(const uint8_t *data, size_t size);
/* The bytes and a final NUL, to free(). */
char *as_text(const uint8_t *data, size_t size);

/* Binds small numbers to each input of the graph, at its inferred shape, and runs. */
fv_status run_on_small_numbers(const fv_graph *graph, fv_plan *plan);

#endif
