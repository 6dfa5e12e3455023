#include "ops/recurrent.h"
#include "ops/walk.h"

#include "kernels/recurrent.h"

#include <fovea/lower.h>
#include <fovea/ops/math.h>
#include <fovea/ops/nn.h>
#include <fovea/ops/shape.h>
#include <fovea/ops/spatial.h>

enum {
    FUNCTIONS = 6,
    PLANE_ALIGNMENT = 64,       /* floats */
    MOST_RESIDENT_UNITS = 128,  /* one workgroup reads so many units' weights in about the time of a launch */
    MOST_RESIDENT_LOOPS = 8192, /* a thread's, in one launch */
    MOST_SOFTWARE_LANES = 4,    /* where threads take turns, more only add barriers */
    SHARED_SAMPLES = 4,
};

/* ---- The private operator ---- */

enum { PROJECTIONS, WEIGHTS, BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };

typedef struct fv_recurrence_attrs {
    size_t struct_size;
    int64_t cell, reverse, batch_first, input_forget;
    fv_ints functions;
    fv_floats alphas, betas;
    float clip;
} fv_recurrence_attrs;
#define fv_recurrence_defaults

static const fv_attr attributes[] = {
    FV_ATTR(fv_recurrence_attrs, cell, .doc = "The kind of layer"),
    FV_ATTR(fv_recurrence_attrs, reverse, .doc = "Whether a single direction runs backwards"),
    FV_ATTR(fv_recurrence_attrs, batch_first, .doc = "The layer's layout"),
    FV_ATTR(fv_recurrence_attrs, input_forget, .doc = "Whether the forget gate is one less the input gate"),
    FV_ATTR(fv_recurrence_attrs, functions, .doc = "The kinds of f, g and h for each direction"),
    FV_ATTR(fv_recurrence_attrs, alphas, .doc = "Their first coefficients"),
    FV_ATTR(fv_recurrence_attrs, betas, .doc = "Their second coefficients"),
    FV_ATTR(fv_recurrence_attrs, clip, .doc = "The bound on their arguments, or 0"),
};

static recurrent_params describe(const fv_node *node) {
    const fv_recurrence_attrs *attrs = fv_node_attrs(node);
    const int64_t *x = fv_input_shape(node, PROJECTIONS)->dims;
    const int64_t *weights = fv_input_shape(node, WEIGHTS)->dims;
    recurrent_params params = {.steps = (int)x[attrs->batch_first],
                               .batch = (int)x[1 - attrs->batch_first],
                               .hidden = (int)weights[1],
                               .directions = (int)weights[0],
                               .cell = (int)attrs->cell,
                               .reverse = (int)attrs->reverse,
                               .batch_first = (int)attrs->batch_first,
                               .input_forget = (int)attrs->input_forget,
                               .has_lengths = fv_node_input(node, LENGTHS) != NULL,
                               .peephole_type = fv_input_dtype(node, PEEPHOLES),
                               .clip = attrs->clip};
    for (unsigned i = 0; i < FUNCTIONS; i++) {
        params.functions += (int)((uint64_t)attrs->functions.values[i] << 4 * i);
        params.alphas[i] = attrs->alphas.values[i];
        params.betas[i] = attrs->betas.values[i];
    }
    return params;
}

static fv_status infer(fv_node *node) {
    const recurrent_params p = describe(node);
    const fv_dtype dtype = fv_input_dtype(node, PROJECTIONS);
    const fv_shape *state =
        p.batch_first ? FV_SHAPE(p.batch, p.directions, p.hidden) : FV_SHAPE(p.directions, p.batch, p.hidden);
    FV_TRY(fv_set_output(node, 0, dtype,
                         p.batch_first ? FV_SHAPE(p.batch, p.steps, p.directions, p.hidden)
                                       : FV_SHAPE(p.steps, p.directions, p.batch, p.hidden)));
    FV_TRY(fv_set_output(node, 1, dtype, state));
    return fv_set_output(node, 2, dtype, state);
}

static double arithmetic(const fv_node *node) {
    return 2 * (double)fv_shape_count(fv_input_shape(node, PROJECTIONS)) * describe(node).hidden;
}

const fv_operator_type gpu_recurrence_type = {
    .struct_size = sizeof gpu_recurrence_type,
    .name = "gpu.Recurrence",
    .doc = "The sequential part of a recurrent layer",
    .inputs = FV_PORTS({"projections"}, {"R", FV_PORT_PARAMETER}, {"B", FV_PORT_OPTIONAL | FV_PORT_PARAMETER},
                       {"sequence_lens", FV_PORT_OPTIONAL}, {"initial_h", FV_PORT_OPTIONAL},
                       {"initial_c", FV_PORT_OPTIONAL}, {"P", FV_PORT_OPTIONAL | FV_PORT_PARAMETER}),
    .outputs = FV_PORTS({"Y", FV_PORT_OPTIONAL}, {"Y_h", FV_PORT_OPTIONAL}, {"Y_c", FV_PORT_OPTIONAL}),
    FV_ATTR_TABLE(attributes, recurrence),
    .flags = FV_OP_PRIVATE,
    .infer = infer,
    .arithmetic = arithmetic,
};

