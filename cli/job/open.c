/* From the command line to a job: which file goes with which port, and the graph for those files. */
#include "rewrites.h"
#include "text/text.h"

#include <fovea/platform.h>

enum { CAUTIOUS_MEGABYTES = 512, REMEMBERED_NOTICES = 16 };

/* ---- The files ---- */

/* Each frame of a video would say the same. */
static void tell_once(void *user, const char *text) {
    (void)user;
    static fv_text told[REMEMBERED_NOTICES];
    static size_t count;
    for (size_t i = 0; i < FV_COUNT(told); i++)
        if (strcmp(told[i].text, text) == 0) return;
    snprintf(told[count++ % FV_COUNT(told)].text, sizeof told->text, "%s", text);
    notice("%s", text);
}

static fv_status list_inputs(job *work, const char *shapes[]) {
    const text_list *items = &work->args->inputs;
    fv_file *files = allocate((size_t)items->count, sizeof *files);
    work->files.inputs = (fv_file_list){items->count, files};
    for (int i = 0, port; i < items->count; i++) {
        FV_TRY(find_port_of(work->graph, INPUTS, items->items[i], &port, &files[i].path));
        files[i].port = format_text("%s", fv_tensor_name(fv_graph_input(work->graph, port)));
        work->inputs[port].has_file = true;
    }
    FV_TRY(assign_to_ports(work->graph, INPUTS, &work->args->shapes, shapes));
    for (int i = 0; i < work->input_count; i++) {
        work->inputs[i].tensor = fv_graph_input(work->graph, i);
        work->inputs[i].has_shape_option = shapes[i];
    }
    return FV_OK;
}

static bool is_same_file(const char *a, const char *b) {
    const fv_facts first = fv_path_facts(a), second = fv_path_facts(b);
    return first.kind && second.kind && first.volume == second.volume && first.number == second.number;
}

static fv_status list_outputs(job *work, const char *paths[]) {
    const int declared = fv_graph_output_count(work->graph);
    fv_file *files = allocate((size_t)declared, sizeof *files);
    work->files.outputs.items = files;
    FV_TRY(assign_to_ports(work->graph, OUTPUTS, &work->args->outputs, paths));
    for (int i = 0; i < declared; i++) {
        if (work->args->outputs.count && !paths[i]) {
            fv_graph_remove_output(work->graph, work->output_count);
            continue;
        }
        job_output *output = &work->outputs[work->output_count];
        output->name = format_text("%s", fv_graph_output_name(work->graph, work->output_count++));
        files[work->files.outputs.count++] = (fv_file){output->name, paths[i], NULL, 0};
        if (!paths[i]) continue;
        FV_REQUIRE(!is_same_file(paths[i], work->args->operand), "the output %s is the model", paths[i]);
        if (strcmp(paths[i], "-") != 0 && !is_same_file(paths[i], "/dev/stdout")) continue;
        FV_REQUIRE(!work->args->json, "standard output carries the results, so there is no --json");
        FV_REQUIRE(!fv_is_terminal(stdout), "the results are bytes: send standard output to a pipe or a file");
    }
    return FV_OK;
}

/* The nearest folder above the first output that exists. One that does not is the output's to report. */
static char *folder_beside(const char *path) {
    if (fv_path_facts(path).kind == FV_PATH_PIPE) path = "";
    char *folder = format_text("%s", path);
    for (size_t length = strlen(folder); length > 1 && fv_folder_length(folder) == length;) folder[--length] = '\0';
    for (size_t length; (length = fv_folder_length(folder)) > 0;) {
        folder[length - (length > 1)] = '\0';
        if (length == 1 || fv_path_facts(folder).kind == FV_PATH_FOLDER) return folder;
    }
    free(folder);
    return format_text(".");
}

static fv_status choose_spill_folder(job *work) {
    const char *chosen = work->args->options.spill_folder;
    FV_REQUIRE(!chosen || fv_path_facts(chosen).kind == FV_PATH_FOLDER, "--spill: there is no folder %s", chosen);
    work->spill_folder = chosen ? format_text("%s", chosen)
                                : folder_beside(work->args->outputs.count ? work->files.outputs.items->path : "");
    return FV_OK;
}

fv_status job_load(job *work, const arguments *args) {
    *work = (job){.args = args, .budget = args->options.memory};
    work->files =
        *FV_FILES(.settings = args->settings, .region = args->region.rank ? &args->region : NULL, .notice = tell_once);
    FV_TRY(model_load(args, &work->graph));
    work->input_count = fv_graph_input_count(work->graph);
    const size_t inputs = (size_t)work->input_count, outputs = (size_t)fv_graph_output_count(work->graph);
    work->inputs = allocate(inputs, sizeof *work->inputs);
    work->outputs = allocate(outputs, sizeof *work->outputs);
    const char **texts = allocate(inputs + outputs, sizeof *texts);
    fv_status status = list_outputs(work, texts + inputs);
    if (status == FV_OK) status = list_inputs(work, texts);
    free(texts);
    return status == FV_OK ? choose_spill_folder(work) : status;
}

/* ---- The graph ---- */

