/* Compiling a graph, and binding data to the plan. */
#include "graph/effort.h"
#include "graph/value.h"
#include "runtime/internal.h"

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
        if (!strcmp(list->names[i], name)) return;
    list->more |= list->count == MOST_LISTED;
    if (list->more) return;
    list->domains[list->count] = domain;
    list->names[list->count++] = name;
}

static fv_status refuse(const roll *list, fv_status status, const char *what) {
    if (!list->count) return FV_OK;
    fv_set_error("%s:", what);
    for (size_t i = 0; i < list->count; i++)
        fv_set_error("%s%s %s%s%s", fv_last_error(), i ? "," : "", list->domains[i] ? list->domains[i] : "",
                     list->domains[i] ? "." : "", list->names[i]);
    return fv_fail(status, "%s%s", fv_last_error(), list->more ? " and more" : "");
}

/* Also inside subgraphs, which the plan owns. */
static fv_status find_gaps(fv_graph *graph, roll *unknown, roll *unset) {
    FV_EACH_NODE (node, graph) {
        FV_TRY(fv_node_resolve(node));
        if (fv_node_has(node, FV_OP_UNKNOWN)) enrol(unknown, node->type->domain, node->type->name);
        if (fv_node_has(node, FV_OP_PRODUCER) && !fv_node_output(node, 0)->value)
            enrol(unset, NULL, fv_tensor_name(fv_node_output(node, 0)));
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

/* Tries the declared shapes, as far as they go, so that an invalid node or a missing kernel is reported at once. */
static fv_status try_declared(fv_engine *engine, fv_graph *graph) {
    FV_TRY(fv_specialise(engine, graph));
    EACH_NODE_BACKWARDS (node, graph) {
        if (!node->inferred && !fv_node_has(node, FV_OP_SOURCE)) {
            VECTOR_EACH (link, &node->inputs)
                if (fv_tensor_shape(link->tensor)) FV_TRY(fv_graph_add_output(graph, "", link->tensor));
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

static fv_status compile(fv_plan *plan, const fv_graph *graph, const fv_options *options) {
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
    FV_TRY(open_pinned_devices(&plan->engine, own));
    FV_TRY(fv_graph_clone_unlisted(own, &trial));
    fv_effort_begin(own, FV_PLANNING);
    const fv_status status = fv_effort_end(try_declared(&plan->engine, trial));
    fv_graph_destroy(trial);
    return status;
}

fv_status fv_compile(const fv_graph *graph, const fv_options *options, fv_plan **plan) {
    FV_TRY(fv_new(*plan, 1));
    const fv_status status = compile(*plan, graph, options);
    if (status) {
        fv_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

fv_status fv_plan_enter(fv_plan *plan) {
    FV_TRY(fv_engine_check_process(&plan->engine));
    FV_REQUIRE(!atomic_exchange(&plan->in_use, true),
               "the plan is in use by another thread, or was when this process was forked");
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
    fv_blocks_free(&plan->results);
    fv_blocks_free(&plan->shelters);
    fv_segment_free(&plan->root);
    fv_engine_close(&plan->engine);
    free(plan->variants.items);
    free(plan->trail.items);
    free(plan->inputs);
    free(plan->outputs);
    free(plan);
}

/* ---- Bindings ---- */

static const char *input_name(const fv_graph *graph, int index) { return fv_tensor_name(fv_graph_input(graph, index)); }

static fv_status find(const fv_graph *graph, const char *side, int count, const char *(*name_of)(const fv_graph *, int),
                      const char *name, int *index) {
    for (*index = 0; *index < count; ++*index)
        if (name ? !strcmp(name_of(graph, *index), name) : count == 1) return FV_OK;
    if (name)
        fv_set_error("the model has no %s '%s'; it has%s", side, name, count ? "" : " none");
    else
        fv_set_error("name the %s: the model has%s", side, count ? "" : " none");
    for (int i = 0; i < count; i++) fv_set_error("%s%s '%s'", fv_last_error(), i ? "," : "", name_of(graph, i));
    return FV_ERROR_NOT_FOUND;
}

fv_status fv_find_input(const fv_plan *plan, const char *name, int *index) {
    return find(plan->root.graph, "input", fv_graph_input_count(plan->root.graph), input_name, name, index);
}

fv_status fv_find_output(const fv_plan *plan, const char *name, int *index) {
    return find(plan->root.graph, "output", fv_graph_output_count(plan->root.graph), fv_graph_output_name, name, index);
}

static fv_status read_data(const fv_plan *plan, const fv_data *data, fv_outlet *outlet) {
    fv_data given = {0};
    size_t bytes = 0;
    FV_TRY(fv_copy_sized(&given, sizeof given, data, "the data"));
    FV_REQUIRE(!!given.data + !!given.buffer + !!given.stream <= 1, "give only one of data, a buffer and a stream");
    FV_REQUIRE(!given.buffer || given.buffer->engine == &plan->engine, "the buffer belongs to another plan");
    if (given.shape) FV_TRY(fv_shape_bytes(given.shape, given.dtype, &bytes));
    *outlet = (fv_outlet){
        .bound = {given.dtype, given.shape ? *given.shape : *FV_SCALAR, given.buffer ? given.buffer->data : given.data,
                  given.buffer && given.buffer->handle ? given.buffer : NULL, given.stream, given.user},
        .shape_given = given.shape,
        .capacity = given.buffer ? given.buffer->bytes : SIZE_MAX,
        .result = outlet->result,
    };
    FV_REQUIRE(bytes <= outlet->capacity, "%zu bytes do not fit a buffer of %zu", bytes, outlet->capacity);
    return FV_OK;
}

fv_status fv_plan_bind_input(fv_plan *plan, const char *name, const fv_data *data) {
    const fv_graph *graph = plan->root.graph;
    fv_outlet given = {0};
    int index = 0;
    FV_TRY(fv_find_input(plan, name, &index));
    const fv_tensor *input = fv_graph_input(graph, index);
    name = fv_tensor_name(input);
    if (read_data(plan, data, &given)) return fv_fail(FV_ERROR_INVALID, "input '%s': %s", name, fv_last_error());
    FV_REQUIRE(!data || given.shape_given, "input '%s' needs a type and a shape", name);
    FV_REQUIRE(!data || !input->declared_dtype || given.bound.dtype == input->declared_dtype,
               "input '%s' takes %s, not %s", name, fv_dtype_name(input->declared_dtype),
               fv_dtype_name(given.bound.dtype));
    FV_REQUIRE(!data || !input->declared_shape || given.bound.shape.rank == input->declared_shape->rank,
               "input '%s' takes shape %s, and %s has another number of axes", name,
               fv_shape_text(input->declared_shape).text, fv_shape_text(&given.bound.shape).text);
    plan->inputs[index] = given.bound;
    return FV_OK;
}

fv_status fv_plan_bind_output(fv_plan *plan, const char *name, const fv_data *data) {
    int index = 0;
    FV_TRY(fv_find_output(plan, name, &index));
    fv_outlet given = plan->outputs[index];
    if (read_data(plan, data, &given))
        return fv_fail(FV_ERROR_INVALID, "output '%s': %s", fv_graph_output_name(plan->root.graph, index),
                       fv_last_error());
    plan->outputs[index] = given;
    return FV_OK;
}

fv_status fv_plan_select(fv_plan *plan, const char *name, const fv_region *region) {
    int index = FV_NOT_AN_OUTPUT;
    if (region) FV_TRY(fv_find_output(plan, name, &index));
    FV_REQUIRE(!region || (region->rank >= 0 && region->rank <= FV_MAX_RANK), "a region has 0 to %d axes", FV_MAX_RANK);
    plan->selected = index;
    plan->selection = region ? *region : (fv_region){0};
    return FV_OK;
}

fv_status fv_plan_output(const fv_plan *plan, const char *name, fv_array *array) {
    int index = 0;
    FV_TRY(fv_find_output(plan, name, &index));
    if (!plan->outputs[index].result.dtype)
        return fv_fail(FV_ERROR_NOT_FOUND, "output '%s' has not been computed",
                       fv_graph_output_name(plan->root.graph, index));
    *array = plan->outputs[index].result;
    return FV_OK;
}

fv_status fv_buffer_create(fv_plan *plan, fv_buffer_kind kind, size_t bytes, fv_buffer **buffer) {
    return fv_engine_create_buffer(&plan->engine, kind, bytes, buffer);
}
