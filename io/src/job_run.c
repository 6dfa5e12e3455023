/* Whatever can be refused is refused before the work, and no output gets its name until all are whole. */
#include "job.h"

#include <fovea/extension.h>

static fv_status discard(void *user, const fv_region *box, void *dense) {
    (void)user, (void)box, (void)dense;
    return FV_OK;
}

static fv_status take_box(void *user, const fv_region *box, void *dense) {
    job_output *output = user;
    const fv_region place = box_moved(*box, &output->offset);
    return output->scores.output ? labeller_write(&output->scores, &place, dense)
                                 : writer_write(&output->file, &place, dense);
}

fv_status fv_job_bind(fv_job *job, fv_plan *plan) {
    FV_REQUIRE(!job->plan || job->plan == plan, "the job is bound to another plan");
    job->plan = plan;
    for (const job_input *input = job->inputs; input < job->inputs + job->input_count; input++)
        FV_TRY(fv_plan_bind_input(plan, input->port, &input->data));
    return FV_OK;
}

/* The input that outputs take after: the largest, and of equals the first, of those whose axes have meanings if any do.
 */
static job_input *find_origin(const fv_job *job) {
    job_input *best = NULL;
    for (job_input *input = job->inputs; input < job->inputs + job->input_count; input++) {
        const reader *file = &input->file;
        if (file->source && (!best || file->is_named > best->file.is_named ||
                             (file->is_named == best->file.is_named &&
                              fv_shape_count(&file->shape) > fv_shape_count(&best->file.shape))))
            best = input;
    }
    return best;
}

static fv_status fit_output(const fv_job *job, job_output *output, const fv_array *result) {
    job_input *origin = find_origin(job);
    writer *file = &output->file;
    writer_free(file);
    *file = (writer){job->settings, output->format, output->path,   &output->options, origin ? &origin->file : NULL,
                     result->dtype, result->shape,  output->classes};
    output_geometry geometry = {fv_plan_options(job->plan)->window.rank ? NULL : fv_plan_graph(job->plan),
                                origin ? origin->port : NULL,
                                output->port,
                                job->layout,
                                job->has_region ? &job->region : NULL,
                                job->has_region ? &job->whole : &result->shape,
                                NO_AXIS};
    if (job->settings->argmax.is_wanted && !output->classes) {
        FV_REQUIRE(is_convertible(result->dtype), "--argmax needs numbers, and '%s' is %s", output->port,
                   fv_dtype_name(result->dtype));
        FV_TRY(find_class_axis(job, &result->shape, &geometry.removed_axis));
        const fv_region scores = fv_region_whole(&result->shape), labels = box_without(&scores, geometry.removed_axis);
        output->scores = (labeller){file, result->dtype, result->shape, geometry.removed_axis};
        file->dtype = FV_I64;
        file->shape = fv_region_shape(&labels);
        file->classes = result->shape.dims[geometry.removed_axis];
    }
    FV_TRY(writer_place(file, &geometry, job->channels_last));
    return io_about(output->path, writer_describe(file));
}

/* Whether it comes from one sweep along the file's first axis, as far as the plan's report can tell. */
static bool comes_in_order(const fv_job *job, const job_output *output) {
    const fv_report report = *fv_plan_report(job->plan);
    const fv_stage_info *stage = fv_plan_stage(job->plan, report.stages - 1);
    if (!stage || stage->strips != 1 || stage->axis < 0 || report.windows || job->output_count != 1) return false;
    const writer *file = &output->file;
    const int64_t swept = stage->axis;
    return fv_shape_equal(&stage->shape, &file->shape) && file->file_axes[swept] != NO_AXIS &&
           fv_shape_product(&file->description.shape, 0, file->file_axes[swept]) == 1 && !fv_plan_member(job->plan, 0);
}

