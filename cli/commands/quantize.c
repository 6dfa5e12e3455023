/* fovea quantize. */
#include "commands.h"
#include "model.h"
#include "text/progress.h"

typedef struct sample_file {
    fv_npy *file;
    fv_array header;
} sample_file;

typedef struct calibration {
    const arguments *args;
    fv_graph *graph, *quantized;
    const char **paths;
    sample_file *files;
    json_t *layers, *outputs;
} calibration;

static fv_status give_samples(void *user, int64_t item, int input, fv_data *data) {
    (void)item;
    const sample_file *own = &((const calibration *)user)->files[input];
    *data = *FV_DATA(.dtype = own->header.dtype, .shape = &own->header.shape, .stream = fv_npy_read, .user = own->file);
    return FV_OK;
}

static fv_status open_samples(calibration *work) {
    const int inputs = fv_graph_input_count(work->graph);
    work->paths = allocate((size_t)inputs, sizeof *work->paths);
    work->files = allocate((size_t)inputs, sizeof *work->files);
    FV_TRY(assign_to_ports(work->graph, INPUTS, &work->args->inputs, work->paths));
    for (int i = 0; i < inputs; i++) {
        FV_REQUIRE(work->paths[i], "no samples are given for the input '%s': use -i NAME=SAMPLES",
                   name_text(fv_tensor_name(fv_graph_input(work->graph, i))).text);
        FV_TRY(fv_npy_open(work->paths[i], &work->files[i].header, &work->files[i].file));
    }
    return FV_OK;
}

/* ---- The report ---- */

static void note_error(void *user, const fv_quantization_error *line) {
    const calibration *work = user;
    json_t *entry = json_object();
    put(entry, "name", json_of_text(line->name));
    if (line->op) put(entry, "op", json_of_text(line->op));
    if (line->op) put(entry, "quantized", json_boolean(line->kind == FV_QUANTIZED_LAYER));
    put(entry, "error", json_of_real(line->error));
    append(line->kind == FV_MODEL_OUTPUT ? work->outputs : work->layers, entry);
}

static void add_rows(table *rows, const json_t *entries) {
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i), *op = json_object_get(entry, "op");
        const json_t *error = json_object_get(entry, "error");
        table_add(rows, "%s", name_text(json_string_value(json_object_get(entry, "name"))).text);
        table_add(rows, "%s", op ? json_string_value(op) : "(output)");
        table_add(rows, "%s", !op ? "" : json_is_true(json_object_get(entry, "quantized")) ? "8 bits" : "float");
        if (json_is_null(error))
            table_add(rows, "-");
        else
            table_add(rows, "%.2f%%", 100 * json_number_value(error));
    }
}

static void print_errors(const calibration *work) {
    table rows = table_create("Layer\tOperator\tIn\t>Error");
    add_rows(&rows, work->layers);
    add_rows(&rows, work->outputs);
    table_finish(&rows);
}

/* ---- The command ---- */

static bool show_progress(void *user, double done) {
    (void)user;
    progress_show(done);
    return true;
}

static fv_status quantize(calibration *work) {
    const arguments *args = work->args;
    FV_TRY(model_load(args, &work->graph));
    FV_TRY(open_samples(work));
    fv_options run = plan_options(args);
    run.flags &= ~(uint64_t)FV_EXACT_SIZES;
    run.progress = show_progress;
    const uint64_t flags = (args->quantizer.no_equalization ? FV_NO_EQUALIZATION : 0) |
                           (args->quantizer.no_bias_correction ? FV_NO_BIAS_CORRECTION : 0) |
                           (args->quantizer.is_unsigned ? FV_UNSIGNED_ACTIVATIONS : 0) |
                           (args->quantizer.power_of_two ? FV_POWER_OF_TWO : 0);
    const fv_quantizer *how =
        FV_QUANTIZER(.items = 1, .item_names = work->paths, .samples = give_samples, .report = note_error, .user = work,
                     .calibration = args->quantizer.calibration, .percentile = args->quantizer.percentile,
                     .flags = flags, .float_worst = args->quantizer.float_worst,
                     .float_names = {args->quantizer.float_names.count, args->quantizer.float_names.items},
                     .run = &run);
    progress_begin("Calibrating");
    const fv_status status = fv_quantize(work->graph, how, &work->quantized);
    progress_end();
    FV_TRY(status);
    FV_TRY(fv_onnx_save(work->quantized, args->outputs.items[0]));
    if (args->json) return FV_OK;
    print_errors(work);
    notice("wrote %s", args->outputs.items[0]);
    return FV_OK;
}

fv_status command_quantize(const arguments *args, json_t *result) {
    calibration work = {args, .layers = put_array(result, "layers"), .outputs = put_array(result, "outputs")};
    const fv_status status = quantize(&work);
    for (int i = 0; work.files && i < fv_graph_input_count(work.graph); i++) fv_npy_close(work.files[i].file);
    free(work.files);
    free((void *)work.paths);
    fv_graph_destroy(work.graph);
    fv_graph_destroy(work.quantized);
    return status;
}
