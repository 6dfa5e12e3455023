/* Compiling a graph into a plan, and the end of that plan. */
#include "graph/effort.h"
#include "graph/value.h"
#include "runtime/division.h"
#include "runtime/slider.h"

#include <fovea/edit.h>
#include <fovea/recipes.h>

/* ---- What compiling refuses ---- */

enum { MOST_LISTED = 64 };

/* Distinct names for one message. */
typedef struct roll {
    const char *names[MOST_LISTED], *domains[MOST_LISTED];
    size_t count;
    bool more;
} roll;

static void enrol(roll *list, const char *domain, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->names[i], name) && !strcmp(list->domains[i], domain)) return;
    list->more |= list->count == MOST_LISTED;
    if (list->more) return;
    list->domains[list->count] = domain;
    list->names[list->count++] = name;
}

static fv_status refuse(const roll *list, fv_status status, const char *what) {
    if (!list->count) return FV_OK;
    fv_set_error("%s:", what);
    for (size_t i = 0; i < list->count; i++)
        fv_set_error("%s%s %s%s%s", fv_last_error(), i ? "," : "", list->domains[i], *list->domains[i] ? "." : "",
                     list->names[i]);
    return fv_fail(status, "%s%s", fv_last_error(), list->more ? " and more" : "");
}

/* Also inside subgraphs, which the plan owns. */
static fv_status find_gaps(fv_graph *graph, roll *unknown, roll *unset) {
    FV_EACH_NODE (node, graph) {
        FV_TRY(fv_node_resolve(node));
        if (fv_node_has(node, FV_OP_UNKNOWN))
            enrol(unknown, node->type->domain ? node->type->domain : "", node->type->name);
        if (fv_node_has(node, FV_OP_PRODUCER) && !fv_node_output(node, 0)->value)
            enrol(unset, "", fv_tensor_name(fv_node_output(node, 0)));
        FV_TRY(find_gaps(node->op->body, unknown, unset));
        for (int i = 0; i < fv_operator_attr_count(node->op); i++) {
            fv_value value;
            if (node->type->attrs[i].type != FV_VALUE_GRAPH) continue;
            FV_TRY(fv_operator_get(node->op, fv_operator_attr_name(node->op, i), &value));
            FV_TRY(find_gaps((fv_graph *)value.graph, unknown, unset));
        }
    }
    return FV_OK;
}

static fv_status check_complete(fv_graph *graph) {
    roll unknown = {0}, unset = {0};
    FV_REQUIRE(graph->outputs.count, "the graph has no output");
    FV_TRY(find_gaps(graph, &unknown, &unset));
    FV_TRY(refuse(&unknown, FV_ERROR_UNSUPPORTED, "unknown operators"));
    return refuse(&unset, FV_ERROR_INVALID, "weights that were never set");
}

static fv_status open_pinned_devices(fv_engine *engine, const fv_graph *graph) {
    fv_device_list devices = {0};
    fv_status status = FV_OK;
    for (const fv_node *node = graph->first; node && !status; node = fv_node_next(node), devices.count = 0)
        if (node->op->backend)
            status = fv_node_blame(node, fv_engine_find_devices(engine, node->op->backend, &devices));
    free(devices.items);
    return status;
}

/* Weights that no layer reads would be folded, and so widened, for nothing. */
static bool is_activation(const fv_tensor *tensor) { return fv_tensor_shape(tensor) && !fv_tensor_is_constant(tensor); }

/* Tries the declared shapes, as far as they go, so that an invalid node or a missing kernel is reported at once. */
static fv_status try_declared(fv_engine *engine, fv_graph *graph) {
    FV_TRY(fv_specialise(engine, graph));
    EACH_NODE_BACKWARDS (node, graph) {
        if (!node->inferred && !fv_node_has(node, FV_OP_SOURCE)) {
            VECTOR_EACH (link, &node->inputs)
                if (is_activation(link->tensor)) FV_TRY(fv_graph_add_output(graph, "", link->tensor));
            fv_node_destroy(node);
        }
    }
    const uint64_t largest = fv_graph_largest_tensor(graph);
    if (largest > fv_tensor_limit(engine) || largest > engine->host_limit)
        return FV_OK; /* kernels will see only tiles */
    return fv_place(engine, graph, NULL);
}

/* Those that a kernel will compile as plans of their own. What a node expands to joins the graph instead. */
static int count_subgraphs(const fv_graph *graph) {
    int count = 0;
    FV_EACH_NODE (node, graph) {
        count += count_subgraphs(node->op->body);
        for (size_t i = 0; i < node->type->attr_count; i++)
            if (node->type->attrs[i].type == FV_VALUE_GRAPH)
                count += node->type->expand
                             ? count_subgraphs(fv_value_load(&node->type->attrs[i], node->op->attrs).graph)
                             : 1;
    }
    return count;
}

/* ---- Teams ---- */

