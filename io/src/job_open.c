/* From a list of files to a job: which goes with which port, and how each input fits. */
#include "catalogue.h"
#include "job.h"
#include "numbers.h"

#include <fovea/operator_type.h>

static const char *input_name(const fv_graph *graph, int index) { return fv_tensor_name(fv_graph_input(graph, index)); }

static fv_status find_port(const fv_graph *graph, bool is_input, const char *port, int *index) {
    const char *side = is_input ? "input" : "output";
    const int count = is_input ? fv_graph_input_count(graph) : fv_graph_output_count(graph);
    fv_text names = {""};
    for (*index = 0; *index < count; ++*index) {
        const char *name = (is_input ? input_name : fv_graph_output_name)(graph, *index);
        if (port ? strcmp(name, port) == 0 : count == 1) return FV_OK;
        io_extend(&names, "%s'%s'", *index ? ", " : "", name);
    }
    if (port)
        return fv_fail(FV_ERROR_NOT_FOUND, "the model has no %s '%s'; it has %s", side, port,
                       count ? names.text : "none");
    return fv_fail(FV_ERROR_NOT_FOUND, "name the %s: the model has %s", side, count ? names.text : "none");
}

/* ---- Inputs ---- */

static fv_status open_file(const fv_job *job, reader *input, const fv_file *file, const fv_tensor *tensor) {
    fv_file_options options = job->file_options;
    fv_description frame;
    const bool is_raw =
        settings_describe_frame(job->settings, &frame) && (file->descriptor > 0 || is_raw_frames(file->path));
    options.descriptor = (int32_t)file->descriptor;
    options.level = (int32_t)job->settings->level;
    options.series = (int32_t)job->settings->series;
    FV_TRY(source_open(file->path, &options, is_raw ? &frame : NULL, &input->source));

    /* Side inputs, such as a list of sizes or a noise level, are not pictures. */
    const fv_description *stored = &input->source->description;
    const fv_shape *declared = fv_tensor_declared_shape(tensor);
    const bool is_side =
        job->input_count > 1 && !stored->axes[0].kind && stored->shape.rank < 3 && (!declared || declared->rank < 3);
    input->settings = settings_or_defaults(is_side ? NULL : job->settings);
    input->dtype = fv_tensor_declared_dtype(tensor);
    if (input->dtype == FV_OPTIONAL) input->dtype = *fv_tensor_declared_contents(tensor);
    if (!input->dtype) input->dtype = stored->dtype;
    FV_TRY(io_about(file->path, reader_match_axes(input, declared, job->layout)));
    FV_TRY(io_about(file->path, reader_match_channels(input)));
    if (stored->series > 1 && !job->settings->series)
        io_notice(&options, "%s: taking the first of its %d series; --series chooses another", file->path,
                  stored->series);
    size_t bytes;
    return io_about(file->path, fv_shape_bytes(&input->shape, input->dtype, &bytes));
}

static fv_status read_numbers(void *user, const fv_region *box, void *dense) {
    const fv_array *numbers = user;
    FV_TRY(box_check(box, &numbers->shape));
    fv_region_read(numbers->data, &numbers->shape, fv_dtype_size(numbers->dtype), box, dense);
    return FV_OK;
}

static fv_status open_input(fv_job *job, job_input *input, const fv_graph *graph, const fv_file *file) {
    int index;
    FV_TRY(find_port(graph, true, file->port, &index));
    const fv_tensor *tensor = fv_graph_input(graph, index);
    FV_TRY(io_print(&input->port, "%s", fv_tensor_name(tensor)));
    FV_REQUIRE(file->path, "the input '%s' has no path", input->port);
    for (const job_input *earlier = job->inputs; earlier < input; earlier++)
        FV_REQUIRE(strcmp(earlier->port, input->port) != 0,
                   "the input '%s' is given twice; to run each file, put {name} in the output's path", input->port);
    const bool is_text = file->descriptor <= 0 && are_numbers(file->path);
    const fv_status status = is_text ? parse_numbers(file->path, fv_tensor_declared_dtype(tensor),
                                                     fv_tensor_declared_shape(tensor), &input->numbers)
                                     : open_file(job, &input->file, file, tensor);
    if (status != FV_OK) return fv_fail(status, "input '%s': %s", input->port, fv_last_error());
    input->data = is_text ? *FV_DATA(.dtype = input->numbers.dtype, .shape = &input->numbers.shape,
                                     .stream = read_numbers, .user = &input->numbers)
                          : *FV_DATA(.dtype = input->file.dtype, .shape = &input->file.shape, .stream = reader_read,
                                     .user = &input->file);
    return FV_OK;
}

