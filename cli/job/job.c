#include "job.h"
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
    if (input->has_file) return (fv_array){input->data->dtype, *input->data->shape, NULL};
    return *FV_ARRAY(fv_tensor_declared_dtype(input->tensor), fv_tensor_declared_shape(input->tensor), NULL);
}

fv_status job_suggest_window(const job *work, fv_status status) {
    for (int i = 0; i < work->input_count && status == FV_ERROR_INVALID; i++)
        if (work->inputs[i].window.rank)
            return fv_fail(status, "%s; to run a model of a fixed size on a larger input, give --window %s",
                           fv_last_error(), fv_shape_text(&work->inputs[i].window).text);
    return status;
}

fv_options job_options(const job *work) {
    fv_options options = plan_options(work->args);
    if (work->serves_many && !work->args->pad.rank) options.flags &= ~(uint64_t)FV_EXACT_SIZES;
    options.memory = work->budget;
    options.spill_folder = work->spill_folder;
    options.progress = show_progress;
    return options;
}

fv_status job_compile(job *work) {
    const fv_options options = job_options(work);
    return work->plan ? FV_OK : job_suggest_window(work, fv_compile(work->graph, &options, &work->plan));
}

fv_status job_bind_inputs(job *work) {
    FV_TRY(job_compile(work));
    return fv_job_bind(work->io, work->plan);
}

fv_status job_prepare(job *work) {
    FV_TRY(job_compile(work));
    const fv_status status = fv_job_prepare(work->io, work->plan);
    if (work->dense_image && (status == FV_OK ? fv_plan_report(work->plan)->tiles > 1 : status == FV_ERROR_MEMORY))
        notice("%s is far larger decoded than stored, so taking --memory %" PRIu64 "M", work->dense_image,
               work->budget >> 20);
    if (status == FV_OK) work->disk_bytes = fv_job_disk_bytes(work->io);
    return status;
}

void job_close(job *work) {
    fv_job_close(work->io);
    fv_plan_destroy(work->plan);
    fv_graph_destroy(work->graph);
    fv_graph_destroy(work->untied);
    for (int i = 0; i < work->output_count; i++) free(work->outputs[i].name);
    for (int64_t i = 0; i < work->files.inputs.count; i++) free((char *)work->files.inputs.items[i].port);
    free((fv_file *)work->files.inputs.items);
    free((fv_file *)work->files.outputs.items);
    free(work->inputs);
    free(work->outputs);
    free(work->spill_folder);
}
