#include "fuzz.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void broken(const char *promise, const char *file, int line) {
    fprintf(stderr, "%s:%d: expected %s; the last error was: %s\n", file, line, promise, fv_last_error());
    abort();
}

const char *as_file(const uint8_t *data, size_t size) {
    static int descriptor = -1;
    static char path[32];
    if (descriptor < 0) {
        descriptor = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    expect(ftruncate(descriptor, (off_t)size) == 0 && pwrite(descriptor, data, size, 0) == (ssize_t)size);
    return path;
}

char *as_text(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1);
    expect(text);
    return memcpy(text, data, size);
}

static void *small_numbers(fv_dtype dtype, int64_t count) {
    void *data = calloc((size_t)count + !count, fv_dtype_size(dtype));
    expect(data);
    for (int64_t i = 0; i < count; i++) fv_store_integer(data, dtype, i, i % 3);
    return data;
}

fv_status run_on_small_numbers(const fv_graph *graph, fv_plan *plan) {
    const int count = fv_graph_input_count(graph);
    void **inputs = calloc((size_t)count + 1, sizeof *inputs);
    expect(inputs);
    fv_status status = FV_OK;
    for (int i = 0; status == FV_OK && i < count; i++) {
        const fv_tensor *input = fv_graph_input(graph, i);
        const fv_shape *shape = fv_tensor_shape(input);
        inputs[i] = small_numbers(fv_tensor_dtype(input), fv_shape_count(shape));
        status = fv_plan_bind_input(plan, fv_tensor_name(input),
                                    FV_DATA(.dtype = fv_tensor_dtype(input), .shape = shape, .data = inputs[i]));
    }
    if (status == FV_OK) status = fv_plan_run(plan);
    for (int i = 0; i < count; i++) free(inputs[i]);
    free((void *)inputs);
    return status;
}