/* ---- Outputs ---- */

static bool is_same_file(const char *a, const char *b) {
    const fv_facts first = fv_path_facts(a), second = fv_path_facts(b);
    return first.kind && second.kind && first.volume == second.volume && first.number == second.number;
}

/* Whether two paths lead to one file, or would once it exists. */
static bool is_same_place(const char *a, const char *b) {
    char folders[2][FV_PATH_SIZE];
    snprintf(folders[0], sizeof folders[0], "%.*s.", (int)fv_folder_length(a), a);
    snprintf(folders[1], sizeof folders[1], "%.*s.", (int)fv_folder_length(b), b);
    return is_same_file(a, b) ||
           (strcmp(a + fv_folder_length(a), b + fv_folder_length(b)) == 0 && is_same_file(folders[0], folders[1]));
}

static const char *word_or_null(const word *chosen) { return *chosen->text ? chosen->text : NULL; }

static fv_status name_output(fv_job *job, job_output *output, const fv_graph *graph, const fv_file *file) {
    int index;
    FV_TRY(find_port(graph, false, file->port, &index));
    FV_TRY(io_print(&output->port, "%s", fv_graph_output_name(graph, index)));
    for (const job_output *earlier = job->outputs; earlier < output; earlier++) {
        FV_REQUIRE(strcmp(earlier->port, output->port) != 0, "the output '%s' is given twice", output->port);
        FV_REQUIRE(!earlier->path || !file->path || !is_same_place(earlier->path, file->path), "two outputs go to %s",
                   file->path);
    }
    if (!file->path) return FV_OK;
    FV_TRY(io_print(&output->path, "%s", file->path));
    const char *format = file->format ? file->format : word_or_null(&job->settings->output_format);
    FV_TRY(io_about(file->path, catalogue_find_writer(file->path, format, &output->format)));
    output->options = job->file_options;
    output->options.format = output->format->name;
    output->options.compression = word_or_null(&job->settings->compression);
    output->options.quality = (int32_t)job->settings->quality;
    output->options.descriptor = (int32_t)file->descriptor;
    output->options.name = output->port;
    return FV_OK;
}

/* ---- The job ---- */

static fv_status open_job(fv_job *job, const fv_graph *graph, const fv_options *options, const fv_files *files) {
    FV_TRY(io_new(job->inputs, files->inputs.count));
    FV_TRY(io_new(job->outputs, files->outputs.count));
    job->input_count = files->inputs.count;
    job->output_count = files->outputs.count;
    job->settings = settings_or_defaults(files->settings);
    if (options->spill_folder) FV_TRY(io_print(&job->spill_folder, "%s", options->spill_folder));
    job->file_options =
        *FV_FILE_OPTIONS(.memory = options->memory, .spill_folder = job->spill_folder,
                         .flags = options->flags & FV_NO_SPILL, .notice = files->notice, .user = files->user);
    job->layout = options->layout;
    job->channels_last = fv_graph_input_count(graph) &&
                         has_channels_last(fv_tensor_declared_shape(fv_graph_input(graph, 0)), options->layout);
    job->has_all_inputs = files->inputs.count == fv_graph_input_count(graph);
    job->has_region = files->region;
    if (files->region) job->region = *files->region;
    FV_REQUIRE(!files->region || files->outputs.count == 1, "--region computes one output");

    for (int64_t i = 0; i < job->output_count; i++)
        FV_TRY(name_output(job, &job->outputs[i], graph, &files->outputs.items[i]));
    for (int64_t i = 0; i < job->input_count; i++)
        FV_TRY(open_input(job, &job->inputs[i], graph, &files->inputs.items[i]));
    return FV_OK;
}

fv_status fv_job_open(const fv_graph *graph, const fv_options *options, const fv_files *files, fv_job **job) {
    fv_options own_options = {0};
    fv_files own_files = {0};
    *job = NULL;
    FV_TRY(io_copy_sized(&own_options, sizeof own_options, options));
    FV_TRY(io_copy_sized(&own_files, sizeof own_files, files));
    FV_TRY(io_new(*job, 1));
    const fv_status status = open_job(*job, graph, &own_options, &own_files);
    if (status == FV_OK) return status;
    fv_job_close(*job);
    *job = NULL;
    return status;
}

