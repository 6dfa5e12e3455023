/* fovea bench. */
#include "report.h"

#include <math.h>
#include <strings.h>

enum { WARM_UP_MS = 100, QUEUED_RUNS = 20, MOST_BATCHES = 9, BATCHES_MS = 200 };

/* An input or an output, and its memory. */
typedef struct slot {
    const char *name;
    bool is_input;
    fv_array array; /* its data is on the host; NULL for an output that the plan holds */
    size_t bytes;
    fv_buffer *pinned, *resident;
} slot;

typedef struct bench {
    job work;
    int slot_count;
    slot *slots;
    double load_ms, median_ms, fastest_ms, resident_ms;
} bench;

/* Reals lie in [-1, 1). Integers are 0 or 1, which are also valid as indices. Strings and containers are empty. */
static void fill_with_noise(const fv_array *array, uint64_t seed) {
    uint64_t state = seed;
    if (FV_TYPE(array->dtype) & FV_INDIRECT_TYPES)
        memset(array->data, 0, (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype));
    for (int64_t i = 0, count = fv_shape_count(&array->shape); i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        const double value = (double)(state >> 40) * 0x1p-23;
        fv_store_real(array->data, array->dtype, i, FV_TYPE(array->dtype) & FV_FLOAT_TYPES ? value - 1 : floor(value));
    }
}

static fv_status bind_slot(const bench *self, const slot *port, void *data, fv_buffer *buffer) {
    const fv_data *bound =
        FV_DATA(.dtype = port->array.dtype, .shape = &port->array.shape, .data = data, .buffer = buffer);
    return (port->is_input ? fv_plan_bind_input : fv_plan_bind_output)(self->work.plan, port->name, bound);
}

/* Pinned memory is scarce, so the large arrays of tiled runs do without. */
static fv_status bind_host_memory(const bench *self, slot *port) {
    FV_TRY(fv_shape_bytes(&port->array.shape, port->array.dtype, &port->bytes));
    if (self->work.dense_image && port->bytes > self->work.budget)
        return fv_fail(FV_ERROR_MEMORY, "timing %s would hold '%s', of %s, in memory: give --memory to allow that",
                       self->work.dense_image, port->name, bytes_text(port->bytes).text);
    if (!asks_for_tiles(self->work.args) && port->bytes)
        FV_TRY(fv_buffer_create(self->work.plan, FV_BUFFER_PINNED, port->bytes, &port->pinned));
    port->array.data = port->pinned ? fv_buffer_data(port->pinned) : allocate(port->bytes, 1);
    return bind_slot(self, port, port->array.data, NULL);
}

static fv_status bind_inputs(bench *self) {
    for (job_input *input = self->work.inputs; input < self->work.inputs + self->work.input_count; input++) {
        slot *port = &self->slots[self->slot_count++];
        *port = (slot){.name = fv_tensor_name(input->tensor), .is_input = true};
        port->array = job_input_array(input);
        FV_TRY(bind_host_memory(self, port));
        const fv_region whole = fv_region_whole(&port->array.shape);
        if (input->has_file)
            FV_TRY(input->data->stream(input->data->user, &whole, port->array.data));
        else
            fill_with_noise(&port->array, (uint64_t)self->slot_count);
    }
    return FV_OK;
}

static fv_status bind_outputs(bench *self) {
    slot *first = &self->slots[self->slot_count];
    for (int i = 0; i < self->work.output_count; i++) {
        slot *port = &self->slots[self->slot_count];
        *port = (slot){.name = self->work.outputs[i].name};
        const fv_status status = fv_plan_output(self->work.plan, port->name, &port->array);
        port->array.data = NULL;
        if (status == FV_ERROR_NOT_FOUND) continue;
        FV_TRY(status);
        self->slot_count++;
    }
    for (slot *port = first; port < self->slots + self->slot_count; port++) FV_TRY(bind_host_memory(self, port));
    return FV_OK;
}

/* From the model's file to the first result, less the time that making the inputs takes. */
static fv_status time_loading(bench *self, const arguments *args) {
    job *work = &self->work;
    const double start = now_ms();
    FV_TRY(job_open(work, args));
    FV_TRY(job_settle_inputs(work, ASSUME_ALL));
    FV_TRY(job_prepare(work));
    self->slots = allocate((size_t)work->input_count + (size_t)work->output_count, sizeof *self->slots);
    FV_TRY(bind_outputs(self));

    const double inputs_start = now_ms();
    FV_TRY(bind_inputs(self));
    const double inputs_ms = now_ms() - inputs_start;
    FV_TRY(fv_plan_run(work->plan));
    self->load_ms = now_ms() - start - inputs_ms;
    return FV_OK;
}

