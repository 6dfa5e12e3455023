/* How Winograd's method cuts an image into tiles, and deals batches of them to threads. */
#include "compute/winograd.h"

#include <math.h>

enum {
    LEAST_CHANNELS = 8,
    MOST_ROW_DILATION = 4,           /* beyond it, a tile is taller than the bands of a sweep */
    LEAST_BATCH = 4 * CPU_TILE_ROWS, /* tiles that pay for fetching the weights once */
    MOST_BATCH = 8 * CPU_TILE_ROWS,
    MOST_BATCH_IN_PLACE = 4 * MOST_BATCH, /* which is one row of blocks */
    USUAL_LENGTH = 12, /* of the chains in a batch: more planes would contend for the same sets of the cache */
};

/* Cycles to set out a link or a tile, and to transform a vector on one core or from one to another. */
static const double SETTING_CYCLES = 70, VECTOR_CYCLES = 5, SHARED_VECTOR_CYCLES = 11;

static int span_of(const cpu_conv *conv, int edge) { return edge == 1 ? 1 : conv->method->edges[2]; }

cpu_tiling cpu_tiling_of(const cpu_isa *isa, const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    cpu_tiling t = {.positions = 1, .slices = 1, .chains = w->batch, .length = 1, .links = 1};
    for (int axis = 0; axis < CPU_AXES; axis++) {
        const int edge = axis ? conv->method->edges[axis - 1] : 1, span = span_of(conv, edge);
        const int64_t step = w->dilation[axis], extent = w->output[axis], whole = extent / step / edge;
        cpu_tile_axis *a = &t.axes[axis];
        *a = (cpu_tile_axis){edge, edge + span - 1, span, cpu_ceil_div(w->kernel[axis], span),
                             whole * step + cpu_min(step, extent - whole * step * edge)};
        if (span == edge && a->groups > 1 && w->stride[axis] == 1 && t.links * t.slices == 1) {
            t.chain_axis = axis;
            t.links = a->groups;
            t.length = cpu_ceil_div(extent, step * edge);
            a->groups = 1;
            a->tiles = cpu_min(step, extent);
        }
        t.positions *= a->size;
        t.slices *= a->groups;
        t.chains *= a->tiles;
    }
    t.depth = t.links * t.slices * conv->inputs;
    t.weight_size = cpu_panels_size(isa, t.depth, conv->outputs);
    return t;
}

static bool applies(const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    for (int axis = 1; axis < CPU_AXES; axis++) {
        const int span = span_of(conv, conv->method->edges[axis - 1]);
        if (span > 1 && (w->kernel[axis] < span || w->stride[axis] != 1)) return false;
    }
    return !conv->transposed && conv->groups == 1 && conv->inputs >= LEAST_CHANNELS &&
           conv->outputs >= LEAST_CHANNELS && cpu_volume(w->kernel) <= CPU_MOST_BOX_TAPS &&
           (conv->method->edges[0] == 1 || w->dilation[1] <= MOST_ROW_DILATION);
}

/* The positions are an odd number of cache lines apart, so that those of a tile fall in different sets. */
static cpu_batch_layout layout_of(int64_t width, int64_t count) {
    return (cpu_batch_layout){width, (cpu_ceil_div(count * width, CPU_LINE_FLOATS) | 1) * CPU_LINE_FLOATS};
}

static int64_t batch_tiles(const cpu_conv *conv) { return conv->batch_size * conv->batch_length; }

static int64_t batch_links(const cpu_conv *conv, const cpu_tiling *t) {
    return conv->batch_size * (conv->batch_length + t->links - 1);
}

/* The links of a tile lie end to end, as one row of a product. */
cpu_batch_layout cpu_input_layout(const cpu_isa *isa, const cpu_conv *conv, const cpu_tiling *t) {
    return layout_of(t->links > 1 ? t->depth / t->links : cpu_round_up(t->depth, isa->lanes), batch_links(conv, t));
}

cpu_batch_layout cpu_sum_layout(const cpu_isa *isa, const cpu_conv *conv) {
    return layout_of(cpu_round_up(conv->outputs, isa->lanes), batch_tiles(conv));
}

/* A thread with a batch of its own writes the sums of each position over the inputs of the one before. */
static int64_t batch_floats(const cpu_isa *isa, const cpu_conv *conv, const cpu_tiling *t) {
    const int64_t inputs = cpu_input_layout(isa, conv, t).stride, sums = cpu_sum_layout(isa, conv).stride;
    if (conv->sharing == CPU_SHARED_BATCH) return t->positions * (inputs + sums);
    return t->positions * cpu_max(inputs, sums) + sums * (conv->sharing == CPU_OWN_BATCHES ? 1 : conv->threads);
}

static void shape_batch(cpu_conv *conv, const cpu_tiling *t, int64_t tiles) {
    const int64_t longest = cpu_max(cpu_min(tiles, USUAL_LENGTH), tiles / t->chains);
    conv->batch_length = cpu_ceil_div(t->length, cpu_ceil_div(t->length, longest));
    conv->batch_size = tiles / conv->batch_length;
}

/* Shapes the largest batch, of up to `tiles`, that fits in `floats`. Returns its tiles, or 0. */
static int64_t fit_batch(const cpu_isa *isa, cpu_conv *conv, const cpu_tiling *t, int64_t tiles, int64_t floats) {
    while (tiles) {
        shape_batch(conv, t, tiles);
        const int64_t needed = batch_floats(isa, conv, t);
        if (needed <= floats && batch_links(conv, t) <= CPU_MOST_BATCH_LINKS) break;
        tiles = cpu_min(tiles - 1, needed > floats ? tiles * floats / needed + 1 : tiles * 7 / 8);
    }
    return tiles;
}

