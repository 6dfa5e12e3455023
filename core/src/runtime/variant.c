/* Compiles a segment for the shapes, and where it matters the values, of its inputs. */
#include "fitting/pad.h"
#include "graph/effort.h"
#include "recipes/sequences.h"
#include "runtime/blueprint.h"
#include "runtime/internal.h"
#include "schedule/narrow.h"
#include "tensor/region.h"

#include <fovea/recipes.h>
#include <inttypes.h>

enum { MOST_ROUNDS = 1024, MOST_BLUEPRINTS = 8 };

fv_status fv_segment_init(fv_segment *segment, fv_graph *graph, int depth) {
    *segment = (fv_segment){.graph = graph, .depth = depth};
    return fv_new(segment->inputs, graph->inputs.count);
}

void fv_segment_free(fv_segment *segment) {
    fv_graph_destroy(segment->graph);
    free(segment->inputs);
}

bool fv_input_is_static(const fv_tensor *input) {
    VECTOR_EACH (use, &input->uses)
        if (fv_input_has(use->node, use->port, FV_PORT_STATIC)) return true;
    return false;
}

/* ---- Shapes ---- */

/* A chosen branch, or a body with shapes that depend on values, is better seen from outside. So is the simpler form of
 * a dynamic node that no device runs, which splits where it has found its shapes. */
static bool should_inline(fv_engine *engine, const fv_node *node) {
    if (node->inferred && node->type->expand && fv_node_has(node, FV_OP_DYNAMIC)) return !fv_engine_runs(engine, node);
    if (node->type->infer || !node->inferred) return false;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_input_has(node, i, FV_PORT_STATIC)) return true;
    VECTOR_EACH (output, &node->outputs)
        if (fv_tensor_is_used(*output) && !fv_tensor_shape(*output)) return true;
    return false;
}

fv_status fv_specialise(fv_engine *engine, fv_graph *graph) {
    for (int round = 0; round < MOST_ROUNDS; round++) {
        bool inlined = false;
        FV_TRY(fv_fold(&engine->folding, graph, true));
        EACH_NODE_BACKWARDS (node, graph) {
            if (!should_inline(engine, node)) continue;
            FV_TRY(fv_node_expand(node));
            inlined = true;
        }
        if (!inlined) FV_TRY(fv_resolve_sequences(graph, &inlined));
        if (!inlined) return FV_OK;
    }
    return fv_fail(FV_ERROR_UNSUPPORTED, "more than %d branches and sequences depend on one another", MOST_ROUNDS);
}

fv_status fv_declare_inputs(fv_graph *graph, const fv_binding inputs[]) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        fv_tensor *input = graph->inputs.items[i];
        FV_TRY(fv_tensor_declare(input, inputs[i].dtype, &inputs[i].shape));
        if (!inputs[i].data || !fv_input_is_static(input)) continue;
        fv_tensor *value = fv_constant(graph, NULL, FV_ARRAY(inputs[i].dtype, &inputs[i].shape, inputs[i].data));
        FV_TRY(fv_graph_status(graph));
        FV_TRY(fv_tensor_replace(input, value));
    }
    return FV_OK;
}

static void keep_selected_output(const fv_plan *plan, fv_graph *graph) {
    const char *name = fv_graph_output_name(plan->root.graph, plan->selected);
    for (int i = fv_graph_output_count(graph) - 1; name && i >= 0; i--)
        if (strcmp(fv_graph_output_name(graph, i), name) != 0) fv_graph_remove_output(graph, i);
}

static fv_status cut_selection(fv_plan *plan, fv_graph *graph) {
    fv_tensor *output = fv_graph_output(graph, 0);
    if (fv_region_check(&plan->selection, &output->shape))
        return fv_fail(FV_ERROR_INVALID, "output '%s': %s", fv_graph_output_name(graph, 0), fv_last_error());
    FV_TRY(fv_graph_redirect_output(graph->outputs.items, fv_cut(graph, output, &plan->selection)));
    return fv_fold(&plan->engine.folding, graph, true);
}