static int compare_times(const void *a, const void *b) {
    const double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* Sorts `times`. */
static double median_of(double times[], int64_t count) {
    qsort(times, (size_t)count, sizeof *times, compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

static fv_status time_host_runs(bench *self) {
    const int64_t runs = self->work.args->runs;
    for (const double start = now_ms(); now_ms() - start < WARM_UP_MS;) FV_TRY(fv_plan_run(self->work.plan));
    double *times = allocate((size_t)runs, sizeof *times);
    fv_status status = FV_OK;
    for (int64_t i = 0; i < runs && status == FV_OK; i++) {
        const double start = now_ms();
        status = fv_plan_run(self->work.plan);
        times[i] = now_ms() - start;
    }
    self->median_ms = median_of(times, runs);
    self->fastest_ms = times[0];
    free(times);
    return status;
}

static fv_status move_to_device(bench *self) {
    for (slot *port = self->slots; port < self->slots + self->slot_count; port++) {
        if (!port->bytes) continue;
        FV_TRY(fv_buffer_create(self->work.plan, FV_BUFFER_DEVICE, port->bytes, &port->resident));
        if (port->is_input) FV_TRY(fv_buffer_write(port->resident, port->array.data, port->bytes));
        FV_TRY(bind_slot(self, port, NULL, port->resident));
    }
    return fv_plan_run(self->work.plan);
}

static fv_status time_resident_runs(bench *self) {
    const arguments *args = self->work.args;
    /* Runs that are tiled, or on the cpu, do not overlap: fewer give the same figure. */
    const bool overlaps =
        !asks_for_tiles(args) && args->options.backend && strcasecmp(args->options.backend, "cpu") != 0;
    const int64_t queued = overlaps ? QUEUED_RUNS : fv_min(QUEUED_RUNS, args->runs);
    const fv_status status = move_to_device(self);
    if (status == FV_ERROR_MEMORY || status == FV_ERROR_UNSUPPORTED) {
        notice("the data cannot stay on the device: %s", fv_last_error());
        self->resident_ms = NAN;
        return FV_OK;
    }
    FV_TRY(status);

    double times[MOST_BATCHES];
    int batches = 0;
    const double first_start = now_ms();
    do {
        const double start = now_ms();
        for (int64_t i = 0; i < queued; i++) FV_TRY(fv_plan_enqueue(self->work.plan));
        FV_TRY(fv_plan_wait(self->work.plan));
        times[batches++] = (now_ms() - start) / (double)queued;
    } while (batches < MOST_BATCHES && now_ms() - first_start < BATCHES_MS);
    self->resident_ms = median_of(times, batches);
    return FV_OK;
}

static void put_profile(json_t *steps, fv_plan *plan) {
    const fv_step_info *step;
    for (int64_t i = 0; (step = fv_plan_step(plan, i)); i++)
        append(steps, json_pack("{so,so,so,so,so,so,so}", "name", json_of_text(step->name), "op",
                                json_of_text(step->op), "backend", json_of_text(step->backend), "kernel",
                                json_of_text(step->kernel), "shape", json_of_shape(&step->shape), "arithmetic",
                                json_of_real(step->arithmetic), "milliseconds", json_of_real(step->milliseconds)));
}

static void print_profile(fv_plan *plan) {
    const fv_step_info *step;
    double total = 0;
    for (int64_t i = 0; (step = fv_plan_step(plan, i)); i++) total += step->milliseconds;
    table rows = table_create("Step\tOperator\tBackend\tKernel\tShape\t>ms\t>Share\t>GFLOP/s");
    for (int64_t i = 0; (step = fv_plan_step(plan, i)); i++) {
        const char *const names[] = {step->name, step->op, step->backend, step->kernel};
        for (size_t column = 0; column < FV_COUNT(names); column++)
            table_add(&rows, "%s", names[column] ? names[column] : "");
        table_add(&rows, "%s", fv_shape_text(&step->shape).text);
        table_add(&rows, "%.3f", step->milliseconds);
        table_add(&rows, "%.1f%%", total > 0 ? 100 * step->milliseconds / total : 0);
        table_add(&rows, "%.1f", step->milliseconds > 0 ? step->arithmetic / step->milliseconds / 1e6 : 0);
    }
    table_finish(&rows);
    putchar('\n');
}

static fv_status measure(bench *self, const arguments *args, json_t *result) {
    FV_TRY(time_loading(self, args));
    FV_TRY(time_host_runs(self));
    put_plan(result, &self->work);
    const fv_text plan = plan_text(&self->work);
    if (args->profile) put_profile(put_array(result, "steps"), self->work.plan);
    if (args->profile && !args->json) print_profile(self->work.plan);
    FV_TRY(time_resident_runs(self));

    put(result, "runs", json_integer(args->runs));
    put(result, "median_ms", json_of_real(self->median_ms));
    put(result, "fastest_ms", json_of_real(self->fastest_ms));
    put(result, "resident_ms", json_of_real(self->resident_ms));
    put(result, "load_ms", json_of_real(self->load_ms));
    if (args->json) return FV_OK;
    printf("Median    %.3f ms from host to host, over %" PRId64 " runs (fastest %.3f ms)\n", self->median_ms,
           args->runs, self->fastest_ms);
    if (!isnan(self->resident_ms)) printf("Resident  %.3f ms with the data on the device\n", self->resident_ms);
    printf("Load      %.3f ms from the file to the first result\nPlan      %s\n", self->load_ms, plan.text);
    return FV_OK;
}

fv_status command_bench(const arguments *args, json_t *result) {
    bench self = {0};
    const fv_status status = measure(&self, args, result);
    for (int i = 0; i < self.slot_count; i++) {
        const slot *port = &self.slots[i];
        fv_buffer_destroy(port->resident);
        if (port->pinned)
            fv_buffer_destroy(port->pinned);
        else
            free(port->array.data);
    }
    free(self.slots);
    job_close(&self.work);
    return status;
}