/* ---- The rewrite ---- */

/* X times W, as [steps and batch in the node's order, directions, gates, hidden]. */
static fv_tensor *project(fv_graph *graph, const fv_node *node, const fv_recurrence *r) {
    const int64_t *x = fv_input_shape(node, FV_RNN_X)->dims;
    fv_tensor *rows = fv_reshape(graph, fv_node_input(node, FV_RNN_X), FV_SHAPE(x[0] * x[1], r->inputs));
    fv_tensor *weights =
        fv_reshape(graph, fv_node_input(node, FV_RNN_W), FV_SHAPE(r->directions * r->gates * r->hidden, r->inputs));
    fv_tensor *sums =
        r->inputs ? fv_apply(graph, "fused.Gemm", FV_ATTRS(fused_gemm, .transposed = 1), FV_INPUTS(rows, weights))
                  : fv_gemm(graph, rows, weights, NULL, FV_ATTRS(gemm, .transB = 1));
    return fv_reshape(graph, sums, FV_SHAPE(x[0], x[1], r->directions, r->gates, r->hidden));
}

/* R with the gates last and padded to four, so that one load serves them all. */
static fv_tensor *interleave_gates(fv_graph *graph, const fv_node *node, const fv_recurrence *r) {
    fv_tensor *gates =
        fv_reshape(graph, fv_node_input(node, FV_RNN_R), FV_SHAPE(r->directions, r->gates, r->hidden, r->hidden));
    gates = fv_transpose(graph, gates, FV_AXES(0, 2, 3, 1));
    return r->gates == 4 ? gates : fv_pad(graph, gates, FV_AXES(0, 0, 0, 0, 0, 0, 0, 4 - r->gates), NULL);
}

static int64_t cell_of(const fv_recurrence *r, const fv_recurrent_attrs *attrs) {
    if (r->gates == 3) return attrs->linear_before_reset ? CELL_LINEAR_GRU : CELL_GRU;
    return r->gates == 4 ? CELL_LSTM : CELL_RNN;
}

static fv_status split(fv_graph *graph, fv_node *node) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    const fv_recurrence r = fv_node_recurrence(node);
    int64_t kinds[FUNCTIONS];
    float alphas[FUNCTIONS];
    float betas[FUNCTIONS];
    for (int i = 0; i < FUNCTIONS; i++) {
        const fv_gate_function *function = &r.functions[i / 3][i % 3];
        kinds[i] = function->kind;
        alphas[i] = function->alpha;
        betas[i] = function->beta;
    }
    const fv_tensor *y = fv_apply(
        graph, gpu_recurrence_type.name,
        FV_ATTRS(recurrence, .cell = cell_of(&r, attrs), .reverse = attrs->direction == FV_REVERSE,
                 .batch_first = attrs->layout, .input_forget = attrs->input_forget, .functions = {FUNCTIONS, kinds},
                 .alphas = {FUNCTIONS, alphas}, .betas = {FUNCTIONS, betas}, .clip = attrs->clip),
        FV_INPUTS(project(graph, node, &r), interleave_gates(graph, node, &r), fv_node_input(node, FV_RNN_B),
                  fv_node_input(node, FV_RNN_LENGTHS), fv_node_input(node, FV_RNN_INITIAL_H),
                  fv_node_input(node, FV_RNN_INITIAL_C), fv_node_input(node, FV_RNN_PEEPHOLES)));
    fv_tensor *outputs[3];
    FV_TRY(fv_take_outputs(graph, y, FV_COUNT(outputs), outputs));
    for (int i = 0; i < fv_node_output_count(node); i++) FV_TRY(fv_tensor_replace(fv_node_output(node, i), outputs[i]));
    fv_node_destroy(node);
    return FV_OK;
}

fv_status gpu_split_recurrent(fv_graph *graph) {
    bool changed = false;
    /* From the last, since a replacement may forget the shapes that follow it. */
    for (fv_node *node = fv_graph_last(graph), *previous = NULL; node; node = previous) {
        previous = fv_node_previous(node);
        if (!fv_node_has(node, FV_OP_RECURRENT)) continue;
        FV_TRY(split(graph, node));
        changed = true;
    }
    return changed ? fv_graph_infer(graph) : FV_OK;
}

/* ---- The kernel ---- */

