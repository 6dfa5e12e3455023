/* The self-test: one input, and what the cpu backend makes of it. */
#include "program.h"

#include <fovea/stream.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Of the largest magnitude of an output. */
#define ROUNDING 1e-4
#define CHANGED_BYTES 0.05

enum { PUSHES_ONCE_SETTLED = 3 };

/* For each port, its bytes as the program takes or gives them. */
typedef struct recording {
    const listing *listing;
    fv_array *inputs;
    text *ports;
    int64_t pushes;
} recording;

static size_t bytes_of(const fv_array *array) {
    return (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype);
}

/* ---- Inputs ---- */

/* Integers that are wider than bytes may be indices, and so are 0. */
static void fill_with_noise(const fv_array *array, uint64_t state) {
    const bool is_real = FV_TYPE(array->dtype) & FV_FLOAT_TYPES;
    const int64_t mask = array->dtype == FV_BOOL ? 1 : fv_dtype_size(array->dtype) <= 2 ? -1 : 0;
    for (int64_t i = 0; i < fv_shape_count(&array->shape); i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        if (is_real)
            fv_store_real(array->data, array->dtype, i, (double)(state >> 56) / 128 - 1);
        else
            fv_store_integer(array->data, array->dtype, i, (int64_t)(state >> 48) & mask);
    }
}

static fv_status take_input(recording *r, int index, const fv_array *sample) {
    const port *p = &r->listing->ports[index];
    fv_array *input = &r->inputs[index];
    *input = (fv_array){p->dtype, p->shape};
    if (r->listing->arrival == FV_ARRIVES_IN_CHUNKS) {
        const int64_t chunk = p->shape.dims[p->axis];
        r->pushes = sample ? fv_max(sample->shape.dims[p->axis] / chunk, 1)
                           : (int64_t)part_count(r->listing) + PUSHES_ONCE_SETTLED;
        input->shape.dims[p->axis] = fv_max(r->pushes * chunk, sample ? sample->shape.dims[p->axis] : 0);
    }
    FV_REQUIRE(!sample || (sample->dtype == p->dtype && fv_shape_equal(&sample->shape, &input->shape)),
               "the sample of input '%s' is %s %s, not %s %s", p->label, fv_dtype_name(sample->dtype),
               fv_shape_text(&sample->shape).text, fv_dtype_name(p->dtype), fv_shape_text(&input->shape).text);
    input->data = sample ? sample->data : malloc(bytes_of(input) + 1);
    if (!sample && !input->data) return fv_out_of_memory();
    if (!sample) fill_with_noise(input, (uint64_t)index);
    return FV_OK;
}

/* Records the first input as `count` dense pieces of that length on its axis. */
static fv_status record_pieces(const recording *r, int64_t count, fv_array *piece) {
    const int64_t axis = r->listing->ports->axis, length = piece->shape.dims[axis];
    fv_region box = fv_region_whole(&r->inputs->shape);
    piece->data = malloc(bytes_of(piece) + 1);
    if (!piece->data) return fv_out_of_memory();
    for (int64_t i = 0; i < count; i++) {
        box.spans[axis] = (fv_span){i * length, (i + 1) * length};
        fv_region_read(r->inputs->data, &r->inputs->shape, fv_dtype_size(piece->dtype), &box, piece->data);
        put_bytes(r->ports, piece->data, bytes_of(piece));
    }
    free(piece->data);
    return text_status(r->ports);
}

/* ---- Outputs ---- */

