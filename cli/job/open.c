/* From the command line to a job: which file goes with which port. */
#include "rewrites.h"
#include "text/text.h"

#include <libgen.h>
#include <sys/stat.h>

enum { CAUTIOUS_MEGABYTES = 512 };

static bool contradicts(const fv_shape *shape, const fv_shape *declared) {
    if (!declared) return false;
    for (int64_t axis = 0; axis < declared->rank; axis++)
        if (declared->dims[axis] != FV_DYNAMIC && declared->dims[axis] != shape->dims[axis]) return true;
    return shape->rank != declared->rank;
}

/* A small file must not take the machine's memory unasked. */
static fv_status limit_dense_image(job *work, const data_file *file) {
    if (work->args->options.memory || !file_is_dense(file)) return FV_OK;
    work->dense_image = file->path;
    work->policy.budget = (uint64_t)CAUTIOUS_MEGABYTES << 20;
    const uint64_t bytes = file_bytes(file) + file->decoder_bytes;
    if (bytes <= work->policy.budget) return FV_OK;
    return fv_fail(FV_ERROR_MEMORY, "its %s would decode to %s: give --memory if that is expected",
                   bytes_text(file->source_bytes).text, bytes_text(bytes).text);
}

/* A shape in the model is a hint, but one on the command line is a demand. */
static fv_status open_input(job *work, job_input *input, const char *path, bool has_shape_option) {
    view *seen = &input->view;
    const fv_text name = name_text(fv_tensor_name(input->tensor));
    input->has_file = true;
    const fv_status status = file_open(&seen->file, path, &work->policy);
    if (status != FV_OK) return fv_fail(status, "input '%s': %s", name.text, fv_last_error());
    FV_TRY(about(path, limit_dense_image(work, &seen->file)));
    FV_TRY(about(path, fit_input(seen, input->tensor, work->args, &input->padded)));

    const fv_shape *declared = fv_tensor_declared_shape(input->tensor);
    const bool differs = contradicts(&input->padded, declared);
    FV_REQUIRE(!differs || !has_shape_option, "%s is %s, but --shape says %s", path, shape_text(&input->padded).text,
               shape_text(declared).text);
    if (work->args->options.window.rank) return FV_OK; /* the model keeps its own size, for the plan to name */
    if (differs) {
        input->window = fv_window_for(declared, &seen->shape, work->args->options.layout);
        fv_text advice = {""};
        if (input->window.rank)
            extend(&advice, "; if it was trained on patches, give --window %s", shape_text(&input->window).text);
        notice("%s is %s, where the model declares '%s' as %s%s", path, shape_text(&seen->shape).text, name.text,
               shape_text(declared).text, advice.text);
    }
    return fv_tensor_declare(input->tensor, seen->dtype, &seen->shape);
}

static fv_status open_inputs(job *work, const char *paths[], const char *shapes[]) {
    FV_TRY(assign_to_ports(work->graph, INPUTS, &work->args->inputs, paths));
    FV_TRY(assign_to_ports(work->graph, INPUTS, &work->args->shapes, shapes));
    for (int i = 0; i < work->input_count; i++) {
        job_input *input = &work->inputs[i];
        input->tensor = fv_graph_input(work->graph, i);
        if (i == 0) work->channels_last = has_channels_last(fv_tensor_declared_shape(input->tensor), work->args);
        if (paths[i]) FV_TRY(open_input(work, input, paths[i], shapes[i] != NULL));
    }
    return FV_OK;
}

static char *folder_of(const char *path) {
    char *copy = format_text("%s", path), *folder = format_text("%s", dirname(copy));
    free(copy);
    return folder;
}

static bool same_file(const char *a, const char *b) {
    struct stat facts_a, facts_b;
    return stat(a, &facts_a) == 0 && stat(b, &facts_b) == 0 && facts_a.st_dev == facts_b.st_dev &&
           facts_a.st_ino == facts_b.st_ino;
}

/* Whether two paths lead to one file, or would once it exists. */
static bool same_place(const char *a, const char *b) {
    const char *name_a = strrchr(a, '/'), *name_b = strrchr(b, '/');
    if (strcmp(name_a ? name_a + 1 : a, name_b ? name_b + 1 : b) != 0) return same_file(a, b);
    char *folder_a = folder_of(a), *folder_b = folder_of(b);
    const bool same = same_file(a, b) || same_file(folder_a, folder_b);
    free(folder_a);
    free(folder_b);
    return same;
}

static fv_status name_outputs(job *work, const char *paths[]) {
    FV_TRY(assign_to_ports(work->graph, OUTPUTS, &work->args->outputs, paths));
    const int declared = fv_graph_output_count(work->graph);
    for (int i = 0; i < declared; i++) {
        if (work->args->outputs.count && !paths[i]) {
            fv_graph_remove_output(work->graph, work->output_count);
            continue;
        }
        job_output *output = &work->outputs[work->output_count];
        output->name = format_text("%s", fv_graph_output_name(work->graph, work->output_count++));
        if (!paths[i]) continue;
        for (int earlier = 0; earlier < i; earlier++)
            FV_REQUIRE(!paths[earlier] || !same_place(paths[earlier], paths[i]), "two outputs go to %s", paths[i]);
        FV_REQUIRE(!same_file(paths[i], work->args->operand), "the output %s is the model", paths[i]);
        output->has_file = true;
        FV_TRY(file_name(&output->view.file, paths[i]));
        output->view.file.tensor_name = output->name;
    }
    return FV_OK;
}

static fv_status choose_spill_folder(job *work) {
    const arguments *args = work->args;
    struct stat facts;
    if (args->options.spill_folder) {
        FV_REQUIRE(stat(args->options.spill_folder, &facts) == 0 && S_ISDIR(facts.st_mode),
                   "--spill: there is no folder %s", args->options.spill_folder);
        work->spill_folder = format_text("%s", args->options.spill_folder);
    } else {
        work->spill_folder = folder_of(args->outputs.count ? work->outputs[0].view.file.path : ".");
    }
    work->policy = (store_policy){args->no_spill ? NULL : work->spill_folder, args->options.memory};
    return FV_OK;
}

static fv_status attach_files(job *work) {
    const size_t inputs = (size_t)work->input_count, outputs = (size_t)fv_graph_output_count(work->graph);
    work->inputs = allocate(inputs, sizeof *work->inputs);
    work->outputs = allocate(outputs, sizeof *work->outputs);
    const char **texts = allocate(2 * inputs + outputs, sizeof *texts);
    fv_status status = name_outputs(work, texts + 2 * inputs);
    if (status == FV_OK) status = choose_spill_folder(work);
    if (status == FV_OK) status = open_inputs(work, texts, texts + inputs);
    free(texts);
    return status;
}

fv_status job_open(job *work, const arguments *args) {
    *work = (job){.args = args};
    FV_TRY(model_load(args, &work->graph));
    work->input_count = fv_graph_input_count(work->graph);
    FV_TRY(attach_files(work));
    FV_TRY(job_suggest_window(work, job_pad(work)));
    if (args->argmax.wanted && !args->options.window.rank) FV_TRY(job_suggest_window(work, job_append_argmax(work)));
    return FV_OK;
}
