#include "observe.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>

/* ---- Samples ---- */

/* What an item holds for one input, and the part of it that a run reads. */
typedef struct stack {
    fv_data all;
    fv_shape extents; /* of `all` */
    fv_shape shape;   /* of a run's input */
    int64_t first, batch;
} stack;

static fv_status open_stack(const sampler *samples, int64_t item, int index, const fv_tensor *input, stack *opened) {
    *opened = (stack){.all = *FV_DATA(.shape = NULL), .batch = 1};
    FV_TRY(FV_CALL_OUT("the function that gives samples",
                       samples->asked->samples(samples->asked->user, item, index, &opened->all)));
    const fv_shape *given = opened->all.shape, *declared = fv_tensor_declared_shape(input);
    const char *name = fv_tensor_name(input);
    size_t bytes = 0;
    FV_REQUIRE(given && given->rank > 0, "the samples of input '%s' need a first axis that counts them", name);
    FV_TRY(fv_shape_bytes(given, opened->all.dtype, &bytes));
    FV_REQUIRE(bytes, "the samples of input '%s' are empty: their shape is %s", name, fv_shape_text(given).text);
    FV_REQUIRE(opened->all.data || opened->all.stream, "the samples of input '%s' need data or a stream", name);

    const int64_t rank = declared ? declared->rank : given->rank;
    FV_REQUIRE(given->rank <= rank + 1, "input '%s' takes %s, and samples of %s have too many axes", name,
               fv_shape_text(declared).text, fv_shape_text(given).text);
    if (declared && given->rank == rank) opened->batch = fv_min(fv_max(declared->dims[0], 1), given->dims[0]);
    opened->extents = *given;
    opened->shape.rank = rank;
    for (int64_t axis = 0, own = given->rank - rank; axis < rank; axis++, own++)
        opened->shape.dims[axis] = own > 0 ? given->dims[own] : opened->batch;
    return FV_OK;
}

static fv_status read_sample(void *user, const fv_region *box, void *dense) {
    const stack *from = user;
    const int64_t added = box->rank - from->extents.rank;
    fv_region within = {from->extents.rank, {added ? (fv_span){0, 1} : box->spans[0]}};
    within.spans[0].begin += from->first;
    within.spans[0].end += from->first;
    for (int64_t axis = 1; axis < within.rank; axis++) within.spans[axis] = box->spans[axis + added];
    if (from->all.stream) return from->all.stream(from->all.user, &within, dense);
    fv_region_read(from->all.data, &from->extents, fv_dtype_size(from->all.dtype), &within, dense);
    return FV_OK;
}

static fv_status blame_item(const sampler *samples, int64_t item, fv_status status) {
    if (!status || status == FV_ERROR_CANCELLED) return status;
    const char *name = samples->asked->item_names ? samples->asked->item_names[item] : NULL;
    if (name) return strstr(fv_last_error(), name) ? status : fv_fail(status, "%s: %s", name, fv_last_error());
    return samples->asked->items > 1 ? fv_fail(status, "item %" PRId64 ": %s", item, fv_last_error()) : status;
}

/* A plan pads each sample to a size that the model takes. Here only that size is wanted, and not the padding. */
static fv_status declare_padded(fv_graph *graph, fv_layout layout) {
    fv_graph *copy = NULL;
    fv_shape fitted = {0}, largest = {0};
    FV_TRY(fv_graph_clone(graph, FV_SHARE_WEIGHTS, &copy));
    const fv_status status = fv_graph_fit(copy, layout, &fitted);
    fv_graph_destroy(copy);
    FV_TRY(status);
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        const fv_shape *own = fv_tensor_shape(fv_graph_input(graph, i));
        if (fv_shape_count(own) > fv_shape_count(&largest)) largest = *own;
    }
    for (int i = 0; fitted.rank && i < fv_graph_input_count(graph); i++) {
        fv_tensor *input = fv_graph_input(graph, i);
        if (fv_shape_equal(fv_tensor_shape(input), &largest))
            FV_TRY(fv_tensor_declare(input, fv_tensor_dtype(input), &fitted));
    }
    return FV_OK;
}

static fv_status declare_first(const sampler *samples, fv_graph *graph) {
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        fv_tensor *input = fv_graph_input(graph, i);
        const fv_dtype declared = fv_tensor_declared_dtype(input);
        stack first;
        FV_TRY(open_stack(samples, 0, i, input, &first));
        if (!fv_tensor_shape(input))
            FV_TRY(fv_tensor_declare(input, declared ? declared : first.all.dtype, &first.shape));
    }
    if (!(samples->options.flags & FV_EXACT_SIZES)) FV_TRY(declare_padded(graph, samples->options.layout));
    return fv_graph_infer(graph);
}

