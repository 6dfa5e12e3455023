#include "tuned.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_TENSORS = 8 };

/* The first must run; the others are tested where the processor has them. The last adds only a dot product of bytes. */
#ifdef REQUIRED_SET
static const char *const sets[] = {REQUIRED_SET, "neondot"};
#elif defined(__aarch64__)
static const char *const sets[] = {"portable", "neon", "neondot"};
#else
static const char *const sets[] = {"portable", "avx2", "avx512", "avxvnni"};
#endif

fv_graph *g;
uint64_t seed = 1;
fv_precision precision;

void start_graph(void) { g = fv_graph_create(); }

void end_graph(void) { fv_graph_destroy(g); }

int64_t between(int64_t low, int64_t high) { return low + random_below(&seed, high - low + 1); }

fv_tensor *input_of(fv_dtype dtype, const fv_shape *shape) {
    char name[16];
    snprintf(name, sizeof name, "x%d", fv_graph_input_count(g));
    return fv_input(g, name, dtype, shape);
}

fv_tensor *input(const fv_shape *shape) { return input_of(FV_F32, shape); }

fv_tensor *weights(const fv_shape *shape) { return random_constant(g, &seed, FV_F32, shape); }

fv_tensor *bytes(fv_dtype dtype, const fv_shape *shape) {
    fv_array array = random_array(&seed, dtype, shape);
    for (int64_t i = 0; i < fv_shape_count(shape); i++) ((uint8_t *)array.data)[i] = (uint8_t)between(0, UINT8_MAX);
    fv_tensor *tensor = fv_constant(g, NULL, &array);
    free(array.data);
    return tensor;
}

static size_t bytes_of(const fv_array *array) {
    return (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype);
}

static size_t whole_pages(size_t bytes) { return (bytes / (size_t)getpagesize() + 1) * (size_t)getpagesize(); }

/* Memory for an array like `model`, followed by a page that faults. */
static fv_array guarded(const fv_array *model) {
    size_t bytes = bytes_of(model), span = whole_pages(bytes), page = (size_t)getpagesize();
    char *start = mmap(NULL, span + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert(start != MAP_FAILED && mprotect(start + span, page, PROT_NONE) == 0);
    return (fv_array){model->dtype, model->shape, start + span - bytes};
}

static void unguard(const fv_array *array) {
    size_t bytes = bytes_of(array), span = whole_pages(bytes);
    munmap((char *)array->data + bytes - span, span + (size_t)getpagesize());
}

static fv_array random_input(const fv_tensor *tensor) {
    fv_array values = random_array(&seed, fv_tensor_declared_dtype(tensor), fv_tensor_declared_shape(tensor));
    fv_array result = guarded(&values);
    memcpy(result.data, values.data, bytes_of(&values));
    free(values.data);
    if (fv_dtype_size(result.dtype) == 1) {
        for (size_t i = 0; i < bytes_of(&result); i++) ((uint8_t *)result.data)[i] = (uint8_t)between(0, UINT8_MAX);
    }
    return result;
}

static void assert_tuned(fv_plan *plan, const char *kernel) {
    const fv_step_info *step = NULL;
    const bool unwanted = *kernel == '!';
    bool found = false;
    kernel += unwanted;
    for (int64_t i = 0; (step = fv_plan_step(plan, i)); i++) {
        cr_assert(!strstr(step->kernel, "reference"), "%s runs on the reference kernel", step->op);
        found |= strstr(step->kernel, kernel) || strstr(step->op, kernel);
    }
    cr_assert(found != unwanted, "%s step is a %s, for an input of %s", found ? "a" : "no", kernel,
              fv_shape_text(fv_tensor_declared_shape(fv_graph_input(g, 0))).text);
}

static void check_plan(fv_plan *plan, const fv_array inputs[], const fv_array expected[], double tolerance) {
    fv_array outputs[MOST_TENSORS] = {0};
    for (int i = 0; i < fv_graph_input_count(g); i++) {
        assert_ok(
            fv_plan_bind_input(plan, fv_tensor_name(fv_graph_input(g, i)),
                               FV_DATA(.shape = &inputs[i].shape, .dtype = inputs[i].dtype, .data = inputs[i].data)));
    }
    for (int i = 0; i < fv_graph_output_count(g); i++) {
        outputs[i] = guarded(&expected[i]);
        assert_ok(fv_plan_bind_output(plan, fv_graph_output_name(g, i), FV_DATA(.data = outputs[i].data)));
    }
    assert_ok(fv_plan_run(plan));
    for (int i = 0; i < fv_graph_output_count(g); i++) {
        assert_close(&outputs[i], &expected[i], tolerance);
        unguard(&outputs[i]);
    }
}

static void check_inputs(const fv_array inputs[], const char *kernel, double tolerance) {
    fv_array expected[MOST_TENSORS] = {0};
    run_graph(g, FV_OPTIONS(.backend = "reference"), inputs, expected, NULL);
    for (size_t i = 0; i < 2 * (FV_COUNT(sets) - (fv_dtype_size(inputs[0].dtype) > 1)); i++) {
        fv_plan *plan = NULL;
        /* zen5 is avx512 but for large products, so the two share their turns. */
        setenv("FOVEA_CPU_ISA", i % 2 && strcmp(sets[i / 2], "avx512") == 0 ? "zen5" : sets[i / 2], true);
        fv_status status = fv_compile(g, FV_OPTIONS(.threads = i % 2 ? 3 : 1, .precision = precision), &plan);
        unsetenv("FOVEA_CPU_ISA");
        if (i >= 2 && status == FV_ERROR_UNSUPPORTED && strstr(fv_last_error(), "this processor")) continue;
        assert_ok(status);
        check_plan(plan, inputs, expected, tolerance);
        assert_tuned(plan, kernel);
        fv_plan_destroy(plan);
    }
    for (int i = 0; i < fv_graph_output_count(g); i++) free(expected[i].data);
}

void check_within(fv_tensor *y, const char *kernel, double tolerance) {
    static const float odd_values[] = {NAN, INFINITY, -INFINITY};
    static uint64_t odd_seed = 1;
    fv_array inputs[MOST_TENSORS] = {0};
    fv_output(g, "y", y);
    assert_ok(fv_graph_status(g));
    randomize_weights(g, &seed);
    for (int i = 0; i < fv_graph_input_count(g); i++) inputs[i] = random_input(fv_graph_input(g, i));
    check_inputs(inputs, kernel, tolerance);
    const int64_t count = fv_shape_count(&inputs[0].shape);
    if (inputs[0].dtype == FV_F32 && count) {
        ((float *)inputs[0].data)[random_below(&odd_seed, count)] = odd_values[random_below(&odd_seed, 3)];
        check_inputs(inputs, kernel, tolerance);
    }
    for (int i = 0; i < fv_graph_input_count(g); i++) unguard(&inputs[i]);
    end_graph();
    start_graph();
}

void check(fv_tensor *y, const char *kernel) { check_within(y, kernel, 1e-5); }