/* ---- Splitting off what must wait ---- */

/* Dynamic nodes run on their own, so that all else has shapes and can be rewritten and tiled. */
static bool runs_now(const fv_node *node, bool dynamic_turn) {
    return node->inferred && fv_node_has(node, FV_OP_DYNAMIC) == dynamic_turn;
}

static fv_status list_waiting(fv_graph *graph, fv_node_list *waiting) {
    bool dynamic_turn = true;
    for (int i = 0; i < fv_graph_output_count(graph); i++) {
        fv_tensor *output = fv_graph_output(graph, i);
        if (fv_node_has(output->node, FV_OP_DYNAMIC))
            FV_TRY(fv_graph_redirect_output(&graph->outputs.items[i],
                                            fv_apply(graph, "Identity", NULL, FV_INPUTS(output))));
    }
    FV_EACH_NODE (node, graph) dynamic_turn &= !runs_now(node, false);
    /* What follows a dynamic node waits, even if that node's shapes happened to be known. */
    FV_EACH_NODE (node, graph)
        VECTOR_EACH (link, &node->inputs)
            if (link->tensor && fv_node_has(link->tensor->node, FV_OP_DYNAMIC)) fv_node_forget(node);
    FV_EACH_NODE (node, graph)
        if (!fv_node_has(node, FV_OP_SOURCE) && !runs_now(node, dynamic_turn)) FV_TRY(vector_push(waiting, node));
    return FV_OK;
}

static size_t feed_of(const fv_graph *graph, const fv_tensor *tensor) {
    for (size_t i = 0; fv_node_has(tensor->node, FV_OP_INPUT); i++)
        if (graph->inputs.items[i] == tensor) return i;
    return graph->inputs.count + graph->outputs.count;
}

static fv_status hand_over(fv_variant *variant, fv_graph *graph, const fv_node_list *waiting, fv_extract *rest) {
    FV_TRY(fv_extract_nodes(waiting->items, waiting->count, rest));
    fv_graph *taken = rest->graph;
    rest->graph = NULL;
    FV_TRY(fv_segment_init(&variant->rest, taken, variant->segment->depth + 1));
    FV_TRY(fv_new(variant->feeds, rest->inputs.count));
    for (size_t i = waiting->count; i-- > 0;) fv_node_destroy(waiting->items[i]);
    variant->result_count = graph->outputs.count;
    for (size_t i = 0; i < rest->inputs.count; i++) {
        variant->feeds[i] = feed_of(graph, rest->inputs.items[i]);
        if (variant->feeds[i] >= graph->inputs.count) FV_TRY(fv_graph_add_output(graph, "", rest->inputs.items[i]));
    }
    return fv_remove_dead_nodes(graph);
}

/* Leaves in `graph` what can run now. Its first `result_count` outputs are then outputs of the plan. */
static fv_status split(fv_variant *variant, fv_graph *graph) {
    fv_node_list waiting = {0};
    fv_extract rest = {0};
    variant->result_count = graph->outputs.count;
    fv_status status = list_waiting(graph, &waiting);
    if (!status && waiting.count) status = hand_over(variant, graph, &waiting, &rest);
    fv_extract_free(&rest);
    free(waiting.items);
    return status;
}

static fv_status describe_results(const fv_plan *plan, fv_variant *variant, const fv_graph *graph) {
    const size_t final = variant->result_count;
    variant->result_count = graph->outputs.count;
    FV_TRY(fv_new(variant->results, variant->result_count));
    FV_TRY(fv_new(variant->destinations, variant->result_count));
    for (size_t i = 0; i < variant->result_count; i++) {
        const fv_graph_result *output = &graph->outputs.items[i];
        variant->results[i] = (fv_binding){.dtype = output->tensor->dtype, .shape = output->tensor->shape};
        variant->destinations[i] = FV_NOT_AN_OUTPUT;
        if (i < final) FV_TRY(fv_find_output(plan, output->name, &variant->destinations[i]));
    }
    return FV_OK;
}

