/* fovea run. */
#include "report.h"
#include "text/progress.h"

#include <fovea/platform.h>
#include <signal.h>

typedef struct runner {
    job work;
    int64_t runs;
    double run_ms;
} runner;

static fv_status require_inputs(const job *work) {
    fv_text missing = {""};
    for (const job_input *input = work->inputs; input < work->inputs + work->input_count; input++)
        if (!input->has_file)
            extend(&missing, "%s'%s'", *missing.text ? ", " : "", name_text(fv_tensor_name(input->tensor)).text);
    FV_REQUIRE(!*missing.text, "no file is given for the input %s: use -i NAME=FILE", missing.text);
    return FV_OK;
}

static fv_status run_once(void *user, const fv_files *files) {
    runner *self = user;
    job *work = &self->work;
    FV_TRY(job_attach(work, files));
    FV_TRY(job_compile(work));
    FV_TRY(require_inputs(work));
    if (!work->serves_many) FV_TRY(job_prepare(work));

    const double start = now_ms();
    progress_begin("Running");
    const fv_status status = fv_job_run(work->io, work->plan);
    progress_end();
    FV_TRY(status);
    self->run_ms += now_ms() - start;
    self->runs++;
    work->disk_bytes = fv_job_disk_bytes(work->io);
    /* From here it is too late to interrupt: that would leave some outputs new and others old. */
    if (!work->serves_many) fv_handle_interruptions(SIG_IGN);
    return fv_job_commit(work->io);
}

static fv_status run_all(runner *self, json_t *result) {
    job *work = &self->work;
    const double start = now_ms();
    work->serves_many = fv_files_are_many(&work->files);
    /* What is wrong with the model is said once, and not of each file. */
    if (work->serves_many && !work->args->pad.rank) FV_TRY(job_compile(work));
    if (work->serves_many) FV_TRY(require_inputs(work));
    FV_TRY(fv_each_file(&work->files, run_once, self));

    const double elapsed = now_ms() - start;
    put(result, "runs", json_integer(self->runs));
    put(result, "run_ms", json_of_real(self->run_ms));
    put(result, "total_ms", json_of_real(elapsed));
    put_plan(result, work);
    fv_text count = {""};
    if (work->serves_many) extend(&count, "%" PRId64 " run%s, the last in ", self->runs, self->runs == 1 ? "" : "s");
    if (!work->args->json) notice("done in %s: %s%s", duration_text(elapsed).text, count.text, plan_text(work).text);
    return FV_OK;
}

fv_status command_run(const arguments *args, json_t *result) {
    runner self = {0};
    fv_status status = job_load(&self.work, args);
    if (status == FV_OK) status = run_all(&self, result);
    job_close(&self.work);
    return status;
}