static int64_t batch_count(const cpu_conv *conv, const cpu_tiling *t) {
    return cpu_ceil_div(t->chains, conv->batch_size) * cpu_ceil_div(t->length, conv->batch_length);
}

/* Shrinks the batch until there are as many for each team, or nearly. Returns the most that one takes. */
static int64_t even_out(cpu_conv *conv, const cpu_tiling *t, int64_t teams) {
    const int64_t wanted = cpu_round_up(batch_count(conv, t), teams);
    int64_t across = cpu_ceil_div(t->chains, conv->batch_size), along = cpu_ceil_div(t->length, conv->batch_length);
    if (t->chains >= t->length) across = cpu_min(t->chains, wanted / along);
    along = cpu_min(t->length, wanted / across);
    across = cpu_min(t->chains, wanted / along);
    conv->batch_size = cpu_ceil_div(t->chains, across);
    conv->batch_length = cpu_ceil_div(t->length, along);
    return wanted / teams;
}

static int64_t sharers_of(const cpu_conv *conv) { return conv->sharing == CPU_OWN_BATCHES ? 1 : conv->threads; }

static double batch_cycles(const cpu_machine *machine, const cpu_conv *conv, const cpu_tiling *t, bool first) {
    const int64_t lanes = machine->isa->lanes, sharers = sharers_of(conv);
    const bool in_place = conv->sharing == CPU_SHARED_IN_PLACE;
    const double vector = (double)t->positions * (sharers > 1 ? SHARED_VECTOR_CYCLES : VECTOR_CYCLES);
    const double tile = SETTING_CYCLES + vector * (double)cpu_ceil_div(conv->outputs, lanes) * (in_place ? 1.25 : 1);
    double link = SETTING_CYCLES;
    for (int i = 0; i < conv->sources; i++)
        link += vector * (double)(cpu_ceil_div(conv->source_channels[i], lanes) * t->slices);
    const int64_t positions = in_place ? cpu_round_up(t->positions, sharers) : t->positions;
    return link * (double)cpu_ceil_div(batch_links(conv, t), sharers) +
           tile * (double)cpu_ceil_div(batch_tiles(conv), sharers) +
           cpu_product_cycles(machine, batch_tiles(conv), positions * t->weight_size, sharers, first) +
           3 * cpu_meeting_cycles(sharers);
}

/* `conv` has its sharing and its threads. */
static bool plan_batches(const cpu_machine *machine, cpu_conv *conv, const cpu_tiling *t) {
    const cpu_isa *isa = machine->isa;
    const int64_t sharers = sharers_of(conv), teams = conv->threads / sharers;
    const int64_t most = conv->sharing == CPU_SHARED_IN_PLACE ? MOST_BATCH_IN_PLACE : CPU_MOST_BATCH_LINKS;
    const int64_t cached =
        fit_batch(isa, conv, t, cpu_min(sharers * MOST_BATCH, most), sharers * machine->cache_floats / 2);
    const bool heavy =
        t->positions * t->weight_size > machine->cache_floats && t->chains * t->length <= teams * MOST_BATCH;
    const int64_t size = cpu_max(cached, sharers > 1 || heavy ? MOST_BATCH : LEAST_BATCH);
    if (!fit_batch(isa, conv, t, size - size % CPU_TILE_ROWS, machine->scratch_floats / teams)) return false;
    const int64_t rounds = even_out(conv, t, teams);
    const bool stays_cached = t->positions * t->weight_size < machine->cache_floats * 7 / 10;
    conv->least_batch = teams > 1 && stays_cached ? LEAST_BATCH / 2 * t->links : 0;
    conv->scratch_floats = teams * batch_floats(isa, conv, t);
    conv->cycles = batch_cycles(machine, conv, t, true) + (double)(rounds - 1) * batch_cycles(machine, conv, t, false) +
                   cpu_meeting_cycles(teams);
    return true;
}

/* Keeps in `best` the quickest number of threads for `trial`, if that is quicker. */
static void try_threads(const cpu_machine *machine, cpu_conv trial, const cpu_tiling *t, cpu_conv *best) {
    const int64_t fewest = trial.sharing == CPU_OWN_BATCHES ? 1 : 2;
    double cycles = INFINITY;
    /* Fewer threads have more scratch each, and meet sooner. */
    for (trial.threads = machine->threads; trial.threads >= fewest; trial.threads /= 2) {
        if (!plan_batches(machine, &trial, t)) continue;
        if (trial.cycles >= cycles) break;
        cycles = trial.cycles;
        if (cycles < best->cycles) *best = trial;
    }
}

bool cpu_plan_winograd(const cpu_machine *machine, cpu_conv *conv) {
    if (!applies(conv)) return false;
    const cpu_tiling t = cpu_tiling_of(machine->isa, conv);
    if (!t.chains || t.slices * t.positions > CPU_MOST_TILE_PIXELS) return false;
    conv->packed_floats = t.positions * t.weight_size + conv->inputs;
    conv->joins_sources = true;
    conv->cycles = INFINITY;
    cpu_conv trial = *conv;
    for (trial.sharing = CPU_OWN_BATCHES; trial.sharing <= CPU_SHARED_IN_PLACE; trial.sharing++)
        try_threads(machine, trial, &t, conv);
    return conv->cycles < INFINITY;
}
