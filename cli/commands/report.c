#include "report.h"

enum { NOTABLE_BYTES = 1 << 20 };

static json_t *count_steps(fv_plan *plan) {
    json_t *placement = json_object();
    const fv_step_info *step;
    for (int64_t i = 0; (step = fv_plan_step(plan, i)); i++)
        put(placement, step->backend, json_integer(json_integer_value(json_object_get(placement, step->backend)) + 1));
    return placement;
}

void put_plan(json_t *result, const job *work) {
    const fv_report report = *fv_plan_report(work->plan);
    put(result, "tiles", json_integer(report.tiles));
    put(result, "stages", json_integer(report.stages));
    put(result, "peak_bytes", json_integer((json_int_t)report.peak_bytes));
    put(result, "disk_bytes", json_integer((json_int_t)work->disk_bytes));
    put(result, "recompute", json_of_real(report.recompute));
    put(result, "windows", json_integer(report.windows));
    put(result, "placement", count_steps(work->plan));
    put(result, "weight_bytes", json_integer((json_int_t)report.resident_weight_bytes));
    put(result, "expanded_weight_bytes", json_integer((json_int_t)report.expanded_weight_bytes));
    put(result, "streamed_weight_bytes", json_integer((json_int_t)report.streamed_weight_bytes));
    json_t *team = put_array(result, "team");
    const fv_member_info *member;
    for (int64_t i = 0; (member = fv_plan_member(work->plan, i)); i++)
        append(team,
               json_pack("{so,sI,so,so}", "backend", json_of_text(member->backend), "parts", (json_int_t)member->parts,
                         "share", json_of_real(member->share), "busy_ms", json_of_real(member->milliseconds)));
}

static void describe_weights(fv_text *phrase, const fv_report *report) {
    if (report->resident_weight_bytes < NOTABLE_BYTES) return;
    extend(phrase, ", %s of weights", bytes_text(report->resident_weight_bytes).text);
    if (report->streamed_weight_bytes)
        extend(phrase, " and %s streamed", bytes_text(report->streamed_weight_bytes).text);
    if (report->expanded_weight_bytes >= NOTABLE_BYTES)
        extend(phrase, " (expansion adds %s)", bytes_text(report->expanded_weight_bytes).text);
}

static void describe_team(fv_text *phrase, const job *work) {
    const char *backends = work->args->options.backend;
    const fv_member_info *member;
    if (backends && strchr(backends, '+') && !fv_plan_member(work->plan, 0))
        extend(phrase, "; the team cannot share this run");
    for (int64_t i = 0; (member = fv_plan_member(work->plan, i)); i++)
        if (member->milliseconds > 0)
            extend(phrase, "%s %s did %.0f%%", i ? "," : ";", name_text(member->backend).text, 100 * member->share);
}

fv_text plan_text(const job *work) {
    const fv_report report = *fv_plan_report(work->plan);
    fv_text phrase = {""};
    if (report.windows) extend(&phrase, "%" PRId64 " window%s in ", report.windows, report.windows == 1 ? "" : "s");
    extend(&phrase, "%" PRId64 " tile%s", report.tiles, report.tiles == 1 ? "" : "s");
    if (report.stages > 1) extend(&phrase, " in %" PRId64 " stages", report.stages);
    extend(&phrase, ", %s of working memory", bytes_text(report.peak_bytes).text);
    describe_weights(&phrase, &report);
    if (work->disk_bytes) extend(&phrase, ", %s of temporary files", bytes_text(work->disk_bytes).text);
    if (report.tiles > 1) extend(&phrase, ", %.2fx the untiled arithmetic", report.recompute);

    json_t *placement = count_steps(work->plan), *steps;
    const char *backend;
    json_object_foreach(placement, backend, steps) {
        const int64_t count = json_integer_value(steps);
        extend(&phrase, ", %" PRId64 " step%s on %s", count, count == 1 ? "" : "s", backend);
    }
    json_decref(placement);
    describe_team(&phrase, work);
    return phrase;
}

fv_status spatial_fields_create(const job *work, spatial_fields *fields) {
    *fields = (spatial_fields){0};
    for (int i = 0; i < work->input_count; i++) {
        const fv_shape *shape = fv_tensor_shape(work->inputs[i].tensor);
        if (!shape || shape->rank < 3) continue;
        fields->input = i;
        fields->first_axis = has_channels_last(shape, work->args) ? 1 : 2;
        fields->axis_count = (int)shape->rank - 2;
        const fv_status status = fv_field_summary_create(work->inputs[i].tensor, &fields->summary);
        if (status != FV_ERROR_UNSUPPORTED) return status;
        notice("receptive fields are not shown: %s", fv_last_error());
        *fields = (spatial_fields){0};
        break;
    }
    return FV_OK;
}

fv_text field_text(const spatial_fields *fields, const fv_tensor *tensor) {
    fv_text phrase = {""};
    int global_axes = 0;
    for (int i = 0; i < fields->axis_count; i++) {
        const fv_axis_field *field = fv_field_summary_get(fields->summary, tensor, fields->first_axis + i);
        if (!field) return (fv_text){""};
        global_axes += field->global != NULL;
        if (field->global)
            extend(&phrase, "%sall", i ? "x" : "");
        else
            extend(&phrase, "%s%" PRId64, i ? "x" : "", field->size);
    }
    return global_axes && global_axes == fields->axis_count ? (fv_text){"global"} : phrase;
}

json_t *json_of_field(const spatial_fields *fields, const fv_tensor *tensor) {
    if (!*field_text(fields, tensor).text) return json_null();
    json_t *sizes = json_array();
    for (int i = 0; i < fields->axis_count; i++) {
        const fv_axis_field *field = fv_field_summary_get(fields->summary, tensor, fields->first_axis + i);
        append(sizes, field->global ? json_string("global") : json_integer(field->size));
    }
    return sizes;
}

const fv_shape *known_shape(const fv_tensor *tensor) {
    if (!tensor) return NULL;
    return fv_tensor_shape(tensor) ? fv_tensor_shape(tensor) : fv_tensor_declared_shape(tensor);
}
