#include "labels.h"
#include "text/progress.h"
#include "text/text.h"

static bool show_progress(void *user, double done) {
    (void)user;
    progress_show(done);
    return true;
}

fv_status job_settle_inputs(job *work, assumption allowed) {
    for (int i = 0; i < work->input_count; i++)
        if (!work->inputs[i].has_file) FV_TRY(settle_input(work->inputs[i].tensor, allowed));
    work->is_padded |= pad_if_needed(work->graph, work->args);
    return FV_OK;
}

fv_array job_input_array(const job_input *input) {
    if (input->has_file) return (fv_array){input->view.dtype, input->view.shape, NULL};
    return *FV_ARRAY(fv_tensor_declared_dtype(input->tensor), fv_tensor_declared_shape(input->tensor), NULL);
}

fv_status job_suggest_window(const job *work, fv_status status) {
    for (int i = 0; i < work->input_count && status == FV_ERROR_INVALID; i++)
        if (work->inputs[i].window.rank)
            return fv_fail(status, "%s; to run a model of a fixed size on a larger input, give --window %s",
                           fv_last_error(), shape_text(&work->inputs[i].window).text);
    return status;
}

fv_status job_compile(job *work) {
    fv_options options = plan_options(work->args);
    options.memory = work->policy.budget;
    options.spill_folder = work->spill_folder;
    options.progress = show_progress;
    return work->plan ? FV_OK : job_suggest_window(work, fv_compile(work->graph, &options, &work->plan));
}

fv_status job_fit_output(job *work, job_output *output, fv_array *array) {
    FV_TRY(fv_plan_output(work->plan, output->name, array));
    if (work->args->argmax.wanted && work->args->options.window.rank) FV_TRY(fit_labels(work, output, array));
    output_facts facts = {array->dtype, array->shape, work->channels_last, output->classes};
    FV_TRY(about(output->view.file.path, fit_output(&output->view, &facts, work->args)));
    output->is_fitted = true;
    return file_check_policy(&output->view.file, &work->policy);
}

fv_status job_bind_output(const job *work, job_output *output) {
    const fv_data data =
        output->has_scores ? *FV_DATA(.stream = write_labels, .user = output) : view_data(&output->view);
    return fv_plan_bind_output(work->plan, output->name, &data);
}

fv_status job_bind_inputs(job *work) {
    FV_TRY(job_compile(work));
    for (job_input *input = work->inputs; input < work->inputs + work->input_count; input++) {
        if (!input->has_file) continue;
        FV_TRY(file_check_policy(&input->view.file, &work->policy));
        const fv_data data = view_data(&input->view);
        FV_TRY(fv_plan_bind_input(work->plan, fv_tensor_name(input->tensor), &data));
    }
    return FV_OK;
}

static fv_status bind_and_plan(job *work) {
    FV_TRY(job_bind_inputs(work));
    if (work->args->region.rank) FV_TRY(fv_plan_select(work->plan, work->outputs[0].name, &work->args->region));
    FV_TRY(fv_plan_prepare(work->plan));

    for (job_output *output = work->outputs; output < work->outputs + work->output_count; output++) {
        fv_array array;
        const fv_status status = output->has_file ? job_fit_output(work, output, &array) : FV_OK;
        if (status != FV_ERROR_NOT_FOUND) FV_TRY(status);
    }
    return FV_OK;
}

fv_status job_prepare(job *work) {
    const fv_status status = bind_and_plan(work);
    if (work->dense_image && (status == FV_OK ? fv_plan_report(work->plan)->tiles > 1 : status == FV_ERROR_MEMORY))
        notice("%s is far larger decoded than stored, so taking --memory %" PRIu64 "M", work->dense_image,
               work->policy.budget >> 20);
    return status;
}

fv_status job_load_inputs(job *work) {
    for (job_input *input = work->inputs; input < work->inputs + work->input_count; input++)
        if (input->has_file) FV_TRY(file_load(&input->view.file, &work->policy));
    return FV_OK;
}

uint64_t job_disk_bytes(const job *work) {
    uint64_t bytes = fv_plan_report(work->plan)->disk_bytes;
    for (int i = 0; i < work->input_count; i++)
        if (work->inputs[i].has_file) bytes += file_disk_bytes(&work->inputs[i].view.file, &work->policy);
    for (int i = 0; i < work->output_count; i++)
        if (work->outputs[i].is_fitted) bytes += file_disk_bytes(&work->outputs[i].view.file, &work->policy);
    return bytes;
}

void job_close(job *work) {
    fv_plan_destroy(work->plan);
    fv_graph_destroy(work->graph);
    for (int i = 0; i < work->input_count; i++) view_close(&work->inputs[i].view);
    for (int i = 0; i < work->output_count; i++) {
        view_close(&work->outputs[i].view);
        free(work->outputs[i].name);
    }
    free(work->inputs);
    free(work->outputs);
    free(work->spill_folder);
}