/* ---- Whole or tiled ---- */

static fv_binding endpoint_binding(const fv_plan *plan, const fv_variant *variant, size_t index) {
    const size_t inputs = variant->segment->graph->inputs.count;
    if (index < inputs) return variant->segment->inputs[index];
    fv_binding binding = fv_destination(plan, variant->destinations[index - inputs]);
    binding.dtype = variant->results[index - inputs].dtype;
    binding.shape = variant->results[index - inputs].shape;
    return binding;
}

/* Bytes of the endpoints that the plan must hold whole: in a tiled run just results with nowhere else to go. */
static uint64_t staged_bytes(const fv_plan *plan, const fv_variant *variant, bool tiled) {
    const size_t inputs = variant->segment->graph->inputs.count;
    uint64_t bytes = 0;
    for (size_t i = tiled ? inputs : 0; i < inputs + variant->result_count; i++) {
        const fv_binding binding = endpoint_binding(plan, variant, i);
        const bool streamed = binding.stream || (plan->dry && (i < inputs || variant->destinations[i - inputs] >= 0));
        if (!binding.data && !binding.buffer && !(tiled && streamed))
            bytes += fv_align(fv_binding_bytes(&binding), FV_ALIGNMENT);
    }
    return bytes;
}

static bool has_dynamic_nodes(const fv_graph *graph) {
    FV_EACH_NODE (node, graph)
        if (fv_node_has(node, FV_OP_DYNAMIC)) return true;
    return false;
}

static fv_status lower(fv_engine *engine, fv_graph *graph) {
    return graph->lowered || has_dynamic_nodes(graph) ? FV_OK : fv_lower_parts(engine, graph);
}

/* The whole run is the schedule with one band: a single program on the caller's own arrays. Takes the graph. */
static fv_status create_program(fv_plan *plan, fv_variant *variant, fv_graph **taken) {
    fv_engine *engine = &plan->engine;
    fv_graph *graph = *taken;
    const size_t count = graph->inputs.count + graph->outputs.count;
    fv_device **homes = NULL;
    FV_TRY(fv_new(homes, count));
    for (size_t i = 0; i < count; i++)
        homes[i] = endpoint_binding(plan, variant, i).buffer ? fv_engine_first(engine) : &engine->host;
    fv_effort_begin(graph, FV_PLANNING);
    fv_status status = lower(engine, graph);
    if (!status) *taken = NULL;
    if (!status) status = fv_program_create(engine, graph, homes, fv_scratch_limit(engine), &variant->program);
    free(homes);
    return fv_effort_end(status);
}

/* Puts a sweep in the program's place, if that is quicker. The program has taken the graph, so it is made again. */
static fv_status try_sweep(fv_plan *plan, fv_variant *variant) {
    const uint64_t staged = staged_bytes(plan, variant, true);
    fv_variant *outline = NULL;
    fv_graph *graph = NULL;
    fv_schedule *sweep = NULL;
    fv_status status = fv_variant_outline(plan, &outline, &graph);
    if (outline) fv_variant_destroy(outline);
    if (status) fv_graph_destroy(graph);
    if (!status) status = fv_schedule_outrun(variant->program, graph, plan->staged + staged, &sweep);
    if (!sweep) return status;
    fv_program_destroy(variant->program);
    variant->program = NULL;
    variant->staged = staged;
    return fv_runner_create(sweep, &variant->runner);
}

/* Leaves the variant with nothing to run if the whole does not fit. */
static fv_status try_whole(fv_plan *plan, fv_variant *variant, fv_graph **graph, bool tileable) {
    const fv_engine *engine = &plan->engine;
    variant->staged = staged_bytes(plan, variant, false);
    FV_TRY(create_program(plan, variant, graph));
    const uint64_t needed = plan->staged + variant->staged + fv_program_bytes(variant->program, &engine->host);
    if (needed <= engine->host_limit && fv_program_device_pressure(variant->program) <= 1) {
        if (tileable && !variant->segment->depth && fv_outgrows_cache(variant->program))
            FV_TRY(try_sweep(plan, variant));
        return variant->program ? fv_program_load(variant->program) : FV_OK;
    }
    fv_program_destroy(variant->program);
    variant->program = NULL;
    if (tileable) return FV_OK;
    return fv_fail(FV_ERROR_MEMORY,
                   "the memory budget is too small: shapes that depend on values need at least %" PRIu64 " bytes",
                   needed * engine->host_parts);
}

