/* Runs a plan: finds or compiles the variant of each segment in turn, and passes data from one to the next. */
#include "runtime/division.h"
#include "runtime/slider.h"

#include <fovea/options.h>

/* A plan keeps the first so many variants in any case. Small ones, as for each length of a sentence, it keeps up to the
 * second, and to so many steps in all. */
enum { USUAL_VARIANTS = 32, MOST_VARIANTS = 256, MOST_KEPT_STEPS = 1 << 14, MOST_SEGMENTS = 4096 };

/* ---- The cache ---- */

/* How a tensor is bound matters to a program if it is on the device, and to a budget if the plan must hold it. */
static uint64_t hash_kind(uint64_t key, const fv_plan *plan, const fv_binding *binding) {
    const int held = binding->data ? 0 : binding->stream || plan->dry ? 1 : 2;
    return fv_hash_word(key, binding->buffer ? 3 : plan->engine.options.memory ? (uint64_t)held : 0);
}

static uint64_t key_of(const fv_plan *plan, const fv_segment *segment) {
    uint64_t key =
        fv_hash_bytes((uint64_t)plan->selected, plan->selection.spans, (size_t)plan->selection.rank * sizeof(fv_span));
    for (size_t i = 0; i < plan->part_count; i++)
        key = fv_hash_bytes(key, plan->parts[i].spans, (size_t)plan->parts[i].rank * sizeof(fv_span));
    if (plan->engine.options.memory) key = fv_hash_word(key, plan->staged);
    for (size_t i = 0; i < segment->graph->inputs.count; i++) {
        const fv_binding *input = &segment->inputs[i];
        key = hash_kind(fv_hash_type(key, input->dtype, &input->shape), plan, input);
        if (input->data && fv_input_is_static(segment->graph->inputs.items[i]))
            key = fv_hash_bytes(key, input->data, fv_binding_bytes(input));
    }
    for (size_t i = 0; i < plan->root.graph->outputs.count; i++) key = hash_kind(key, plan, &plan->outputs[i].bound);
    return key;
}

/* A variant is used whenever one of its rest is, so the deepest of the oldest has none below it. */
static fv_status evict(fv_plan *plan) {
    fv_variant **oldest = plan->variants.items;
    VECTOR_EACH (entry, &plan->variants) {
        const fv_variant *a = *entry, *b = *oldest;
        if (a->last_run < b->last_run || (a->last_run == b->last_run && a->segment->depth > b->segment->depth))
            oldest = entry;
    }
    FV_TRY(fv_engine_wait(&plan->engine));
    fv_variant_destroy(*oldest);
    *oldest = plan->variants.items[--plan->variants.count];
    return FV_OK;
}

static fv_status explain_shapes(const fv_plan *plan, fv_status status) {
    for (size_t i = 0; status == FV_ERROR_INVALID && i < plan->root.graph->inputs.count; i++) {
        const fv_tensor *input = plan->root.graph->inputs.items[i];
        const fv_shape *given = &plan->root.inputs[i].shape, *declared = input->declared_shape;
        if (!declared || fv_shape_equal(given, declared)) continue;
        fv_set_error("%s (input '%s' has shape %s, and the model declares %s)", fv_last_error(), fv_tensor_name(input),
                     fv_shape_text(given).text, fv_shape_text(declared).text);
        const fv_shape window = fv_window_for(declared, given, plan->engine.options.layout);
        if (window.rank && !plan->slider)
            fv_set_error("%s; a sliding window of %s would run it on patches", fv_last_error(),
                         fv_shape_text(&window).text);
    }
    return status;
}

static fv_status find_variant(fv_plan *plan, const fv_segment *segment, fv_variant **variant) {
    const uint64_t key = key_of(plan, segment);
    VECTOR_EACH (entry, &plan->variants) {
        *variant = *entry;
        if ((*entry)->segment == segment && (*entry)->key == key) return FV_OK;
    }
    FV_TRY(vector_reserve(&plan->variants, plan->variants.count + 1));
    FV_TRY(fv_engine_wait(&plan->engine));
    FV_TRY(explain_shapes(plan, fv_variant_create(plan, segment, variant)));
    (*variant)->key = key;
    return vector_push(&plan->variants, *variant);
}

static bool keeps_too_much(const fv_plan *plan) {
    size_t steps = 0;
    if (plan->variants.count <= USUAL_VARIANTS + plan->trail.count) return false;
    VECTOR_EACH (variant, &plan->variants)
        steps += (*variant)->program ? (*variant)->program->steps.count : MOST_KEPT_STEPS / USUAL_VARIANTS;
    return plan->variants.count > MOST_VARIANTS + plan->trail.count || steps > MOST_KEPT_STEPS;
}