/* Each member holds all the weights, and packing may add half. Otherwise the leader splits the model by layers. */
static bool fits_each_device(const fv_engine *engine) {
    bool fits = true;
    VECTOR_EACH (device, &engine->listed) {
        const fv_device *home = (*device)->home;
        fits &= fv_within_limit(fv_within_limit(engine->weights.plain, home->weight_limit),
                                home->limits.capacity / 3 * 2) == engine->weights.plain;
    }
    return fits;
}

/* NOLINTBEGIN(misc-no-recursion): a member has no team */

static fv_status create(const fv_graph *graph, const fv_options *options, bool tries_shapes, fv_plan **plan);

static fv_status form_team(fv_plan *plan, const fv_graph *graph, const char *backends) {
    FV_TRY(fv_team_create(plan, backends, &plan->team));
    for (fv_teammate *mate = plan->team->mates; mate < plan->team->mates + plan->team->count; mate++) {
        const fv_options options = fv_team_options(mate);
        FV_TRY(create(graph, &options, !plan->engine.options.window.rank, &mate->plan));
        if (!options.memory) mate->plan->engine.host_limit /= plan->team->count;
    }
    return FV_OK;
}

static void disband(fv_team *team) {
    for (size_t i = 0; i < team->count; i++) fv_plan_destroy(team->mates[i].plan);
    fv_division_destroy(team->division);
    fv_team_destroy(team);
}

/* ---- Plans ---- */

static fv_status compile(fv_plan *plan, const fv_graph *graph, const fv_options *options, bool tries_shapes) {
    fv_graph *own = NULL, *trial = NULL;
    FV_TRY(fv_graph_clone_unlisted(graph, &own));
    FV_TRY(fv_segment_init(&plan->root, own, 0));
    FV_TRY(fv_new(plan->inputs, own->inputs.count));
    FV_TRY(fv_new(plan->outputs, own->outputs.count));
    for (size_t i = 0; i < own->outputs.count; i++) plan->outputs[i].capacity = SIZE_MAX;
    plan->selected = FV_NOT_AN_OUTPUT;
    FV_TRY(fv_remove_dead_nodes(own));
    FV_TRY(check_complete(own));
    FV_TRY(fv_engine_open(&plan->engine, options, count_subgraphs(own)));
    FV_TRY(fv_open_ledger(&plan->engine, own));
    FV_TRY(open_pinned_devices(&plan->engine, own));
    FV_TRY(fv_sequels_create(&plan->engine.folding, own, &plan->sequels));
    if (plan->engine.is_joined && fits_each_device(&plan->engine)) FV_TRY(form_team(plan, graph, options->backend));
    if (plan->engine.options.window.rank || !tries_shapes) return FV_OK; /* the model will not see the declared ones */
    FV_TRY(fv_graph_clone_unlisted(own, &trial));
    fv_effort_begin(own, FV_PLANNING);
    const fv_status status = fv_effort_end(try_declared(&plan->engine, trial));
    fv_graph_destroy(trial);
    return status;
}

static fv_status create(const fv_graph *graph, const fv_options *options, bool tries_shapes, fv_plan **plan) {
    FV_TRY(fv_new(*plan, 1));
    const fv_status status = compile(*plan, graph, options, tries_shapes);
    if (status) {
        fv_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

fv_status fv_compile(const fv_graph *graph, const fv_options *options, fv_plan **plan) {
    return create(graph, options, true, plan);
}

fv_status fv_plan_enter(fv_plan *plan) {
    FV_TRY(fv_engine_check_process(&plan->engine));
    FV_REQUIRE(!atomic_exchange(&plan->in_use, true),
               "the plan is in use by another thread, or was when this process was forked");
    fv_watch_files(&plan->engine);
    return FV_OK;
}

fv_status fv_plan_leave(fv_plan *plan, fv_status status) {
    plan->in_use = false;
    return status;
}

void fv_plan_destroy(fv_plan *plan) {
    if (!plan || fv_plan_enter(plan)) return;
    fv_engine_wait(&plan->engine);
    VECTOR_EACH (variant, &plan->variants) fv_variant_destroy(*variant);
    fv_slider_destroy(plan->slider);
    if (plan->team) disband(plan->team);
    fv_blocks_free(&plan->results);
    fv_blocks_free(&plan->shelters);
    fv_pool_free(&plan->engine.pool);
    fv_pool_free(&plan->spare_pool);
    fv_segment_free(&plan->root);
    fv_sequels_free(&plan->sequels);
    VECTOR_EACH (blueprint, &plan->blueprints) fv_graph_destroy(blueprint->graph);
    free(plan->blueprints.items);
    fv_engine_close(&plan->engine);
    free(plan->variants.items);
    free(plan->trail.items);
    free(plan->inputs);
    free(plan->outputs);
    free(plan);
}

/* NOLINTEND(misc-no-recursion) */
