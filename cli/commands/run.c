/* fovea run. Whatever can be refused is refused before the work, and no output gets its name until all are whole. */
#include "report.h"
#include "text/progress.h"

#include <signal.h>

static fv_status require_inputs(const job *work) {
    fv_text missing = {""};
    for (const job_input *input = work->inputs; input < work->inputs + work->input_count; input++)
        if (!input->has_file)
            extend(&missing, "%s'%s'", *missing.text ? ", " : "", name_text(fv_tensor_name(input->tensor)).text);
    FV_REQUIRE(!*missing.text, "no file is given for the input %s: use -i NAME=FILE", missing.text);
    return FV_OK;
}

static fv_status create_outputs(job *work) {
    for (job_output *output = work->outputs; output < work->outputs + work->output_count; output++) {
        if (!output->is_fitted) continue;
        FV_TRY(file_create(&output->view.file, &work->policy));
        FV_TRY(job_bind_output(work, output));
    }
    return FV_OK;
}

/* For an output whose shape only the run could tell, and which the plan therefore holds. */
static fv_status write_late_output(job *work, job_output *output) {
    fv_array array;
    FV_TRY(job_fit_output(work, output, &array));
    FV_TRY(file_create(&output->view.file, &work->policy));
    const fv_region whole = fv_region_whole(&array.shape);
    return view_transfer(&output->view, &whole, array.data);
}

/* From here it is too late to interrupt: that would leave some outputs new and others old. */
static fv_status commit_outputs(job *work) {
    static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < FV_COUNT(interruptions); i++) signal(interruptions[i], SIG_IGN);
    for (int i = 0; i < work->output_count; i++) FV_TRY(file_commit(&work->outputs[i].view.file));
    return FV_OK;
}

static fv_status finish_outputs(job *work) {
    for (job_output *output = work->outputs; output < work->outputs + work->output_count; output++) {
        if (!output->is_fitted) FV_TRY(write_late_output(work, output));
        FV_TRY(file_encode(&output->view.file));
    }
    return commit_outputs(work);
}

static fv_status run_job(job *work, json_t *result) {
    const double start = now_ms();
    FV_TRY(job_compile(work));
    FV_TRY(require_inputs(work));
    FV_TRY(job_prepare(work));
    FV_TRY(create_outputs(work));
    FV_TRY(job_load_inputs(work));

    const double run_start = now_ms();
    progress_begin("Running");
    const fv_status status = fv_plan_run(work->plan);
    progress_end();
    FV_TRY(status);
    put(result, "run_ms", json_of_real(now_ms() - run_start));

    for (int i = 0; i < work->input_count; i++) file_close(&work->inputs[i].view.file); /* their disk is free again */
    FV_TRY(finish_outputs(work));
    const double elapsed = now_ms() - start;
    put(result, "total_ms", json_of_real(elapsed));
    put_plan(result, work);
    if (!work->args->json) notice("done in %s: %s", duration_text(elapsed).text, plan_text(work).text);
    return FV_OK;
}

fv_status command_run(const arguments *args, json_t *result) {
    job work;
    fv_status status = job_open(&work, args);
    if (status == FV_OK) status = run_job(&work, result);
    job_close(&work);
    return status;
}