static fv_status trim_cache(fv_plan *plan) {
    if (!keeps_too_much(plan)) return FV_OK;
    while (keeps_too_much(plan)) FV_TRY(evict(plan));
    fv_engine_collect(&plan->engine, true);
    return FV_OK;
}

/* ---- One variant ---- */

static fv_status bind_results(fv_plan *plan, const fv_variant *variant) {
    for (size_t i = 0; i < variant->result_count; i++)
        if (!variant->program || !variant->program->late[i])
            FV_TRY(fv_bind_result(plan, variant->destinations[i], &variant->results[i]));
    return FV_OK;
}

static fv_status run_whole(fv_plan *plan, const fv_variant *variant) {
    fv_program *program = variant->program;
    const size_t inputs = variant->segment->graph->inputs.count;
    for (size_t i = 0; i < inputs + variant->result_count; i++) {
        fv_binding *binding = i < inputs ? &variant->segment->inputs[i] : &variant->results[i - inputs];
        if (i < inputs && !binding->data && !binding->buffer) FV_TRY(fv_read_whole(plan, binding));
        program->endpoints[i].buffer = binding->buffer ? binding->buffer->handle : binding->data;
        if (binding->stream) FV_TRY(fv_hold(plan, binding, &program->endpoints[i].buffer));
    }
    FV_TRY(fv_program_reserve(program));
    plan->engine.weights.phase = program;
    FV_TRY(fv_program_run(program, NULL));
    VECTOR_EACH (device, &plan->engine.devices) FV_TRY(fv_device_flush(*device));
    for (size_t i = 0; i < variant->result_count; i++) {
        fv_binding *result = &variant->results[i];
        const fv_late_output *late = program->late[i];
        if (late) *result = (fv_binding){.dtype = late->dtype, .shape = late->shape, .data = late->block.data};
        if (late) plan->staged += fv_binding_bytes(result);
        if (!result->stream) continue;
        const fv_region whole = fv_region_whole(&result->shape);
        FV_TRY(fv_engine_wait(&plan->engine));
        FV_TRY(fv_binding_write(result, &whole, program->endpoints[inputs + i].buffer));
    }
    return FV_OK;
}

static fv_status feed_rest(fv_plan *plan, const fv_variant *variant) {
    const size_t inputs = variant->segment->graph->inputs.count;
    if (variant->rest.depth > MOST_SEGMENTS)
        return fv_fail(FV_ERROR_UNSUPPORTED, "more than %d shapes depend on one another's values", MOST_SEGMENTS);
    for (size_t i = 0; i < variant->rest.graph->inputs.count; i++) {
        const size_t feed = variant->feeds[i];
        variant->rest.inputs[i] = feed < inputs ? variant->segment->inputs[feed] : variant->results[feed - inputs];
    }
    return fv_engine_wait(&plan->engine);
}

static fv_status read_static_inputs(fv_plan *plan, const fv_segment *segment) {
    for (size_t i = 0; i < segment->graph->inputs.count; i++) {
        fv_binding *input = &segment->inputs[i];
        if ((input->stream || input->buffer) && fv_input_is_static(segment->graph->inputs.items[i]))
            FV_TRY(fv_read_whole(plan, input));
    }
    return FV_OK;
}

/* Gives the segment that follows, or NULL. */
static fv_status run_segment(fv_plan *plan, const fv_segment **next) {
    const fv_segment *segment = *next;
    fv_variant *variant = NULL;
    FV_TRY(read_static_inputs(plan, segment));
    FV_TRY(find_variant(plan, segment, &variant));
    variant->last_run = plan->runs;
    FV_TRY(vector_push(&plan->trail, variant));
    FV_TRY(bind_results(plan, variant));
    *next = variant->rest.graph && !plan->dry ? &variant->rest : NULL;
    if (plan->dry) return FV_OK;
    FV_TRY(fv_shelter_overlapped(plan, variant));
    FV_TRY(variant->program ? run_whole(plan, variant)
                            : fv_runner_run(variant->runner, segment->inputs, variant->results));
    return *next ? feed_rest(plan, variant) : FV_OK;
}

/* ---- The whole plan ---- */

