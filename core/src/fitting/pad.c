#include "fitting/pad.h"

#include "fitting/probe.h"

#include <fovea/ops/spatial.h>
#include <fovea/recipes.h>

/* ---- What padding adds to the outputs ---- */

typedef struct growth {
    fv_shape padded;              /* the output's shape */
    int64_t excess[FV_MAX_RANK];  /* of that, what comes from the padding */
    int64_t follows[FV_MAX_RANK]; /* with how many axes of the inputs each of its own grows */
} growth;

typedef struct padding {
    const fv_graph *graph;
    const fv_shape *padded; /* for each input */
    fv_graph *trial;
    growth *outputs;
} padding;

static int64_t added(const padding *job, size_t input, int64_t axis) {
    const fv_shape *given = &job->graph->inputs.items[input]->shape;
    return axis < given->rank ? job->padded[input].dims[axis] - given->dims[axis] : 0;
}

/* The part of the axis that is padding, in the first input that has any there. */
static double padded_part(const padding *job, int64_t axis) {
    for (size_t i = 0; i < job->graph->inputs.count; i++)
        if (added(job, i, axis)) return (double)added(job, i, axis) / (double)job->padded[i].dims[axis];
    return 0;
}

/* Doubles `axis`, unless it is negative: in the inputs that are padded there, or if none is, in all that are at all. */
static fv_status infer_doubled(const padding *job, int64_t axis) {
    for (size_t i = 0; i < job->graph->inputs.count; i++) {
        const fv_tensor *input = job->graph->inputs.items[i];
        fv_shape shape = job->padded[i];
        if (axis >= 0 && (padded_part(job, axis) > 0 ? added(job, i, axis) : !fv_shape_equal(&shape, &input->shape)))
            FV_REQUIRE(!__builtin_mul_overflow(shape.dims[axis], 2, &shape.dims[axis]), "the input is too large");
        FV_TRY(fv_tensor_declare(job->trial->inputs.items[i], input->dtype, &shape));
    }
    FV_TRY(fv_graph_infer(job->trial));
    VECTOR_EACH (output, &job->trial->outputs)
        if (!fv_tensor_shape(output->tensor))
            return fv_fail(FV_ERROR_UNSUPPORTED, "padding needs the shape of '%s', which only a run can tell",
                           output->name);
    return FV_OK;
}

/* Doubling an axis shows which axes of the outputs follow it, and at what rate, whatever lies between. */
static fv_status measure_axis(const padding *job, int64_t axis) {
    const double part = padded_part(job, axis);
    const fv_status status = infer_doubled(job, axis);
    if (status == FV_ERROR_INVALID && part > 0)
        return fv_fail(status, "padding needs a model that takes several sizes: %s", fv_last_error());
    if (status) return status == FV_ERROR_INVALID ? FV_OK : status;
    for (size_t i = 0; i < job->trial->outputs.count; i++) {
        growth *output = &job->outputs[i];
        for (int64_t along = 0; along < output->padded.rank; along++) {
            const int64_t grown = job->trial->outputs.items[i].tensor->shape.dims[along] - output->padded.dims[along];
            if (grown <= 0) continue;
            /* The margin keeps a whole number from being rounded to just below itself. */
            output->excess[along] = output->follows[along]++ ? 0 : (int64_t)((double)grown * part + 1e-6);
        }
    }
    return FV_OK;
}

static fv_status measure(padding *job) {
    int64_t rank = 0;
    VECTOR_EACH (input, &job->graph->inputs) rank = fv_max(rank, (*input)->shape.rank);
    FV_TRY(fv_new(job->outputs, job->graph->outputs.count));
    FV_TRY(fv_graph_clone_unlisted(job->graph, &job->trial));
    FV_TRY(fv_remove_dead_nodes(job->trial));
    FV_TRY(infer_doubled(job, -1));
    for (size_t i = 0; i < job->trial->outputs.count; i++)
        job->outputs[i].padded = job->trial->outputs.items[i].tensor->shape;
    for (int64_t axis = 0; axis < rank; axis++) FV_TRY(measure_axis(job, axis));
    for (size_t i = 0; i < job->graph->outputs.count; i++)
        for (int64_t axis = 0; axis < job->outputs[i].padded.rank; axis++)
            FV_REQUIRE(job->outputs[i].excess[axis] < fv_max(job->outputs[i].padded.dims[axis], 1),
                       "the input is too small: all of output '%s' would come from the padding",
                       job->graph->outputs.items[i].name);
    return FV_OK;
}

/* ---- The rewrite ---- */

static fv_status mirror(fv_graph *graph, fv_tensor *input, const fv_shape *padded) {
    int64_t pads[2 * FV_MAX_RANK] = {0};
    if (fv_shape_equal(padded, &input->shape)) return FV_OK;
    for (int64_t axis = 0; axis < padded->rank; axis++)
        pads[padded->rank + axis] = padded->dims[axis] - input->shape.dims[axis];
    fv_tensor *mirrored =
        fv_pad(graph, input, &(fv_ints){2 * padded->rank, pads}, FV_ATTRS(pad, .mode = FV_PAD_REFLECT));
    FV_TRY(fv_graph_status(graph));
    return fv_tensor_replace(input, mirrored);
}

