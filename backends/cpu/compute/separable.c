#include "compute/separable.h"

enum { BAND_PIXELS = 8 * CPU_TILE_ROWS, LEAST_ROWS_A_THREAD = 8 };

/* At the start of a worker's scratch: lets a band use the expanded rows that the one before left in the ring. */
typedef struct {
    int64_t next_band, expanded;
} bookmark;

static cpu_machine alone(const cpu_machine *machine) {
    return (cpu_machine){machine->isa, NULL,         1,    machine->cache_floats, machine->cache_floats / 4,
                         NULL,         CPU_ANY_FORM, false};
}

static int64_t row_floats(const cpu_conv *conv) { return conv->window.output[2] * conv->outputs; }

bool cpu_separable_plan(const cpu_machine *machine, cpu_separable *chain) {
    const cpu_machine worker = alone(machine);
    const cpu_conv *expand = &chain->stages[CPU_EXPAND], *filter = &chain->stages[CPU_FILTER],
                   *project = &chain->stages[CPU_PROJECT];
    const cpu_window *w = &filter->window;
    static const cpu_conv_method *const filters[] = {&cpu_conv_depthwise, NULL}, *const products[] = {&cpu_conv_narrow,
                                                                                                      &cpu_conv_direct,
                                                                                                      NULL};
    int64_t own = 0;
    for (cpu_conv *stage = chain->stages; stage < chain->stages + CPU_STAGES; stage++) {
        if (!stage->outputs) continue;
        if (stage->window.input[0] != 1 || stage->window.output[0] != 1) return false;
        cpu_conv_choose(&worker, stage, stage == filter ? filters : products);
        if (!stage->method) return false;
        own = cpu_max(own, stage->scratch_floats);
    }
    if (!w->output[2]) return false;
    chain->band = cpu_ceil_div(BAND_PIXELS, w->output[2]);
    chain->ring = (chain->band - 1) * w->stride[1] + (w->kernel[1] - 1) * w->dilation[1] + 1;
    chain->ring_floats = cpu_round_up(chain->ring * row_floats(expand), CPU_LINE_FLOATS);
    chain->band_floats = project->outputs ? cpu_round_up(chain->band * row_floats(filter), CPU_LINE_FLOATS) : 0;
    chain->worker_floats = CPU_LINE_FLOATS + chain->ring_floats + chain->band_floats + own;

    chain->threads = cpu_affordable_threads(machine, chain->worker_floats);
    return true;
}

bool cpu_separable_pays(const cpu_machine *machine, const cpu_separable *chain) {
    const cpu_conv *expand = &chain->stages[CPU_EXPAND], *filter = &chain->stages[CPU_FILTER],
                   *project = &chain->stages[CPU_PROJECT];
    const cpu_window *w = &filter->window;
    cpu_machine in_floats = *machine; /* a block that waits for memory gains less from bfloat16 than from the cache */
    in_floats.bfloats = false;
    for (const cpu_conv *stage = chain->stages; stage < chain->stages + CPU_STAGES; stage++) {
        cpu_conv best = *stage;
        if (stage->outputs) cpu_conv_plan(&in_floats, &best);
        if (best.method != stage->method) return false;
    }
    int64_t between = w->batch * cpu_volume(expand->outputs ? w->input : w->output) * filter->outputs;
    int64_t weights = expand->packed_floats + filter->packed_floats + project->packed_floats;
    return between > machine->threads * machine->cache_floats / 2 && weights <= machine->cache_floats / 2 &&
           w->batch * w->output[1] >= machine->threads * LEAST_ROWS_A_THREAD &&
           chain->worker_floats <= 2 * machine->cache_floats;
}

typedef struct {
    cpu_machine worker;
    const cpu_separable *chain;
    const cpu_conv_data *stages;
    const float *input;
    float *output, *scratch;
} separable_job;

/* Where one stage reads and writes: `rows` rows of its result, from row `first` of image `image`. */
typedef struct {
    int64_t image, first, rows;
    const float *input; /* NULL for the chain's */
    float *output;      /* likewise */
    float *scratch;
} stage_rows;