/* One multiple serves every spatial axis; several are for the last ones. Side inputs have none. */
static fv_status pad_shape(const job *work, job_input *input, const fv_shape *declared) {
    const fv_shape *multiples = &work->args->pad, *shape = &input->planned;
    const int64_t channel_axis = shape->rank < 3                           ? -1
                                 : has_channels_last(declared, work->args) ? shape->rank - 1
                                                                           : shape->rank > 3;
    int64_t left = shape->rank < 3 && work->args->inputs.count > 1 ? 0 : multiples->rank;
    input->padded = *shape;
    for (int64_t axis = shape->rank - 1; left && axis >= (shape->rank >= 3); axis--) {
        if (axis == channel_axis) continue;
        const int64_t multiple = multiples->dims[multiples->rank > 1 ? --left : 0];
        int64_t *extent = &input->padded.dims[axis];
        FV_REQUIRE(!__builtin_mul_overflow(fv_ceil_div(*extent, multiple), multiple, extent), "--pad is too large");
    }
    FV_REQUIRE(multiples->rank <= 1 || !left, "--pad has more extents than %s has spatial axes",
               fv_shape_text(shape).text);
    size_t bytes;
    return fv_shape_bytes(&input->padded, input->data->dtype, &bytes);
}

static bool contradicts(const fv_shape *shape, const fv_shape *declared) {
    if (!declared) return false;
    for (int64_t axis = 0; axis < declared->rank; axis++)
        if (declared->dims[axis] != FV_DYNAMIC && declared->dims[axis] != shape->dims[axis]) return true;
    return shape->rank != declared->rank;
}

static const char *path_of(const fv_files *files, const char *port) {
    const fv_file *file = files->inputs.items;
    while (strcmp(file->port, port) != 0) file++;
    return file->path;
}

/* A shape in the model is a hint, but one on the command line is a demand. */
static fv_status declare_input(job *work, job_input *input, const fv_files *files) {
    const fv_shape *declared = fv_tensor_declared_shape(input->tensor), *shape = input->data->shape;
    const char *path = path_of(files, fv_tensor_name(input->tensor));
    input->planned = *shape;
    FV_TRY(about(path, pad_shape(work, input, declared)));
    const bool differs = contradicts(&input->padded, declared);
    FV_REQUIRE(!differs || !input->has_shape_option, "%s is %s, but --shape says %s", path,
               fv_shape_text(&input->padded).text, fv_shape_text(declared).text);
    /* The model keeps its own size, for the plan to name, or for the next file. */
    if (work->args->options.window.rank || (work->serves_many && !work->untied)) return FV_OK;
    if (differs) {
        input->window = fv_window_for(declared, shape, work->args->options.layout);
        fv_text advice = {""};
        if (input->window.rank)
            extend(&advice, "; if it was trained on patches, give --window %s", fv_shape_text(&input->window).text);
        notice("%s is %s, where the model declares '%s' as %s%s", path, fv_shape_text(shape).text,
               name_text(fv_tensor_name(input->tensor)).text, fv_shape_text(declared).text, advice.text);
    }
    return fv_tensor_declare(input->tensor, input->data->dtype, shape);
}

/* --pad ties a graph to one size, so a file of another starts from the model again. */
static fv_status untie(job *work) {
    fv_plan_destroy(work->plan);
    work->plan = NULL;
    fv_graph_destroy(work->graph);
    FV_TRY(fv_graph_clone(work->untied, FV_SHARE_WEIGHTS, &work->graph));
    for (int i = 0; i < work->input_count; i++) work->inputs[i].tensor = fv_graph_input(work->graph, i);
    return FV_OK;
}

static fv_status open_files(job *work, const fv_files *files, bool *has_new_shapes) {
    const fv_options options = job_options(work);
    fv_job_close(work->io);
    FV_TRY(fv_job_open(work->untied ? work->untied : work->graph, &options, files, &work->io));
    *has_new_shapes = !work->plan;
    for (job_input *input = work->inputs; input < work->inputs + work->input_count; input++) {
        if (!input->has_file) continue;
        FV_TRY(fv_job_input(work->io, fv_tensor_name(input->tensor), &input->data));
        *has_new_shapes |= !fv_shape_equal(input->data->shape, &input->planned);
    }
    return FV_OK;
}

fv_status job_attach(job *work, const fv_files *files) {
    const arguments *args = work->args;
    bool has_new_shapes;
    if (work->serves_many && args->pad.rank && !work->untied)
        FV_TRY(fv_graph_clone(work->graph, FV_SHARE_WEIGHTS, &work->untied));
    FV_TRY(open_files(work, files, &has_new_shapes));
    if (work->untied && !has_new_shapes) return FV_OK;
    if (work->untied) FV_TRY(untie(work));
    for (job_input *input = work->inputs; input < work->inputs + work->input_count; input++)
        if (input->has_file) FV_TRY(declare_input(work, input, files));
    if (work->serves_many) return work->untied ? job_pad(work) : FV_OK;

    /* A small file must not take the machine's memory unasked. */
    work->dense_image = work->budget ? NULL : fv_job_dense_input(work->io);
    if (work->dense_image) work->budget = (uint64_t)CAUTIOUS_MEGABYTES << 20;
    FV_TRY(job_suggest_window(work, job_pad(work)));
    return args->argmax && !args->options.window.rank ? job_suggest_window(work, job_append_argmax(work)) : FV_OK;
}

fv_status job_open(job *work, const arguments *args) {
    FV_TRY(job_load(work, args));
    FV_REQUIRE(!fv_files_are_many(&work->files), "only 'fovea run' takes many files or frames");
    return job_attach(work, &work->files);
}