fv_status sampler_declare(const sampler *samples, fv_graph *graph) {
    return blame_item(samples, 0, declare_first(samples, graph));
}

/* ---- A pass ---- */

typedef struct pass {
    sampler *samples;
    const probe_list *probes;
    fv_graph *graph; /* whose outputs are the probes */
    fv_plan *plan;
    stack *stacks;
} pass;

static bool tell_progress(void *user, double done) {
    const sampler *samples = user;
    const double passes = samples->pass + samples->done + samples->share * done;
    return samples->options.progress(samples->options.progress_user, fmin(passes / samples->passes, 1));
}

static fv_status take_box(void *user, const fv_region *box, void *dense) {
    const probe *own = user;
    return statistics_add(own->values, own->axis, box, own->dtype, dense);
}

static fv_status require_finite(const pass *p, int64_t sample) {
    VECTOR_EACH (each, p->probes) {
        const bool is_input = fv_node_has(fv_tensor_node(each->tensor), FV_OP_INPUT);
        FV_REQUIRE(!each->must_be_finite || !each->values->strays,
                   "sample %" PRId64 " %s '%s' a value that is not finite", sample,
                   is_input ? "gives input" : "makes the model give tensor", fv_tensor_name(each->tensor));
    }
    return FV_OK;
}

/* The last batch overlaps the one before it, if need be. */
static fv_status run_item(pass *p, int64_t item) {
    const int inputs = fv_graph_input_count(p->graph);
    int64_t runs = 0;
    for (int i = 0; i < inputs; i++) {
        const fv_tensor *input = fv_graph_input(p->graph, i);
        stack *own = &p->stacks[i];
        FV_TRY(open_stack(p->samples, item, i, input, own));
        const int64_t count = fv_ceil_div(own->extents.dims[0], own->batch);
        FV_REQUIRE(!i || count == runs, "input '%s' has %" PRId64 " samples, but '%s' has %" PRId64,
                   fv_tensor_name(input), count, fv_tensor_name(fv_graph_input(p->graph, 0)), runs);
        runs = count;
        FV_TRY(fv_plan_bind_input(
            p->plan, fv_tensor_name(input),
            FV_DATA(.dtype = own->all.dtype, .shape = &own->shape, .stream = read_sample, .user = own)));
    }
    for (int64_t run = 0; run < runs; run++) {
        for (stack *own = p->stacks; own < p->stacks + inputs; own++)
            own->first = fv_min(run * own->batch, own->extents.dims[0] - own->batch);
        p->samples->share = 1 / ((double)p->samples->asked->items * (double)runs);
        p->samples->done = (double)(item * runs + run) * p->samples->share;
        FV_TRY(fv_plan_run(p->plan));
        FV_TRY(require_finite(p, p->stacks[0].first));
    }
    return FV_OK;
}

static fv_status copy_with_probes(pass *p, fv_graph *graph) {
    const int outputs = fv_graph_output_count(graph);
    VECTOR_EACH (each, p->probes) {
        fv_text name;
        snprintf(name.text, sizeof name.text, "%.400s (probe %td)", fv_tensor_name(each->tensor),
                 each - p->probes->items);
        fv_output(graph, name.text, each->tensor);
    }
    FV_TRY(fv_graph_clone(graph, FV_SHARE_WEIGHTS, &p->graph));
    for (int i = 0; i < outputs; i++) fv_graph_remove_output(p->graph, 0);
    for (int i = fv_graph_output_count(graph); i-- > outputs;) fv_graph_remove_output(graph, i);
    return FV_OK;
}

static fv_status run_pass(pass *p, fv_graph *graph) {
    fv_options options = p->samples->options;
    options.progress = options.progress ? tell_progress : NULL;
    options.progress_user = p->samples;
    FV_TRY(copy_with_probes(p, graph));
    FV_TRY(fv_compile(p->graph, &options, &p->plan));
    for (int i = 0; i < fv_graph_output_count(p->graph); i++)
        FV_TRY(fv_plan_bind_output(p->plan, fv_graph_output_name(p->graph, i),
                                   FV_DATA(.stream = take_box, .user = &p->probes->items[i])));
    FV_TRY(fv_new(p->stacks, fv_graph_input_count(graph)));
    for (int64_t item = 0; item < p->samples->asked->items; item++)
        FV_TRY(blame_item(p->samples, item, run_item(p, item)));
    return fv_remove_dead_nodes(graph);
}

fv_status sampler_observe(sampler *samples, fv_graph *graph, const probe_list *probes) {
    pass p = {.samples = samples, .probes = probes};
    const fv_status status = probes->count ? run_pass(&p, graph) : FV_OK;
    samples->pass++;
    fv_plan_destroy(p.plan);
    fv_graph_destroy(p.graph);
    free(p.stacks);
    return status;
}
