/* Turns a lowered graph into steps: lets each backend rewrite its parts, and adds the transfers between them. */
#include "program/program.h"

#include "base/error.h"
#include "graph/effort.h"
#include "tensor/region.h"

#include <fovea/field.h>

/* The slot of each tensor of one graph, by id. */
typedef struct scope {
    fv_program *program;
    int *slots;
    uint64_t scratch_limit;
} scope;

static fv_slot *slot_at(const fv_program *program, int slot) { return &program->slots.items[slot]; }

static fv_status add_slot(fv_program *program, fv_device *home, uint64_t bytes, int *slot) {
    *slot = (int)program->slots.count;
    return vector_push(&program->slots, (fv_slot){.home = home, .lifetime.bytes = bytes});
}

static fv_status add_step(fv_program *program, fv_step **step) {
    FV_TRY(vector_reserve(&program->steps, program->steps.count + 1));
    FV_TRY(fv_new(*step, 1));
    program->steps.items[program->steps.count++] = *step;
    return FV_OK;
}

/* ---- Copies ---- */

static fv_status add_box_copy(fv_program *program, int source, const fv_shape *shape, const fv_region *box,
                              fv_device *home, int *target) {
    fv_step *step = NULL;
    FV_TRY(add_slot(program, home, (uint64_t)fv_region_count(box), target));
    FV_TRY(add_step(program, &step));
    *step = (fv_step){.source = source, .target = *target, .shape = *shape, .box = *box};
    return FV_OK;
}

/* A new slot in `home` with the bytes of `source`, by way of the host where there is no direct one. */
static fv_status add_copy(fv_program *program, int source, fv_device *home, int *target) {
    const fv_device *from = slot_at(program, source)->home;
    const fv_shape shape = {1, {(int64_t)slot_at(program, source)->lifetime.bytes}};
    const fv_region whole = fv_region_whole(&shape);
    if (!fv_is_host(from) && !fv_is_host(home) && (from != home || !home->backend->copy))
        FV_TRY(add_box_copy(program, source, &shape, &whole, &program->engine->host, &source));
    return add_box_copy(program, source, &shape, &whole, home, target);
}

static int copy_in(const fv_program *program, int slot, const fv_device *home) {
    while (slot && slot_at(program, slot)->home != home) slot = slot_at(program, slot)->next_copy;
    return slot;
}

static fv_status slot_of(const scope *in, const fv_tensor *tensor, int *slot) {
    fv_program *program = in->program;
    if (!in->slots[tensor->id]) {
        FV_REQUIRE(tensor->value, "'%s' has no value", fv_tensor_name(tensor));
        FV_TRY(add_slot(program, &program->engine->host, tensor->value->bytes, &in->slots[tensor->id]));
        vector_last(&program->slots)->kind = FV_SLOT_CONSTANT;
        vector_last(&program->slots)->given = true;
        vector_last(&program->slots)->value = tensor->value;
    }
    *slot = in->slots[tensor->id];
    return FV_OK;
}

/* The tensor in `home`, transferred there unless it has been already. */
static fv_status fetch(const scope *in, const fv_tensor *tensor, fv_device *home, int *slot) {
    fv_program *program = in->program;
    int original = 0;
    FV_TRY(slot_of(in, tensor, &original));
    *slot = copy_in(program, original, home);
    if (*slot) return FV_OK;
    const int on_host = copy_in(program, original, &program->engine->host);
    FV_TRY(add_copy(program, on_host ? on_host : original, home, slot));
    slot_at(program, *slot)->next_copy = slot_at(program, original)->next_copy;
    slot_at(program, original)->next_copy = *slot;
    program->transfers += slot_at(program, original)->kind == FV_SLOT_ARENA;
    return FV_OK;
}

static fv_status box_of_cut(const fv_node *node, fv_region *box) {
    const fv_region whole = fv_region_whole(fv_output_shape(node, 0));
    fv_region boxes[4];
    FV_TRY(fv_node_field(node, 0, &whole, FV_COUNT(boxes), boxes));
    *box = *boxes;
    return FV_OK;
}

