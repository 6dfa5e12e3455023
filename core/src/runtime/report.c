/* What a plan's last run did. */
#include "runtime/division.h"
#include "runtime/slider.h"

#include <fovea/extension.h>

const fv_graph *fv_plan_graph(const fv_plan *plan) { return plan->root.graph; }
const fv_options *fv_plan_options(const fv_plan *plan) { return &plan->engine.options; }

bool fv_plan_delegate(fv_plan *plan, void (*errand)(void *user), void *user) {
    const fv_device *device = fv_engine_first(&plan->engine);
    return device->backend->delegate && device->backend->delegate(device->context, errand, user);
}

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

static size_t member_count(const fv_plan *plan) { return plan->team && plan->team->shared ? plan->team->count : 0; }

static double parts_done(const fv_team *team) {
    int64_t parts = 0;
    for (size_t i = 0; i < team->count; i++) parts += team->mates[i].info.parts;
    return (double)fv_max(parts, 1);
}

/* Preparing has seen one part for each member, which stands for the others. */
static void report_team(const fv_plan *plan, fv_report *report) {
    const fv_team *team = plan->team;
    const fv_grid *grid = plan->slider ? &plan->slider->windows.grid : NULL;
    const double scale = (double)(grid ? fv_grid_runs(grid) : team->division->count) / parts_done(team);
    double done = 0, whole = 0, tiles = 0;
    uint64_t host = plan->staged;
    for (const fv_teammate *mate = team->mates; mate < team->mates + team->count; mate++) {
        report->stages = fv_max(report->stages, mate->tally.stages);
        report->transfers = fv_max(report->transfers, mate->tally.transfers);
        report->disk_bytes += mate->tally.disk_bytes;
        host += mate->tally.host_bytes;
        report->peak_bytes = larger(larger(report->peak_bytes, host), mate->tally.device_bytes);
        tiles += (double)mate->tally.tiles;
        done += mate->tally.arithmetic;
        whole += mate->tally.whole_arithmetic;
    }
    report->tiles = (int64_t)(tiles * scale);
    report->windows = grid ? fv_grid_windows(grid) : 0;
    report->fitted = grid ? plan->slider->windows.one : team->division->outline->fitted;
    whole = grid ? whole / parts_done(team) * (double)report->windows : team->division->outline->arithmetic;
    report->recompute = whole > 0 ? done * scale / whole : 1;
}

const fv_member_info *fv_plan_member(fv_plan *plan, int64_t index) {
    if ((size_t)index >= member_count(plan)) return NULL;
    fv_member_info *info = &plan->team->mates[index].info;
    info->share = (double)info->parts / parts_done(plan->team);
    return info;
}

const fv_report *fv_plan_report(fv_plan *plan) {
    fv_report *report = &plan->report;
    double done = 0, untiled = 0;
    *report = (fv_report){0};
    report->resident_weight_bytes = plan->engine.weights.given + fv_folded_bytes(&plan->engine.folding);
    fv_report_weights(&plan->engine, report);
    for (size_t i = 0; plan->team && i < plan->team->count; i++)
        fv_report_weights(&plan->team->mates[i].plan->engine, report);
    if (member_count(plan)) {
        report_team(plan, report);
        return report;
    }
    VECTOR_EACH (variant, &plan->trail) {
        const fv_tally tally = fv_variant_tally(*variant);
        const uint64_t staged = plan->staged + fv_host_overhead(&plan->engine) + (plan->dry ? (*variant)->staged : 0);
        report->stages += tally.stages;
        report->tiles += tally.tiles;
        report->transfers += tally.transfers;
        report->peak_bytes = larger(report->peak_bytes, larger(tally.host_bytes + staged, tally.device_bytes));
        report->disk_bytes = larger(report->disk_bytes, tally.disk_bytes);
        if ((*variant)->fitted.rank) report->fitted = (*variant)->fitted;
        done += tally.arithmetic;
        untiled += tally.whole_arithmetic;
    }
    report->recompute = untiled > 0 ? done / untiled : 1;
    if (plan->slider) fv_slider_report(plan->slider, report);
    return report;
}

static fv_stage_info whole_stage(const fv_variant *variant) {
    const fv_graph *graph = variant->program->graphs.items[0];
    const fv_tensor *output = fv_graph_output(graph, 0);
    const fv_tally tally = fv_variant_tally(variant);
    fv_stage_info stage = {.name = output ? fv_node_name(output->node) : "",
                           .tiles = 1,
                           .strips = 1,
                           .axis = FV_NO_AXIS,
                           .bytes = larger(tally.host_bytes + variant->staged, tally.device_bytes),
                           .arithmetic = tally.arithmetic,
                           .storage = variant->rest.graph ? FV_STORED_IN_MEMORY : FV_STORED_IN_OUTPUT};
    if (output) stage.shape = stage.tile = output->shape;
    FV_EACH_NODE (node, graph) stage.nodes += !fv_node_has(node, FV_OP_SOURCE);
    return stage;
}

