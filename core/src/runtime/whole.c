/* The whole tensors that a plan holds during a run, and the inputs that it must copy before it overwrites them. */
#include "runtime/internal.h"

#include <inttypes.h>

void fv_blocks_free(fv_blocks *blocks) {
    VECTOR_EACH (block, &blocks->list) free(block->data);
    free(blocks->list.items);
}

static fv_status take_block(fv_engine *engine, fv_blocks *blocks, size_t bytes, void **data) {
    if (blocks->used == blocks->list.count) FV_TRY(vector_push(&blocks->list, (fv_block){0}));
    fv_block *block = &blocks->list.items[blocks->used++];
    if (bytes > block->capacity) FV_TRY(fv_engine_wait(engine));
    FV_TRY(fv_block_reserve(block, bytes));
    *data = block->data;
    return FV_OK;
}

/* In an arena of the caller's they lie at the far end, which the budget keeps free. */
fv_status fv_hold(fv_plan *plan, const fv_binding *binding, void **data) {
    const fv_engine *engine = &plan->engine;
    const uint64_t bytes = fv_align(fv_binding_bytes(binding), FV_ALIGNMENT),
                   end = engine->host_limit / FV_ALIGNMENT * FV_ALIGNMENT;
    plan->staged += bytes;
    plan->results.bytes += bytes;
    if (!engine->options.arena) return take_block(&plan->engine, &plan->results, fv_binding_bytes(binding), data);
    if (plan->results.bytes > end || end > engine->options.arena_size)
        return fv_fail(FV_ERROR_MEMORY, "the memory budget is too small: whole tensors need at least %" PRIu64 " bytes",
                       plan->results.bytes);
    *data = (char *)engine->options.arena + end - plan->results.bytes;
    return FV_OK;
}

static fv_status copy_input(fv_plan *plan, fv_binding *input, void *data) {
    const fv_region whole = fv_region_whole(&input->shape);
    FV_TRY(fv_engine_wait(&plan->engine));
    FV_TRY(fv_binding_read(input, &whole, data));
    *input = (fv_binding){.dtype = input->dtype, .shape = input->shape, .data = data};
    return FV_OK;
}

fv_status fv_read_whole(fv_plan *plan, fv_binding *input) {
    void *data = NULL;
    FV_TRY(fv_hold(plan, input, &data));
    return copy_input(plan, input, data);
}

/* ---- Results ---- */

static fv_status check_outlet(const fv_plan *plan, int index, const fv_binding *result) {
    const fv_outlet *outlet = &plan->outputs[index];
    const char *name = fv_graph_output_name(plan->root.graph, index);
    FV_REQUIRE(!outlet->shape_given ||
                   (outlet->bound.dtype == result->dtype && fv_shape_equal(&outlet->bound.shape, &result->shape)),
               "output '%s' is %s %s, but is bound to %s %s", name, fv_dtype_name(result->dtype),
               fv_shape_text(&result->shape).text, fv_dtype_name(outlet->bound.dtype),
               fv_shape_text(&outlet->bound.shape).text);
    FV_REQUIRE(fv_binding_bytes(result) <= outlet->capacity, "output '%s' has %zu bytes, and its buffer %zu", name,
               fv_binding_bytes(result), outlet->capacity);
    return FV_OK;
}

fv_status fv_bind_result(fv_plan *plan, int destination, fv_binding *result) {
    const fv_binding bound = fv_destination(plan, destination);
    *result = (fv_binding){result->dtype, result->shape, bound.data, bound.buffer, bound.stream, bound.user};
    if (!plan->dry && !fv_binding_is_set(result)) FV_TRY(fv_hold(plan, result, &result->data));
    if (destination == FV_NOT_AN_OUTPUT) return FV_OK;
    FV_TRY(check_outlet(plan, destination, result));
    plan->outputs[destination].result = (fv_array){result->dtype, result->shape, plan->dry ? NULL : result->data};
    return FV_OK;
}

/* ---- Overlaps ---- */

static fv_status shelter(fv_plan *plan, fv_binding *input) {
    void *data = NULL;
    plan->staged += fv_align(fv_binding_bytes(input), FV_ALIGNMENT);
    if (plan->dry) return FV_OK;
    FV_TRY(take_block(&plan->engine, &plan->shelters, fv_binding_bytes(input), &data));
    return copy_input(plan, input, data);
}

static bool lies_in(const fv_binding *binding, const void *start, size_t bytes) {
    const uintptr_t first = (uintptr_t)binding->data, other = (uintptr_t)start;
    return first && other && bytes && fv_binding_bytes(binding) && first < other + bytes &&
           other < first + fv_binding_bytes(binding);
}

static bool overlap(const fv_binding *a, const fv_binding *b) {
    return (a->buffer && a->buffer == b->buffer) || lies_in(a, b->data, fv_binding_bytes(b));
}

fv_status fv_shelter_fed_back(fv_plan *plan) {
    for (fv_binding *input = plan->root.inputs; input < plan->root.inputs + plan->root.graph->inputs.count; input++) {
        bool owned = lies_in(input, plan->engine.options.arena, plan->engine.options.arena_size);
        VECTOR_EACH (block, &plan->results.list) owned |= lies_in(input, block->data, block->capacity);
        if (owned) FV_TRY(shelter(plan, input));
    }
    return FV_OK;
}

fv_status fv_keep_apart(fv_plan *plan, const fv_segment *segment, uint64_t working, int output) {
    const fv_graph *graph = plan->root.graph;
    const fv_array *result = &plan->outputs[output].result;
    const fv_binding written = {result->dtype, result->shape, result->data, plan->outputs[output].bound.buffer};
    for (int other = 0; other < fv_graph_output_count(graph); other++) {
        const fv_outlet *outlet = &plan->outputs[other];
        const fv_binding rival = {outlet->result.dtype, outlet->result.shape, outlet->result.data,
                                  outlet->bound.buffer};
        FV_REQUIRE(other == output || !rival.dtype || !overlap(&written, &rival),
                   "outputs '%s' and '%s' are bound to memory that overlaps", fv_graph_output_name(graph, output),
                   fv_graph_output_name(graph, other));
    }
    for (fv_binding *input = segment->inputs; input < segment->inputs + segment->graph->inputs.count; input++) {
        if (!overlap(input, &written)) continue;
        if (plan->staged + working + fv_binding_bytes(input) > plan->engine.host_limit)
            return fv_fail(FV_ERROR_MEMORY,
                           "output '%s' overlaps an input, and the memory budget has no room for a copy of that",
                           fv_graph_output_name(graph, output));
        FV_TRY(shelter(plan, input));
    }
    return FV_OK;
}

fv_status fv_shelter_overlapped(fv_plan *plan, const fv_variant *variant) {
    for (size_t i = 0; i < variant->result_count; i++) {
        const fv_binding bound = fv_destination(plan, variant->destinations[i]);
        if (bound.data || bound.buffer)
            FV_TRY(
                fv_keep_apart(plan, variant->segment, fv_variant_tally(variant).host_bytes, variant->destinations[i]));
    }
    return FV_OK;
}