/* Whole rows of an input need no copy. Leaves the cut without a slot if it is not such. */
static fv_status view_cut(const scope *in, const fv_node *node) {
    const fv_tensor *input = fv_node_input(node, 0), *output = fv_node_output(node, 0);
    const fv_region whole = fv_region_whole(&input->shape);
    fv_slot view = *slot_at(in->program, in->slots[input->id]);
    fv_region box;
    if (view.kind != FV_SLOT_ENDPOINT || view.home != node->device->home) return FV_OK;
    FV_TRY(box_of_cut(node, &box));
    if (fv_region_empty(&box) || !fv_region_is_run(&box, &whole)) return FV_OK;
    view.skipped += (uint64_t)fv_region_offset(&box, &whole) * fv_dtype_size(input->dtype);
    view.lifetime.bytes = fv_tensor_bytes(output);
    view.next_copy = 0;
    if (!fv_is_host(view.home) && view.skipped % view.home->limits.alignment) return FV_OK;
    in->slots[output->id] = (int)in->program->slots.count;
    return vector_push(&in->program->slots, view);
}

/* A Slice of a tile on a backend that has none. */
static fv_status add_cut(const scope *in, const fv_node *node) {
    const fv_tensor *input = fv_node_input(node, 0), *output = fv_node_output(node, 0);
    fv_region box;
    int source = 0;
    FV_TRY(box_of_cut(node, &box));
    FV_TRY(slot_of(in, input, &source));
    fv_device *home = node->device->backend->copy ? node->device->home : slot_at(in->program, source)->home;
    if (!fv_is_host(home) && !home->backend->copy) home = &in->program->engine->host;
    FV_TRY(fetch(in, input, home, &source));
    fv_shape bytes = input->shape;
    const int64_t last = bytes.rank - 1, size = (int64_t)fv_dtype_size(input->dtype);
    bytes.dims[last] *= size;
    box.spans[last] = (fv_span){box.spans[last].begin * size, box.spans[last].end * size};
    return add_box_copy(in->program, source, &bytes, &box, home, &in->slots[output->id]);
}

/* ---- Kernels ---- */

/* A backend's rewrite may make a join that is also a view. Its kernels then write the parts where they lie in it. */
static const fv_tensor *holder_of(const fv_tensor *tensor) {
    VECTOR_EACH (use, &tensor->uses)
        if (fv_node_has(use->node, FV_OP_VIEW) && fv_node_has(use->node, FV_OP_JOIN))
            return holder_of(fv_node_output(use->node, 0));
    return tensor;
}

static fv_status add_outputs(const scope *in, const fv_node *node) {
    VECTOR_EACH (output, &node->outputs) {
        if (!fv_node_writes(node, (*output)->port)) continue;
        const fv_tensor *holder = holder_of(*output);
        int *slot = &in->slots[holder->id];
        if (!*slot) FV_TRY(add_slot(in->program, node->device->home, fv_tensor_bytes(holder), slot));
        in->slots[(*output)->id] = *slot;
    }
    return FV_OK;
}

static fv_status add_call(const scope *in, const fv_node *node, const fv_kernel *kernel) {
    fv_program *program = in->program;
    const size_t inputs = node->inputs.count, ports = inputs + node->outputs.count, position = program->steps.count;
    fv_step *step = NULL;
    FV_TRY(add_step(program, &step));
    *step = (fv_step){.engine = program->engine, .device = node->device};
    step->arithmetic = fv_node_arithmetic(node);
    step->packing = fv_choose_packing(step, node, program->graphs.items[0]->repeats);
    FV_TRY(fv_new(step->slots, ports + 1));
    FV_TRY(fv_node_blame(node, fv_step_prepare(step, node, kernel, in->scratch_limit, true)));
    for (int i = 0; i < (int)inputs; i++)
        if (fv_step_reads(step, i)) FV_TRY(fetch(in, fv_node_input(node, i), node->device->home, &step->slots[i]));
    for (size_t i = position; i + 1 < program->steps.count; i++) program->steps.items[i] = program->steps.items[i + 1];
    *vector_last(&program->steps) = step; /* after the transfers that it needs */
    FV_TRY(vector_push(&program->calls, step));
    FV_TRY(add_outputs(in, node));
    for (size_t i = inputs; i < ports; i++) step->slots[i] = in->slots[node->outputs.items[i - inputs]->id];
    if (!step->call.scratch.size) return FV_OK;
    return add_slot(program, node->device->home, step->call.scratch.size, &step->slots[ports]);
}

/* Such a program does not fit, as its pressure will say, and the kernel is spared the node. */
static bool is_oversize(const fv_node *node) {
    const uint64_t limit = node->device->home->limits.largest_tensor;
    VECTOR_EACH (output, &node->outputs)
        if (limit && fv_node_writes(node, (*output)->port) && fv_tensor_bytes(*output) > limit) return true;
    return false;
}