static fv_status record_run(const recording *r, fv_plan *plan) {
    const listing *l = r->listing;
    for (int i = 0; i < l->inputs; i++) {
        fv_array input = r->inputs[i];
        FV_TRY(fv_plan_bind_input(plan, l->ports[i].label,
                                  FV_DATA(.dtype = input.dtype, .shape = &input.shape, .data = input.data)));
        if (i || l->arrival != FV_ARRIVES_BY_ROWS) {
            put_bytes(&r->ports[i], input.data, bytes_of(&input));
        } else {
            input.shape.dims[l->ports->axis] = 1;
            FV_TRY(record_pieces(r, l->ports->shape.dims[l->ports->axis], &input));
        }
    }
    FV_TRY(fv_plan_run(plan));
    for (int i = l->inputs; i < l->inputs + l->outputs; i++) {
        fv_array output;
        FV_TRY(fv_plan_output(plan, l->ports[i].label, &output));
        put_bytes(&r->ports[i], output.data, bytes_of(&output));
    }
    return FV_OK;
}

static fv_status record_pushes(const recording *r, fv_stream *stream) {
    const listing *l = r->listing;
    fv_array chunk = {l->ports->dtype, l->ports->shape};
    FV_TRY(record_pieces(r, r->pushes, &chunk));
    for (int64_t push = 0; push < r->pushes; push++) {
        chunk.data = r->ports->data + (size_t)push * bytes_of(&chunk);
        FV_TRY(fv_stream_push(stream, &chunk));
        for (int i = l->inputs; i < l->inputs + l->outputs; i++) {
            const fv_stream_output *output = NULL;
            FV_TRY(fv_stream_result(stream, l->ports[i].label, &output));
            put_bytes(&r->ports[i], output->array.data, bytes_of(&output->array));
        }
    }
    return FV_OK;
}

static fv_status record(recording *r, const fv_graph *graph, const fv_array samples[]) {
    const listing *l = r->listing;
    fv_plan *plan = NULL;
    fv_stream *stream = NULL;
    for (int i = 0; i < l->inputs; i++) FV_TRY(take_input(r, i, samples ? &samples[i] : NULL));
    FV_TRY(fv_compile(graph, FV_OPTIONS(.threads = 1, .flags = FV_NO_SPILL), &plan));
    fv_status status = r->pushes ? fv_stream_create(plan, NULL, l->ports->axis, NULL, &stream) : record_run(r, plan);
    if (stream) status = record_pushes(r, stream);
    fv_stream_destroy(stream);
    fv_plan_destroy(plan);
    return status;
}

/* ---- The program ---- */

static int64_t recorded_count(const recording *r, int index) {
    return (int64_t)(r->ports[index].length / fv_dtype_size(r->listing->ports[index].dtype));
}

static float tolerance_of(const recording *r, int index) {
    const listing *l = r->listing;
    const fv_dtype dtype = l->ports[index].dtype;
    double largest = 0;
    for (int64_t i = 0; i < recorded_count(r, index); i++) {
        const double magnitude = fabs(fv_load_real(r->ports[index].data, dtype, i));
        if (isfinite(magnitude)) largest = fmax(largest, magnitude);
    }
    if (l->has_float_layers && l->quantizes) return (float)(largest * CHANGED_BYTES);
    return FV_TYPE(dtype) & FV_FLOAT_TYPES ? (float)(largest * ROUNDING) : 0;
}

static void put_data(text *t, const recording *r, int index) {
    const port *p = &r->listing->ports[index];
    const bool is_input = index < r->listing->inputs;
    char name[48];
    snprintf(name, sizeof name, "%s%s", is_input ? "" : "expected_", p->name);
    put(t, "\n");
    put_array(t, name, p->dtype, recorded_count(r, index), r->ports[index].data);
    t->failed |= r->ports[index].failed;
    if (is_input) return;
    put(t, "static %s %s[%" PRId64 "];\n\n", c_type(p->dtype), p->name, fv_max(fv_shape_count(&p->shape), 1));
    put(t,
        "static void check_%s(long count) {\n    static long done;\n"
        "    for (long i = 0; i < count && done < %" PRId64 "; i++) compare((double)%s[i], (double)%s[done++], ",
        p->name, recorded_count(r, index), p->name, name);
    put_float(t, tolerance_of(r, index));
    put(t, ");\n}\n");
}