/* Whether chunks are coded on another thread, while the plan runs. */
static bool overlaps(const fv_job *job) {
    return fv_plan_report(job->plan)->tiles > 1 && fv_plan_options(job->plan)->threads != 1;
}

static fv_status create_output(const fv_job *job, job_output *output, const fv_array *result, bool is_trial) {
    output->options.notice = is_trial ? NULL : job->file_options.notice;
    FV_TRY(fit_output(job, output, result));
    run_identity identity;
    bool can_resume =
        !is_trial && output->format->flags & FV_FORMAT_RESUMES && job->output_count == 1 && !output->is_late;
    if (can_resume) FV_TRY(identify_run(job, &identity, &can_resume));
    const bool is_tiled = fv_plan_report(job->plan)->tiles > 1;
    const sink_start start = {can_resume ? &identity : NULL, job->settings->restart, is_trial,
                              overlaps(job) ? job->plan : NULL};
    FV_TRY(sink_create(output->path, &output->file.description, &output->options, start, &output->file.sink));
    const bool may_spill = is_tiled && io_spill_folder(&output->options) && !comes_in_order(job, output);
    output->disk_bytes = may_spill ? sink_disk_bytes(output->file.sink) : 0;
    return FV_OK;
}

/* A window's output has a size that only the plan knows. */
static fv_status select_region(fv_job *job) {
    fv_array result = {0};
    if (fv_plan_options(job->plan)->window.rank) {
        FV_TRY(fv_plan_prepare(job->plan));
        FV_TRY(fv_plan_output(job->plan, job->outputs->port, &result));
    }
    job->whole = result.shape;
    return fv_plan_select(job->plan, job->outputs->port, &job->region);
}

static fv_status set_up(fv_job *job, fv_plan *plan, bool is_trial) {
    FV_REQUIRE(!job->has_run, "the job has run already");
    FV_TRY(fv_job_bind(job, plan));
    for (const job_output *output = job->outputs; output < job->outputs + job->output_count; output++)
        FV_TRY(fv_plan_bind_output(plan, output->port, NULL));
    if (job->output_count) FV_TRY(fv_plan_select(plan, NULL, NULL));
    if (job->has_region) FV_TRY(select_region(job));
    FV_TRY(fv_plan_prepare(plan));
    for (job_output *output = job->outputs; output < job->outputs + job->output_count; output++) {
        fv_array result;
        /* Strings may point into an input's file until the plan has made them its own. */
        output->is_late =
            fv_plan_output(plan, output->port, &result) != FV_OK || FV_TYPE(result.dtype) & FV_INDIRECT_TYPES;
        if (output->is_late) continue;
        if (output->path) FV_TRY(create_output(job, output, &result, is_trial));
        if (is_trial)
            writer_free(&output->file);
        else
            FV_TRY(fv_plan_bind_output(plan, output->port,
                                       FV_DATA(.stream = output->path ? take_box : discard, .user = output)));
    }
    return FV_OK;
}

fv_status fv_job_prepare(fv_job *job, fv_plan *plan) { return set_up(job, plan, true); }

uint64_t fv_job_disk_bytes(const fv_job *job) {
    uint64_t bytes = job->plan ? fv_plan_report(job->plan)->disk_bytes : 0;
    for (const job_input *input = job->inputs; input < job->inputs + job->input_count; input++)
        if (input->file.source) bytes += source_disk_bytes(input->file.source);
    for (const job_output *output = job->outputs; output < job->outputs + job->output_count; output++)
        bytes += output->disk_bytes;
    return bytes;
}

/* ---- Resuming ---- */

/* The box of the plan's output that makes a box of the file, with all its channels. */
static fv_region box_behind(const job_output *output, const fv_region *gap) {
    const writer *file = &output->file;
    fv_region box = fv_region_whole(output->scores.output ? &output->scores.shape : &file->shape);
    for (int axis = 0; axis < file->shape.rank; axis++)
        if (axis != file->channel_axis && file->file_axes[axis] != NO_AXIS)
            box.spans[axis + (output->scores.output && axis >= output->scores.axis)] =
                gap->spans[file->file_axes[axis]];
    return box;
}