static fv_status add_node(const scope *in, const fv_node *node) {
    const fv_kernel *kernel = NULL;
    if (fv_node_has(node, FV_OP_SOURCE)) return FV_OK;
    if (fv_node_has(node, FV_OP_VIEW))
        return slot_of(in, fv_node_input(node, 0), &in->slots[fv_node_output(node, 0)->id]);
    if (fv_node_writes_nothing(node)) return add_outputs(in, node);
    const bool may_be_view = node->cut && holder_of(fv_node_output(node, 0)) == fv_node_output(node, 0);
    if (may_be_view) FV_TRY(view_cut(in, node));
    if (may_be_view && in->slots[fv_node_output(node, 0)->id]) return FV_OK;
    const fv_status status = fv_select_kernel(node->device->backend->name, node, &kernel);
    if (status) return node->cut ? add_cut(in, node) : fv_node_blame(node, status);
    return is_oversize(node) ? add_outputs(in, node) : add_call(in, node, kernel);
}

/* ---- Parts ---- */

/* The steps of a graph that is all on one device. */
static fv_status add_rewritten(const scope *in, fv_graph *graph, fv_device *device) {
    /* Uploading inputs first leaves the steps in one piece, to be recorded together. */
    VECTOR_EACH (input, &graph->inputs) {
        int slot = 0;
        if ((*input)->uses.count && device->backend->record) FV_TRY(fetch(in, *input, device->home, &slot));
    }
    FV_EACH_NODE (node, graph) FV_TRY(add_node(in, node));
    return FV_OK;
}

static fv_status rewrite(fv_engine *engine, fv_graph *graph, fv_device *device) {
    const fv_backend *backend = device->backend;
    graph->lowered = true;
    if (backend->rewrite) {
        const fv_status status = FV_CALL_OUT("its rewrite", backend->rewrite(device->context, graph));
        if (status) return fv_fail(status, "backend '%s': %s", backend->name, fv_last_error());
    }
    graph->rewritten = true;
    return fv_place(engine, graph, device);
}

static fv_status add_extract(const scope *outer, const fv_extract *part, fv_graph *graph, fv_device *device) {
    scope inner = {outer->program, NULL, outer->scratch_limit};
    FV_TRY(rewrite(outer->program->engine, graph, device));
    FV_TRY(fv_new(inner.slots, graph->id_limit));
    for (size_t i = 0; i < part->inputs.count; i++)
        inner.slots[graph->inputs.items[i]->id] = outer->slots[part->inputs.items[i]->id];
    fv_status status = add_rewritten(&inner, graph, device);
    for (int i = 0; !status && i < (int)part->outputs.count; i++)
        status = slot_of(&inner, fv_graph_output(graph, i), &outer->slots[part->outputs.items[i]->id]);
    free(inner.slots);
    return status;
}

/* Consecutive nodes of one device. */
static fv_status add_part(const scope *in, const fv_node_list *nodes) {
    fv_program *program = in->program;
    const fv_node *first = nodes->items[0];
    if (fv_node_has(first, FV_OP_DYNAMIC)) {
        VECTOR_EACH (node, nodes) FV_TRY(add_node(in, *node));
        return FV_OK;
    }
    fv_extract part = {0};
    fv_status status = fv_extract_nodes(nodes->items, nodes->count, &part);
    if (!status) status = vector_push(&program->graphs, part.graph);
    if (!status) {
        part.graph = NULL;
        status = add_extract(in, &part, *vector_last(&program->graphs), first->device);
    }
    fv_extract_free(&part);
    return status;
}

static fv_status add_parts(const scope *in, const fv_graph *graph) {
    fv_node_list part = {0};
    fv_status status = FV_OK;
    for (fv_node *node = graph->first; node && !status; node = fv_node_next(node)) {
        if (fv_node_has(node, FV_OP_SOURCE)) continue;
        if (part.count && part.items[0]->device != node->device) {
            status = add_part(in, &part);
            part.count = 0;
        }
        if (!status) status = vector_push(&part, node);
    }
    if (!status && part.count) status = add_part(in, &part);
    free(part.items);
    return status;
}

/* ---- Endpoints ---- */

static void make_endpoint(fv_program *program, int slot, size_t endpoint) {
    slot_at(program, slot)->kind = FV_SLOT_ENDPOINT;
    slot_at(program, slot)->endpoint = endpoint;
}