void fv_job_close(fv_job *job) {
    if (!job) return;
    char message[4096]; /* of the failure, if any, that ends the job */
    snprintf(message, sizeof message, "%s", fv_last_error());
    if (job->plan) (void)fv_plan_select(job->plan, NULL, NULL);
    for (job_output *output = job->outputs; output < job->outputs + job->output_count; output++) {
        if (job->plan) (void)fv_plan_bind_output(job->plan, output->port, NULL);
        gatherer_free(&output->scores.waiting);
        shelf_free(&output->scores.spare);
        writer_free(&output->file);
        free(output->port);
        free(output->path);
    }
    for (job_input *input = job->inputs; input < job->inputs + job->input_count; input++) {
        if (job->plan) (void)fv_plan_bind_input(job->plan, input->port, NULL);
        reader_free(&input->file);
        free(input->numbers.data);
        free(input->port);
    }
    free(job->inputs);
    free(job->outputs);
    free(job->spill_folder);
    free(job);
    fv_set_error("%s", message);
}

fv_status fv_job_input(fv_job *job, const char *port, const fv_data **data) {
    for (const job_input *input = job->inputs; input < job->inputs + job->input_count; input++) {
        *data = &input->data;
        if (port ? strcmp(input->port, port) == 0 : job->input_count == 1) return FV_OK;
    }
    *data = NULL;
    return fv_fail(FV_ERROR_NOT_FOUND, "no file is given for the input '%s'", port ? port : "");
}

const char *fv_job_dense_input(const fv_job *job) {
    for (const job_input *input = job->inputs; input < job->inputs + job->input_count; input++)
        if (input->file.source && source_is_dense(input->file.source)) return input->file.source->path;
    return NULL;
}

/* ---- Labels in the graph ---- */

fv_status find_class_axis(const fv_job *job, const fv_shape *scores, int *axis) {
    const chosen_axis *chosen = &job->settings->argmax;
    int64_t resolved = 0;
    FV_TRY(io_about("--argmax", fv_resolve_axis(chosen->is_given                         ? chosen->axis
                                                : job->channels_last || scores->rank < 2 ? -1
                                                                                         : 1,
                                                scores->rank, &resolved)));
    *axis = (int)resolved;
    FV_REQUIRE(scores->dims[*axis], "--argmax: axis %d is empty", *axis);
    return FV_OK;
}

/* Replaces the graph's first output by its labels, if it has a file, and makes it the last. */
static fv_status label_first_output(fv_job *job, fv_graph *graph, const char *name) {
    fv_tensor *result = fv_graph_output(graph, 0);
    for (job_output *output = job->outputs; output < job->outputs + job->output_count; output++) {
        if (strcmp(output->port, name) != 0) continue;
        int axis;
        if (!fv_tensor_shape(result))
            return fv_fail(FV_ERROR_UNSUPPORTED, "--argmax needs the shape of '%s', which only a run can tell", name);
        FV_TRY(find_class_axis(job, fv_tensor_shape(result), &axis));
        output->classes = fv_tensor_shape(result)->dims[axis];
        result = fv_apply(graph, "ArgMax", NULL, FV_INPUTS(result));
        FV_TRY(fv_graph_status(graph));
        FV_TRY(fv_node_set(fv_tensor_node(result), "axis", FV_VALUE(INT, .integer = axis)));
        FV_TRY(fv_node_set(fv_tensor_node(result), "keepdims", FV_VALUE(INT, .integer = 0)));
    }
    fv_graph_remove_output(graph, 0);
    fv_output(graph, name, result);
    return fv_graph_status(graph);
}

fv_status fv_job_append_argmax(fv_job *job, fv_graph *graph) {
    fv_status status = FV_OK;
    for (int left = fv_graph_output_count(graph); left && job->settings->argmax.is_wanted && status == FV_OK; left--) {
        char *name = NULL;
        FV_TRY(io_print(&name, "%s", fv_graph_output_name(graph, 0)));
        status = label_first_output(job, graph, name);
        free(name);
    }
    return status;
}