static void put_call(text *t, const recording *r) {
    const listing *l = r->listing;
    const port *const outputs = l->ports + l->inputs, *const end = outputs + l->outputs;
    if (r->pushes) {
        put(t, "    for (long push = 0; push < %" PRId64 "; push++) {\n        int32_t lengths[%d];\n", r->pushes,
            l->outputs);
        put(t, "        if (model_push(input + push * MODEL_INPUT_ELEMENTS");
        for (const port *p = outputs; p < end; p++) put(t, ", %s, &lengths[%d]", p->name, (int)(p - outputs));
        put(t, ")) return 1;\n");
        for (const port *p = outputs; p < end; p++)
            put(t, "        check_%s(lengths[%d] * %" PRId64 "L);\n", p->name, (int)(p - outputs),
                fv_shape_count(&p->shape) / fv_max(p->shape.dims[p->axis], 1));
        put(t, "    }\n");
        return;
    }
    const bool by_rows = l->arrival == FV_ARRIVES_BY_ROWS;
    put(t, "%s", by_rows ? "    long rows = 0;\n    if (model_run_rows(next_row, &rows" : "    if (model_run(");
    for (const port *p = l->ports + by_rows; p < end; p++) put(t, "%s%s", p > l->ports ? ", " : "", p->name);
    put(t, ")) return 1;\n");
    for (const port *p = outputs; p < end; p++)
        put(t, "    check_%s(%" PRId64 ");\n", p->name, fv_shape_count(&p->shape));
}

static void put_test(text *t, const recording *r) {
    const listing *l = r->listing;
    int64_t total = 0;
    put(t, "/* Runs one recorded input, and compares the results with those of Fovea's cpu backend. */\n"
           "#include \"model.h\"\n\n#include <math.h>\n#include <stdio.h>\n\n"
           "static long identical, close_enough;\n\n"
           "static void compare(double got, double expected, float tolerance) {\n"
           "    if (got == expected || (isnan(got) && isnan(expected)))\n        identical++;\n"
           "    else if (fabs(got - expected) <= (double)tolerance)\n        close_enough++;\n}\n");
    for (int i = 0; i < l->inputs + l->outputs; i++) put_data(t, r, i);
    for (int i = l->inputs; i < l->inputs + l->outputs; i++) total += recorded_count(r, i);
    if (l->arrival == FV_ARRIVES_BY_ROWS)
        put(t, "\nstatic const %s *next_row(void *rows) { return %s + (*(long *)rows)++ * %" PRId64 "; }\n",
            c_type(l->ports->dtype), l->ports->name,
            fv_shape_count(&l->ports->shape) / fv_max(l->ports->shape.dims[l->ports->axis], 1));
    put(t, "\nint main(void) {\n");
    put_call(t, r);
    put(t,
        "    const long wrong = %" PRId64 " - identical - close_enough;\n"
        "    printf(\"%%ld values identical, %%ld within rounding, %%ld wrong\\n\", identical, close_enough, wrong);\n"
        "    return wrong != 0;\n}\n",
        total);
}

fv_status put_self_test(text *t, const listing *l, const fv_graph *graph, const fv_array samples[]) {
    const size_t count = (size_t)l->inputs + (size_t)l->outputs;
    recording r = {l, calloc(count, sizeof *r.inputs), calloc(count, sizeof *r.ports)};
    const fv_status status = r.inputs && r.ports ? record(&r, graph, samples) : fv_out_of_memory();
    if (!status) put_test(t, &r);
    for (size_t i = 0; r.inputs && !samples && i < count; i++) free(r.inputs[i].data);
    for (size_t i = 0; r.ports && i < count; i++) text_free(&r.ports[i]);
    free(r.inputs);
    free(r.ports);
    return status ? fv_fail(status, "recording the self-test: %s", fv_last_error()) : FV_OK;
}