static fv_status rewrite(fv_graph *graph, const padding *job) {
    FV_TRY(fv_remove_dead_nodes(graph));
    for (size_t i = 0; i < graph->inputs.count; i++) FV_TRY(mirror(graph, graph->inputs.items[i], &job->padded[i]));
    FV_TRY(fv_graph_infer(graph));
    for (size_t i = 0; i < graph->outputs.count; i++) {
        fv_graph_result *output = &graph->outputs.items[i];
        fv_region kept = fv_region_whole(&job->outputs[i].padded);
        for (int64_t axis = 0; axis < kept.rank; axis++) kept.spans[axis].end -= job->outputs[i].excess[axis];
        FV_TRY(fv_graph_redirect_output(output, fv_cut(graph, output->tensor, &kept)));
    }
    return fv_graph_infer(graph);
}

static fv_status check_padded(const fv_tensor *input, const fv_shape *padded) {
    FV_REQUIRE(fv_tensor_shape(input), "input '%s' has no fixed shape", fv_tensor_name(input));
    bool holds = padded->rank == input->shape.rank;
    for (int64_t axis = 0; axis < input->shape.rank; axis++) {
        const int64_t extent = input->shape.dims[axis];
        holds &= extent ? padded->dims[axis] >= extent : !padded->dims[axis];
    }
    FV_REQUIRE(holds, "input '%s' is %s, which cannot be padded to %s", fv_tensor_name(input),
               fv_shape_text(&input->shape).text, fv_shape_text(padded).text);
    return FV_OK;
}

fv_status fv_graph_pad(fv_graph *graph, const fv_shape padded[]) {
    padding job = {.graph = graph, .padded = padded};
    bool any = false;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        FV_TRY(check_padded(graph->inputs.items[i], &padded[i]));
        any |= !fv_shape_equal(&graph->inputs.items[i]->shape, &padded[i]);
    }
    if (!any) return FV_OK;
    fv_status status = measure(&job);
    if (!status) status = rewrite(graph, &job);
    fv_graph_destroy(job.trial);
    free(job.outputs);
    return status;
}

/* ---- Finding the size ---- */

/* An axis that needs a multiple is refused again a whole number of them later. One that is merely too short, as a table
 * with too few features is, is not: padding that would invent data. */
static fv_status check_periodic(const fv_probe *probe, const fv_shape *padded) {
    const fv_shape *given = &probe->given[probe->lead];
    for (int64_t axis = probe->axes.begin; axis < probe->axes.end; axis++) {
        fv_shape later = *padded;
        if (padded->dims[axis] == given->dims[axis]) continue;
        later.dims[axis] += given->dims[axis];
        const fv_status status = fv_probe_try(probe, &later);
        FV_REQUIRE(status, "the input is too short");
        if (status != FV_ERROR_INVALID) return status;
    }
    return FV_OK;
}

static fv_status pad_to_least(fv_graph *graph, const fv_probe *probe, fv_shape *fitted) {
    fv_shape shape = probe->given[probe->lead], *padded = NULL;
    FV_TRY(fv_remove_dead_nodes(probe->graph));
    FV_TRY(fv_probe_round_up(probe, &shape));
    if (fv_shape_equal(&shape, &probe->given[probe->lead])) return FV_OK;
    FV_TRY(check_periodic(probe, &shape));
    FV_TRY(fv_new(padded, graph->inputs.count));
    for (size_t i = 0; i < graph->inputs.count; i++) padded[i] = fv_probe_shape(probe, i, &shape);
    const fv_status status = fv_graph_pad(graph, padded);
    if (!status) *fitted = shape;
    free(padded);
    return status;
}

fv_status fv_fit_copy(fv_graph *graph, const fv_graph *model, fv_layout layout, fv_shape *fitted) {
    fv_probe probe = {0};
    fv_graph *copy = NULL;
    *fitted = (fv_shape){0};
    fv_status status = fv_graph_infer(graph);
    if (status != FV_ERROR_INVALID) return status;
    status = fv_graph_clone_unlisted(graph, &copy);
    if (!status) status = fv_probe_open(&probe, copy, model, layout, 0);
    if (!status) status = pad_to_least(graph, &probe, fitted);
    fv_probe_close(&probe);
    /* What the user needs to know is why the given shapes fail. */
    return !status || status == FV_ERROR_MEMORY ? status : fv_graph_infer(graph);
}

fv_status fv_graph_fit(fv_graph *graph, fv_layout layout, fv_shape *fitted) {
    return fv_fit_copy(graph, graph, layout, fitted);
}