static gpu_buffer plane_of(gpu_buffer state, int plane, const recurrent_params *params) {
    state.memory.size = (uint64_t)params->plane * sizeof(float);
    state.memory.offset += (uint64_t)plane * state.memory.size;
    return state;
}

static bool is_plain(const recurrent_params *params) {
    const int used = params->cell == CELL_RNN ? 1 : params->cell == CELL_LSTM ? 3 : 2;
    for (int direction = 0; direction < params->directions; direction++)
        for (int i = 0; i < used; i++)
            if (((unsigned)params->functions >> 4U * (unsigned)(3 * direction + i) & 15U) !=
                DEFAULT_FUNCTION(params->cell, i))
                return false;
    return !params->has_lengths && !params->peephole_type && !params->input_forget && params->clip == 0;
}

static gpu_program choose_program(const fv_node *node, const recurrent_params *params, int samples) {
    const bool plain = is_plain(params);
    return (gpu_program){"recurrent",
                         GPU_THREADS,
                         {samples, fv_input_dtype(node, PROJECTIONS), fv_input_dtype(node, WEIGHTS),
                          fv_input_dtype(node, BIAS), plain ? params->cell : 0, plain ? params->lanes : 0,
                          params->phases > 1}};
}

/* A small layer stays in one workgroup for many steps. A large one spreads over the device, a launch to a phase. */
static fv_status add_steps(fv_call *call, recurrent_params params, gpu_buffer state) {
    const fv_node *node = fv_call_node(call);
    const bool resident = params.hidden <= MOST_RESIDENT_UNITS;
    const int samples = !resident && params.batch > 2 ? SHARED_SAMPLES : 1;
    const int64_t most_lanes =
        resident ? GPU_THREADS / gpu_power_of_two_above(params.hidden) : GPU_THREADS / 4 / samples;
    const int64_t phases = (int64_t)params.steps * (params.cell == CELL_GRU ? 2 : 1);
    params.lanes = (int)fv_min(gpu_power_of_two_above(fv_ceil_div(params.hidden, 4)), most_lanes);
    if (gpu_device_of(call)->software) params.lanes = (int)fv_min(params.lanes, MOST_SOFTWARE_LANES);
    params.phases = resident ? MOST_RESIDENT_LOOPS / (params.hidden / params.lanes + 32) : 1;
    if (phases == 0) return FV_OK;
    return gpu_add(
        call, GPU_DISPATCH(choose_program(node, &params, samples),
                           {GPU_INPUT(PROJECTIONS), GPU_INPUT(WEIGHTS), GPU_INPUT(BIAS), GPU_INPUT(LENGTHS),
                            GPU_INPUT(PEEPHOLES), GPU_OUTPUT(0), state, params.has_lengths ? GPU_FAULT : GPU_NONE},
                           {fv_ceil_div(params.batch, samples), fv_ceil_div(params.hidden, GPU_THREADS / params.lanes),
                            params.directions},
                           GPU_PARAMS(params),
                           .work = fv_min(params.phases, phases) * (params.hidden / params.lanes + 32) * GPU_TURN_WORK,
                           .repeats = fv_ceil_div(phases, params.phases) - 1));
}

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const int64_t count = fv_shape_count(fv_output_shape(node, 1));
    recurrent_params params = describe(node);
    params.plane = (int)fv_ceil_div(count, PLANE_ALIGNMENT) * PLANE_ALIGNMENT;
    params.has_output = fv_output_used(node, 0);
    gpu_buffer state;
    FV_TRY(gpu_scratch(call, (int64_t)params.plane * STATE_PLANES * (int64_t)sizeof(float), &state));

    const int first_planes[] = {0, PLANE_CELL};
    const int last_planes[] = {params.steps % 2, PLANE_CELL};
    for (int i = 0; i < 2; i++)
        FV_TRY(gpu_convert(call, count, GPU_INPUT(INITIAL_H + i),
                           params.steps ? fv_input_dtype(node, INITIAL_H + i) : FV_NO_DTYPE,
                           plane_of(state, first_planes[i], &params), FV_F32));
    FV_TRY(add_steps(call, params, state));
    for (int i = 0; i < 2; i++)
        if (fv_output_used(node, 1 + i))
            FV_TRY(gpu_convert(call, count, gpu_read_only(plane_of(state, last_planes[i], &params)), FV_F32,
                               GPU_OUTPUT(1 + i), fv_output_dtype(node, 1 + i)));
    return FV_OK;
}

const gpu_operator gpu_recurrent_operators[] = {
    {"GRU", GPU_REAL_TYPES},
    {"LSTM", GPU_REAL_TYPES},
    {"RNN", GPU_REAL_TYPES},
    {"gpu.Recurrence", GPU_REAL_TYPES, prepare},
    {NULL},
};
