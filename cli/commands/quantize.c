/* fovea quantize. */
#include "commands.h"
#include "job/job.h"
#include "text/progress.h"

typedef struct calibration {
    arguments args; /* without the output, which is no port's */
    const char *target;
    job model;
    fv_options run;
    int64_t items;
    fv_file *files;     /* of each item, one for each input */
    const char **names; /* of each item: its first file */
    int64_t opened;     /* the item that the job has open */
    fv_graph *quantized;
    json_t *layers, *outputs;
} calibration;

/* ---- The samples ---- */

static fv_status add_item(void *user, const fv_files *one) {
    calibration *work = user;
    const int64_t inputs = work->model.input_count;
    FV_REQUIRE(one->inputs.count == inputs, "give one file of samples for each input, or one folder");
    if (!(work->items & (work->items - 1))) { /* the room doubles at each power of two */
        fv_file *more = allocate((size_t)((2 * work->items + 1) * inputs), sizeof *more);
        if (work->items) memcpy(more, work->files, (size_t)(work->items * inputs) * sizeof *more);
        free(work->files);
        work->files = more;
    }
    for (int64_t i = 0; i < inputs; i++)
        FV_REQUIRE(one->inputs.items[i].descriptor <= 0,
                   "samples are read several times, so give files and not frames");
    for (int64_t i = 0; i < inputs; i++)
        work->files[work->items * inputs + i] =
            (fv_file){.port = one->inputs.items[i].port, .path = format_text("%s", one->inputs.items[i].path)};
    work->items++;
    return FV_OK;
}

/* The files are listed as for a run with an output for each, of which none is made. */
static fv_status list_items(calibration *work) {
    for (const job_input *input = work->model.inputs; input < work->model.inputs + work->model.input_count; input++)
        FV_REQUIRE(input->has_file, "no samples are given for the input '%s': use -i NAME=SAMPLES",
                   name_text(fv_tensor_name(input->tensor)).text);
    fv_files files = work->model.files;
    files.outputs = (fv_file_list){1, &(fv_file){.path = "{frame}"}};
    FV_TRY(fv_each_file(&files, add_item, work));
    work->names = allocate((size_t)work->items, sizeof *work->names);
    for (int64_t i = 0; i < work->items; i++) work->names[i] = work->files[i * work->model.input_count].path;
    return FV_OK;
}

static fv_status give_samples(void *user, int64_t item, int input, fv_data *data) {
    calibration *work = user;
    job *model = &work->model;
    if (!model->io || work->opened != item) {
        fv_files files = model->files;
        files.inputs = (fv_file_list){model->input_count, &work->files[item * model->input_count]};
        files.outputs.count = 0;
        fv_job_close(model->io);
        FV_TRY(fv_job_open(model->graph, &work->run, &files, &model->io));
        work->opened = item;
    }
    const fv_data *converted = NULL;
    FV_TRY(fv_job_input(model->io, fv_tensor_name(model->inputs[input].tensor), &converted));
    *data = *converted;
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

static fv_status quantize(calibration *work) {
    const arguments *args = &work->args;
    FV_TRY(job_load(&work->model, args));
    FV_TRY(list_items(work));
    work->model.serves_many = true;
    work->run = job_options(&work->model);
    const uint64_t flags = (args->quantizer.no_equalization ? FV_NO_EQUALIZATION : 0) |
                           (args->quantizer.no_bias_correction ? FV_NO_BIAS_CORRECTION : 0) |
                           (args->quantizer.is_unsigned ? FV_UNSIGNED_ACTIVATIONS : 0) |
                           (args->quantizer.power_of_two ? FV_POWER_OF_TWO : 0);
    const fv_quantizer *how =
        FV_QUANTIZER(.items = work->items, .item_names = work->names, .samples = give_samples, .report = note_error,
                     .user = work, .calibration = args->quantizer.calibration, .percentile = args->quantizer.percentile,
                     .flags = flags, .float_worst = args->quantizer.float_worst,
                     .float_names = {args->quantizer.float_names.count, args->quantizer.float_names.items},
                     .run = &work->run);
    progress_begin("Calibrating");
    const fv_status status = fv_quantize(work->model.graph, how, &work->quantized);
    progress_end();
    FV_TRY(status);
    FV_TRY(fv_onnx_save(work->quantized, work->target));
    if (args->json) return FV_OK;
    print_errors(work);
    notice("wrote %s", work->target);
    return FV_OK;
}

fv_status command_quantize(const arguments *args, json_t *result) {
    calibration work = {*args, args->outputs.items[0], .layers = put_array(result, "layers"),
                        .outputs = put_array(result, "outputs")};
    work.args.outputs.count = 0;
    const fv_status status = quantize(&work);
    for (int64_t i = 0; i < work.items * work.model.input_count; i++) free((void *)work.files[i].path);
    free(work.files);
    free((void *)work.names);
    fv_graph_destroy(work.quantized);
    job_close(&work.model);
    return status;
}