static fv_status take_inputs(fv_plan *plan) {
    static _Alignas(FV_ALIGNMENT) char nothing[1];
    static const fv_arrays none;
    for (size_t i = 0; i < plan->root.graph->inputs.count; i++) {
        const fv_tensor *tensor = plan->root.graph->inputs.items[i];
        fv_binding *input = &plan->root.inputs[i];
        *input = plan->inputs[i];
        if (!input->dtype && tensor->declared_dtype == FV_OPTIONAL)
            *input = (fv_binding){.dtype = FV_OPTIONAL, .data = (void *)&none};
        FV_REQUIRE(input->dtype || plan->dry, "input '%s' is not given", fv_tensor_name(tensor));
        FV_REQUIRE(input->dtype || fv_tensor_shape(tensor),
                   "input '%s' is not given, and its declared shape %s is not fixed", fv_tensor_name(tensor),
                   fv_shape_text(tensor->declared_shape).text);
        if (!input->dtype) *input = (fv_binding){.dtype = tensor->dtype, .shape = tensor->shape};
        if (!fv_binding_bytes(input))
            *input = (fv_binding){.dtype = input->dtype, .shape = input->shape, .data = nothing};
        FV_REQUIRE(plan->dry || fv_binding_is_set(input), "input '%s' has no data", fv_tensor_name(tensor));
    }
    FV_TRY(fv_shelter_fed_back(plan));
    return plan->dry ? FV_OK : fv_take_indirect_inputs(plan);
}

static fv_status run_segments(fv_plan *plan) {
    for (const fv_segment *segment = &plan->root; segment;) FV_TRY(run_segment(plan, &segment));
    return FV_OK;
}

static fv_status run_member(fv_plan *member, bool dry) { return dry ? fv_plan_prepare(member) : fv_plan_run(member); }

static fv_status run_in_team(fv_plan *plan, fv_team *team) {
    team->run = run_member;
    if (!plan->engine.options.window.rank) FV_TRY(read_static_inputs(plan, &plan->root));
    const uint64_t key = key_of(plan, &plan->root);
    const bool fresh = fv_team_begin(team, key);
    if (plan->engine.options.window.rank) return fv_slider_run(plan, key, run_segments);
    if (fresh || !team->division) {
        fv_division_destroy(team->division);
        FV_TRY(explain_shapes(plan, fv_division_create(team, &team->division)));
    }
    if (team->division->count > 1 && plan->use == FV_TO_RUN) return fv_division_run(team, team->division);
    FV_TRY(fv_team_stand_down(team));
    return run_segments(plan);
}

static fv_status run(fv_plan *plan, bool dry) {
    plan->dry = dry;
    plan->runs++;
    plan->trail.count = plan->results.used = plan->shelters.used = 0;
    plan->staged = plan->reserved;
    plan->results.bytes = 0;
    plan->engine.done = 0;
    if (plan->engine.options.progress) plan->engine.told_at = fv_now_ms();
    for (size_t i = 0; i < plan->root.graph->outputs.count; i++) plan->outputs[i].result.dtype = FV_NO_DTYPE;
    fv_status status = take_inputs(plan);
    if (!status && plan->team)
        status = run_in_team(plan, plan->team);
    else if (!status)
        status = plan->engine.options.window.rank ? fv_slider_run(plan, key_of(plan, &plan->root), run_segments)
                                                  : run_segments(plan);
    if (!status && !dry) status = fv_keep_indirect_outputs(plan);
    if (!status && !dry) status = fv_engine_progress(&plan->engine, 1);
    if (status) fv_engine_wait(&plan->engine); /* so that the caller's memory is free again */
    plan->engine.pool.limit = 0;
    const fv_status trimmed = trim_cache(plan);
    return status ? status : trimmed;
}

fv_status fv_plan_prepare(fv_plan *plan) {
    FV_TRY(fv_plan_enter(plan));
    return fv_plan_leave(plan, run(plan, true));
}

fv_status fv_plan_enqueue(fv_plan *plan) {
    FV_TRY(fv_plan_enter(plan));
    return fv_plan_leave(plan, run(plan, false));
}

fv_status fv_plan_wait(fv_plan *plan) {
    FV_TRY(fv_plan_enter(plan));
    return fv_plan_leave(plan, fv_engine_wait(&plan->engine));
}

fv_status fv_plan_run(fv_plan *plan) {
    FV_TRY(fv_plan_enter(plan));
    const fv_status status = run(plan, false);
    return fv_plan_leave(plan, status ? status : fv_engine_wait(&plan->engine));
}