const fv_stage_info *fv_plan_stage(fv_plan *plan, int64_t index) {
    if (member_count(plan)) plan = plan->team->mates->plan;
    if (plan->slider && plan->cell.rank) {
        plan->stage = fv_slider_stage(plan->slider);
        return index ? NULL : &plan->stage;
    }
    VECTOR_EACH (variant, &plan->trail) {
        const int64_t stages = fv_variant_tally(*variant).stages;
        if (index >= 0 && index < stages) {
            plan->stage =
                (*variant)->runner ? fv_schedule_stage((*variant)->runner->schedule, index) : whole_stage(*variant);
            return &plan->stage;
        }
        index -= stages;
    }
    return NULL;
}

static fv_step_info describe(const fv_step *step) {
    const fv_call *call = &step->call;
    return (fv_step_info){.name = fv_node_name(call->node),
                          .op = fv_node_type(call->node)->name,
                          .backend = step->device->backend->name,
                          .kernel = call->label ? call->label : call->kernel->name,
                          .shape = fv_node_output(call->node, 0)->shape,
                          .arithmetic = step->arithmetic,
                          .milliseconds = step->timed ? step->milliseconds / (double)step->timed : 0};
}

/* Counts `index` down past the program's calls, unless it is one of them. */
static const fv_step *step_in(const fv_program *program, int64_t *index) {
    if ((size_t)*index < program->calls.count) return program->calls.items[*index];
    *index -= (int64_t)program->calls.count;
    return NULL;
}

static const fv_step *step_of(const fv_variant *variant, int64_t *index) {
    if (variant->program) return step_in(variant->program, index);
    VECTOR_EACH (realized, &variant->runner->schedule->realizations) {
        VECTOR_EACH (task, &realized->sweep.tasks) {
            const fv_piece *piece = fv_usual_piece(task);
            const fv_step *step = piece ? step_in(piece->program, index) : NULL;
            if (step) return step;
        }
    }
    return NULL;
}

static const fv_step *step_on_trail(const fv_plan *plan, int64_t *index) {
    VECTOR_EACH (variant, &plan->trail) {
        const fv_step *step = step_of(*variant, index);
        if (step) return step;
    }
    return NULL;
}

const fv_step_info *fv_plan_step(fv_plan *plan, int64_t index) {
    if (index < 0) return NULL;
    const fv_step *step = step_on_trail(plan, &index);
    for (size_t i = 0; !step && i < member_count(plan); i++)
        if (plan->team->mates[i].info.parts) step = step_on_trail(plan->team->mates[i].plan, &index);
    if (step) plan->step = describe(step);
    return step ? &plan->step : NULL;
}

/* Alone in a graph, with inputs that stand for its own. */
static fv_status isolate(const fv_node *node, fv_graph *graph) {
    fv_node *copy = NULL;
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_node_copy_into(graph, node, FV_SHARE_WEIGHTS, &copy));
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i)) FV_TRY(fv_node_link(copy, i, fv_stand_in(graph, fv_node_input(node, i))));
    for (int i = 0; i < fv_node_output_count(node); i++)
        if (fv_output_used(node, i)) FV_TRY(fv_graph_add_output(graph, "", fv_node_output(copy, i)));
    return fv_graph_status(graph);
}

/* Without shapes, only an operator that nothing could run is refused. */
static fv_status check_operator(const fv_engine *engine, const fv_node *node) {
    const bool may_lower = fv_node_has(node, FV_OP_WINDOW | FV_OP_PRODUCT | FV_OP_ACTIVATION);
    if (node->type->expand || node->op->body || node->op->backend) return FV_OK;
    VECTOR_EACH (device, &engine->listed) {
        const fv_backend *backend = (*device)->backend;
        if (fv_kernel_at(backend->name, node->type->name, 0) || (may_lower && backend->lowering)) return FV_OK;
    }
    return fv_node_blame(node,
                         fv_fail(FV_ERROR_UNSUPPORTED, "backend '%s' has no kernel for it", engine->options.backend));
}

fv_status fv_plan_place(fv_plan *plan, const fv_node *node, const char **backend) {
    *backend = NULL;
    if (fv_node_has(node, FV_OP_SOURCE | FV_OP_VIEW) || fv_node_output(node, 0)->constant) return FV_OK;
    if (!node->inferred) return check_operator(&plan->engine, node);
    fv_graph *graph = fv_graph_create();
    fv_status status = isolate(node, graph);
    if (!status) status = fv_place(&plan->engine, graph, NULL);
    FV_EACH_NODE (placed, graph)
        if (!status && !fv_node_has(placed, FV_OP_SOURCE | FV_OP_VIEW)) *backend = placed->device->backend->name;
    fv_graph_destroy(graph);
    return status;
}