/* Takes the graph. */
static fv_status schedule(fv_plan *plan, fv_variant *variant, fv_graph **graph) {
    const fv_shape *most = &plan->engine.options.tile, *first = &variant->results->shape;
    FV_REQUIRE(variant->destinations[0] != 0 || most->rank <= first->rank,
               "tile %s has more axes than the first output, %s", fv_shape_text(most).text, fv_shape_text(first).text);
    fv_graph *taken = *graph;
    fv_schedule *made = NULL;
    *graph = NULL;
    variant->staged = staged_bytes(plan, variant, true);
    FV_TRY(fv_schedule_create(&plan->engine, taken, plan->use, plan->staged + variant->staged, &made));
    return fv_runner_create(made, &variant->runner);
}

static bool calls_for_tiles(const fv_plan *plan, const fv_variant *variant, const fv_graph *graph) {
    const fv_engine *engine = &plan->engine;
    if (engine->options.tile.rank || plan->part_count || (plan->selected != FV_NOT_AN_OUTPUT && !variant->rest.graph))
        return true;
    const uint64_t largest = fv_graph_largest_tensor(graph);
    /* Lowering can spare or narrow the largest tensor, but seldom by this much. */
    return largest > fv_tensor_limit(engine) || largest / 4 > engine->host_limit;
}

static fv_status infer_copy(fv_plan *plan, fv_variant *variant, bool padded, fv_graph **graph) {
    fv_graph_destroy(*graph);
    *graph = NULL;
    const bool opens = !variant->segment->depth && !padded && plan->selected == FV_NOT_AN_OUTPUT;
    const fv_graph *model = opens ? plan->sequels.opening : variant->segment->graph;
    FV_TRY(fv_graph_clone_unlisted(variant->blueprint ? variant->blueprint : model, graph));
    (*graph)->lowered = variant->blueprint && variant->blueprint->lowered;
    FV_TRY(fv_declare_inputs(*graph, variant->segment->inputs));
    keep_selected_output(plan, *graph);
    if (padded) FV_TRY(fv_fit_copy(*graph, variant->segment->graph, plan->engine.options.layout, &variant->fitted));
    for (bool opened = true; opened;) {
        FV_TRY(fv_specialise(&plan->engine, *graph));
        FV_TRY(fv_open_sequel(&plan->sequels, *graph, &opened));
    }
    return FV_OK;
}

/* Gives the part of the segment's graph that can run now, at the shapes of its inputs. */
static fv_status specialise(fv_plan *plan, fv_variant *variant, fv_graph **graph) {
    const bool may_pad =
        !variant->segment->depth && !variant->blueprint && !(plan->engine.options.flags & FV_EXACT_SIZES);
    const fv_status status = infer_copy(plan, variant, false, graph);
    FV_TRY(status == FV_ERROR_INVALID && may_pad ? infer_copy(plan, variant, true, graph) : status);
    FV_TRY(split(variant, *graph));
    if (plan->selected != FV_NOT_AN_OUTPUT && variant->result_count) FV_TRY(cut_selection(plan, *graph));
    FV_REQUIRE(!plan->part_count || (*graph)->outputs.count == plan->part_count,
               "the team's members find other shapes");
    if (plan->part_count) FV_TRY(fv_graph_narrow(&plan->engine, plan->parts, graph));
    return describe_results(plan, variant, *graph);
}