static fv_status fill_gaps(fv_job *job, job_output *output) {
    for (fv_region gap; sink_next_gap(output->file.sink, &gap);) {
        output->offset = box_behind(output, &gap);
        const fv_region wanted = box_moved(output->offset, &job->region);
        const int64_t passed = output->file.sink->levels->boxes.passed;
        FV_TRY(fv_plan_select(job->plan, output->port, &wanted));
        FV_TRY(fv_plan_run(job->plan));
        FV_REQUIRE(output->file.sink->levels->boxes.passed > passed,
                   "%s cannot resume with these options: give --restart", output->path);
    }
    return FV_OK;
}

/* ---- Running ---- */

/* For an output that the plan holds, since only the run could tell its shape. */
static fv_status write_late_output(const fv_job *job, job_output *output) {
    fv_array result;
    FV_TRY(fv_plan_output(job->plan, output->port, &result));
    FV_TRY(create_output(job, output, &result, false));
    const fv_region whole = fv_region_whole(&result.shape);
    return take_box(output, &whole, result.data);
}

static fv_status run(fv_job *job) {
    const fv_sink *first = job->output_count ? job->outputs->file.sink : NULL;
    const bool resumes = first && first->is_done;
    for (job_input *input = job->inputs; input < job->inputs + job->input_count; input++)
        if (input->file.source && overlaps(job) && !job->has_region && !resumes)
            FV_TRY(ahead_start(input->file.source, job->plan));
    FV_TRY(resumes ? fill_gaps(job, job->outputs) : fv_plan_run(job->plan));
    for (job_input *input = job->inputs; input < job->inputs + job->input_count && !job->has_region; input++)
        if (input->file.source) FV_TRY(source_drain(input->file.source));
    for (job_output *output = job->outputs; output < job->outputs + job->output_count; output++) {
        if (output->path && output->is_late) FV_TRY(write_late_output(job, output));
        if (output->path) FV_TRY(fv_sink_finish(output->file.sink));
    }
    return FV_OK;
}

fv_status fv_job_run(fv_job *job, fv_plan *plan) {
    FV_TRY(set_up(job, plan, false));
    job->has_run = true;
    const fv_status status = run(job);
    fv_sink *first = job->output_count ? job->outputs->file.sink : NULL;
    if (first && status != FV_OK)
        first->folder.is_kept = first->folder.resumes || (status == FV_ERROR_CANCELLED && first->folder.has_identity);
    return status;
}

/* Some systems cannot replace a file that is open, and an output may replace an input. */
fv_status fv_job_commit(fv_job *job) {
    for (const job_output *output = job->outputs; output < job->outputs + job->output_count; output++)
        FV_REQUIRE(!output->path || (output->file.sink && output->file.sink->is_finished),
                   "the job has not run to its end");
    for (job_input *input = job->inputs; input < job->inputs + job->input_count; input++)
        if (input->file.source) source_release(input->file.source);
    for (const job_output *output = job->outputs; output < job->outputs + job->output_count; output++)
        if (output->path) FV_TRY(fv_sink_commit(output->file.sink));
    return FV_OK;
}

fv_status fv_job_open_for(const fv_plan *plan, const fv_files *files, fv_job **job) {
    return fv_job_open(fv_plan_graph(plan), fv_plan_options(plan), files, job);
}

static fv_status run_one(void *plan, const fv_files *one) {
    fv_job *job = NULL;
    fv_status status = fv_job_open_for(plan, one, &job);
    if (status == FV_OK) status = fv_job_run(job, plan);
    if (status == FV_OK) status = fv_job_commit(job);
    fv_job_close(job);
    return status;
}

fv_status fv_run_files(fv_plan *plan, const fv_files *files) { return fv_each_file(files, run_one, plan); }