static void run_stage(const separable_job *job, int stage, stage_rows part) {
    cpu_conv conv = job->chain->stages[stage];
    cpu_conv_data data = job->stages[stage];
    cpu_window *w = &conv.window;
    int64_t offset = (part.image * w->output[1] + part.first) * row_floats(&conv);
    data.sources[0] = part.input ? part.input : job->input + part.image * cpu_volume(w->input) * conv.inputs;
    data.output = part.output ? part.output : job->output + offset;
    data.scratch = part.scratch;
    if (data.epilogue.residual) data.epilogue.residual += offset;
    if (cpu_conv_is_product(&conv)) {
        if (!part.input) data.sources[0] += part.first * w->input[2] * conv.inputs;
        w->input[1] = part.rows;
    } else {
        w->pad[1] -= part.first * w->stride[1];
        w->ring = part.input ? job->chain->ring : 0;
    }
    w->batch = 1;
    w->output[1] = part.rows;
    if (conv.factored.rows) { /* its blocks were cut for the whole image */
        cpu_machine limited = job->worker;
        limited.scratch_floats = conv.scratch_floats;
        conv.method->plan(&limited, &conv);
    }
    cpu_conv_run(&job->worker, &conv, &data);
}

/* Brings into the ring the rows that `band` reads, from `done` on. Returns the end of those that it holds. */
static int64_t expand_rows(const separable_job *job, stage_rows band, int64_t done, float *ring) {
    const cpu_separable *chain = job->chain;
    const cpu_window *w = &chain->stages[CPU_FILTER].window;
    int64_t end = cpu_min(w->input[1], cpu_tap_position(w, 1, band.first + band.rows - 1, w->kernel[1] - 1) + 1);
    stage_rows part = {
        .image = band.image, .first = cpu_max(done, cpu_tap_position(w, 1, band.first, 0)), .scratch = band.scratch};
    for (; part.first < end; part.first += part.rows) {
        int64_t slot = part.first % chain->ring;
        part.rows = cpu_min(end - part.first, chain->ring - slot);
        part.output = ring + slot * row_floats(&chain->stages[CPU_EXPAND]);
        run_stage(job, CPU_EXPAND, part);
    }
    return part.first;
}

static void run_band(const void *context, int64_t index, int worker) {
    const separable_job *job = context;
    const cpu_separable *chain = job->chain;
    const int64_t height = chain->stages[CPU_FILTER].window.output[1], bands = cpu_ceil_div(height, chain->band);
    float *own = job->scratch + worker * chain->worker_floats, *ring = own + CPU_LINE_FLOATS,
          *filtered = ring + chain->ring_floats;
    stage_rows band = {
        .image = index / bands, .first = index % bands * chain->band, .scratch = filtered + chain->band_floats};
    band.rows = cpu_min(chain->band, height - band.first);
    if (chain->stages[CPU_EXPAND].outputs) {
        bookmark *mark = (bookmark *)own;
        *mark = (bookmark){index + 1,
                           expand_rows(job, band, band.first && mark->next_band == index ? mark->expanded : 0, ring)};
        band.input = ring;
    }
    band.output = chain->stages[CPU_PROJECT].outputs ? filtered : NULL;
    run_stage(job, CPU_FILTER, band);
    if (!band.output) return;
    band.input = filtered;
    band.output = NULL;
    run_stage(job, CPU_PROJECT, band);
}

void cpu_separable_run(const cpu_machine *machine, const cpu_separable *chain, const cpu_conv_data stages[CPU_STAGES],
                       const float *input, float *output, float *scratch) {
    const cpu_window *w = &chain->stages[CPU_FILTER].window;
    for (int64_t worker = 0; worker < chain->threads; worker++)
        *(bookmark *)(scratch + worker * chain->worker_floats) = (bookmark){0};
    cpu_pool_run(machine->pool, (int)chain->threads, w->batch * cpu_ceil_div(w->output[1], chain->band), run_band,
                 &(separable_job){alone(machine), chain, stages, input, output, scratch});
}