fv_status fv_variant_outline(fv_plan *plan, fv_variant **variant, fv_graph **graph) {
    FV_TRY(fv_new(*variant, 1));
    (*variant)->segment = &plan->root;
    fv_effort_begin(plan->root.graph, FV_PLANNING);
    FV_TRY(fv_effort_end(specialise(plan, *variant, graph)));
    (*variant)->arithmetic = fv_graph_arithmetic(*graph);
    return FV_OK;
}

/* Sets `*graph` to NULL if it takes it, and `*tiled` if the whole run is too large: that calls for another attempt. */
static fv_status compile(fv_plan *plan, fv_variant *variant, fv_graph **graph, bool *tiled) {
    fv_effort_begin(variant->segment->graph, FV_PLANNING);
    const fv_status status = specialise(plan, variant, graph);
    fv_effort_end(status);
    FV_TRY(status);
    const bool tileable = (*graph)->outputs.count && !has_dynamic_nodes(*graph);
    variant->arithmetic = fv_graph_arithmetic(*graph);
    const bool whole = !tileable || !(*tiled || calls_for_tiles(plan, variant, *graph));
    if (!whole && variant->blueprint) return FV_OK;
    FV_TRY(whole ? try_whole(plan, variant, graph, tileable) : schedule(plan, variant, graph));
    *tiled = !whole || !(variant->program || variant->runner);
    if (whole && *tiled) return FV_OK;
    FV_TRY(fv_check_weight_budget(&plan->engine));
    return fv_check_files(&plan->engine);
}

static fv_status attempt(fv_plan *plan, const fv_segment *segment, const fv_graph *blueprint, bool *tiled,
                         fv_variant **variant) {
    fv_graph *graph = NULL;
    FV_TRY(fv_new(*variant, 1));
    **variant = (fv_variant){.segment = segment, .blueprint = blueprint};
    const fv_status status = compile(plan, *variant, &graph, tiled);
    fv_graph_destroy(graph);
    if (status || !((*variant)->program || (*variant)->runner)) {
        fv_variant_destroy(*variant);
        *variant = NULL;
    }
    return status;
}

static fv_status create_from_model(fv_plan *plan, const fv_segment *segment, fv_variant **variant) {
    fv_engine *engine = &plan->engine;
    fv_status status = FV_OK;
    engine->weights.overfull = NULL;
    do {
        bool tiled = false;
        status = attempt(plan, segment, NULL, &tiled, variant);
        if (!status && !*variant) status = attempt(plan, segment, NULL, &tiled, variant);
        if (status) fv_engine_collect(engine, false);
    } while (status == FV_ERROR_MEMORY && fv_relieve_device(engine));
    return status;
}

/* ---- From a blueprint ---- */

/* Gives NULL where none can serve. */
static fv_status find_blueprint(fv_plan *plan, const fv_segment *segment, fv_blueprint **found) {
    const fv_engine *engine = &plan->engine;
    if (segment->depth || engine->devices.count > 1 || !fv_engine_first(engine)->backend->lowering ||
        engine->options.tile.rank || plan->part_count || plan->selected != FV_NOT_AN_OUTPUT)
        return FV_OK;
    uint64_t builds = 0;
    for (const fv_binding *input = segment->inputs; input < segment->inputs + segment->graph->inputs.count; input++)
        builds = fv_hash_word(fv_hash_word(builds, input->dtype), fv_shape_build(&input->shape));
    VECTOR_EACH (blueprint, &plan->blueprints)
        if (blueprint->builds == builds) *found = blueprint;
    if (*found || plan->blueprints.count == MOST_BLUEPRINTS) return FV_OK;
    FV_TRY(vector_push(&plan->blueprints, (fv_blueprint){builds}));
    *found = vector_last(&plan->blueprints);
    return FV_OK;
}