/* A kernel writes straight into the caller's memory where it can. */
static fv_status add_result(const scope *in, const fv_tensor *tensor, fv_device *home, size_t endpoint) {
    fv_program *program = in->program;
    int original = 0;
    FV_TRY(slot_of(in, tensor, &original));
    int slot = copy_in(program, original, home);
    if (!slot || slot_at(program, slot)->kind != FV_SLOT_ARENA)
        FV_TRY(add_copy(program, slot ? slot : original, home, &slot));
    make_endpoint(program, slot, endpoint);
    return FV_OK;
}

static const fv_late_output *late_output(const fv_program *program, const fv_tensor *tensor) {
    VECTOR_EACH (step, &program->steps)
        if ((*step)->call.node == tensor->node) return &(*step)->call.late[tensor->port];
    return NULL;
}

static fv_status add_graph(const scope *in, fv_graph *graph, fv_device *only, fv_device *const homes[]) {
    fv_program *program = in->program;
    size_t endpoint = 0;
    VECTOR_EACH (input, &graph->inputs) {
        FV_TRY(add_slot(program, homes[endpoint], fv_tensor_bytes(*input), &in->slots[(*input)->id]));
        make_endpoint(program, in->slots[(*input)->id], endpoint++);
        vector_last(&program->slots)->given = true;
    }
    FV_TRY(only ? add_rewritten(in, graph, only) : add_parts(in, graph));
    for (int i = 0; i < fv_graph_output_count(graph); i++, endpoint++) {
        const fv_tensor *output = fv_graph_output(graph, i);
        if (fv_node_has(output->node, FV_OP_DYNAMIC))
            program->late[i] = late_output(program, output);
        else
            FV_TRY(add_result(in, output, homes[endpoint], endpoint));
    }
    return FV_OK;
}

/* The device of all the nodes, if that is one and may rewrite them. */
static fv_device *sole_device(const fv_graph *graph) {
    fv_device *device = NULL;
    FV_EACH_NODE (node, graph) {
        if (fv_node_has(node, FV_OP_SOURCE)) continue;
        if (fv_node_has(node, FV_OP_DYNAMIC) || (device && node->device != device)) return NULL;
        device = node->device;
    }
    return device;
}

static fv_status build(fv_program *program, fv_graph *graph, fv_device *const homes[], uint64_t scratch_limit) {
    scope whole = {program, NULL, scratch_limit};
    FV_TRY(vector_push(&program->slots, (fv_slot){.kind = FV_SLOT_CONSTANT}));
    FV_TRY(fv_new(program->endpoints, graph->inputs.count + graph->outputs.count));
    FV_TRY(fv_new(program->late, graph->outputs.count));
    FV_TRY(fv_place(program->engine, graph, NULL));
    fv_device *only = sole_device(graph);
    if (only) FV_TRY(rewrite(program->engine, graph, only));
    FV_TRY(fv_new(whole.slots, graph->id_limit));
    fv_status status = add_graph(&whole, graph, only, homes);
    free(whole.slots);
    if (!status && graph->repeats == 0) status = fv_program_overlap_transfers(program);
    return status ? status : fv_program_lay_out(program);
}

fv_status fv_program_load(fv_program *program) {
    if (program->loaded) return FV_OK;
    VECTOR_EACH (step, &program->calls) FV_TRY(fv_step_adopt(*step));
    fv_release_staging(program->engine);
    program->loaded = true;
    return FV_OK;
}

fv_status fv_program_create(fv_engine *engine, fv_graph *graph, fv_device *const homes[], uint64_t scratch_limit,
                            fv_program **program) {
    fv_status status = fv_new(*program, 1);
    if (!status) {
        (*program)->engine = engine;
        status = vector_push(&(*program)->graphs, graph);
    }
    if (status) fv_graph_destroy(graph);
    if (!status) {
        fv_effort_begin(graph, FV_PLANNING);
        status = fv_effort_end(build(*program, graph, homes, scratch_limit));
    }
    if (status) {
        fv_program_destroy(*program);
        *program = NULL;
    }
    return status;
}

void fv_program_destroy(fv_program *program) {
    if (!program) return;
    if (program->loaded) fv_discard_recordings(program->engine);
    VECTOR_EACH (step, &program->steps) {
        fv_step_release(*step);
        free((*step)->slots);
        free(*step);
    }
    VECTOR_EACH (graph, &program->graphs) fv_graph_destroy(*graph);
    free(program->graphs.items);
    free(program->slots.items);
    free(program->steps.items);
    free(program->calls.items);
    free(program->needs.items);
    free(program->endpoints);
    free(program->late);
    free(program);
}