static fv_status fingerprint(fv_plan *plan, const fv_graph *blueprint, fv_fingerprint *print) {
    fv_variant *variant = NULL;
    fv_graph *graph = NULL;
    FV_TRY(fv_new(variant, 1));
    *variant = (fv_variant){.segment = &plan->root, .blueprint = blueprint};
    fv_status status = specialise(plan, variant, &graph);
    if (!status && variant->fitted.rank) status = fv_fail(FV_ERROR_INVALID, "the inputs are padded");
    if (!status) status = lower(&plan->engine, graph);
    if (!status) status = fv_place(&plan->engine, graph, NULL);
    if (!status) status = fv_take_fingerprint(graph, print);
    fv_graph_destroy(graph);
    fv_variant_destroy(variant);
    return status;
}

static bool is_as_good(const fv_fingerprint *drawn, const fv_fingerprint *direct) {
    return drawn->computation == direct->computation && drawn->moved <= direct->moved;
}

/* Lowering in two rounds must make of the present shapes what one round does, so that neither results nor speed depend
 * on which sizes came first. */
static fv_status draw_and_compare(fv_plan *plan, fv_blueprint *blueprint) {
    fv_fingerprint direct = {0}, drawn = {0};
    FV_TRY(fingerprint(plan, NULL, &direct));
    blueprint->drawn = true; /* the model takes these shapes */
    FV_TRY(fv_graph_clone_unlisted(plan->sequels.opening, &blueprint->graph));
    const fv_binding *bound = plan->root.inputs;
    for (size_t i = 0; i < blueprint->graph->inputs.count; i++)
        FV_TRY(fv_tensor_declare(blueprint->graph->inputs.items[i], bound[i].dtype, &bound[i].shape));
    FV_TRY(fv_draw_blueprint(&plan->engine, blueprint->graph));
    FV_TRY(fingerprint(plan, blueprint->graph, &drawn));
    FV_REQUIRE(is_as_good(&drawn, &direct), "it changes the program");
    blueprint->graph->lowered = true; /* unless the second round has anything left to do */
    blueprint->graph->lowered = !fingerprint(plan, blueprint->graph, &drawn) && is_as_good(&drawn, &direct);
    return FV_OK;
}

static void draw(fv_plan *plan, fv_blueprint *blueprint) {
    plan->engine.folding.sizes_vary = true;
    fv_effort_begin(plan->root.graph, FV_PLANNING);
    if (!fv_effort_end(draw_and_compare(plan, blueprint)) || !blueprint->graph) return;
    fv_graph_destroy(blueprint->graph);
    blueprint->graph = NULL;
    fv_sweep_folded(&plan->engine.folding, false);
}

/* A blueprint only saves time. Whatever it cannot do is left to the model itself, which also has the right errors. */
fv_status fv_variant_create(fv_plan *plan, const fv_segment *segment, fv_variant **variant) {
    fv_blueprint *blueprint = NULL;
    plan->engine.weights.epoch++;
    FV_TRY(find_blueprint(plan, segment, &blueprint));
    if (!blueprint) return create_from_model(plan, segment, variant);
    if (blueprint->wanted && !blueprint->drawn) draw(plan, blueprint);
    if (blueprint->graph && !attempt(plan, segment, blueprint->graph, &(bool){false}, variant) && *variant)
        return FV_OK;
    FV_TRY(create_from_model(plan, segment, variant));
    blueprint->wanted |= (*variant)->program && !(*variant)->fitted.rank;
    return FV_OK;
}

void fv_variant_destroy(fv_variant *variant) {
    fv_program_destroy(variant->program);
    fv_runner_destroy(variant->runner);
    fv_segment_free(&variant->rest);
    free(variant->results);
    free(variant->destinations);
    free(variant->feeds);
    free(variant);
}

fv_tally fv_variant_tally(const fv_variant *variant) {
    const fv_program *program = variant->program;
    if (!program) return variant->runner->schedule->tally;
    return (fv_tally){.stages = 1,
                      .tiles = 1,
                      .transfers = program->transfers,
                      .host_bytes = fv_program_bytes(program, &program->engine->host),
                      .device_bytes = fv_program_device_bytes(program),
                      .arithmetic = variant->arithmetic,
                      .whole_arithmetic = variant->arithmetic};
}
