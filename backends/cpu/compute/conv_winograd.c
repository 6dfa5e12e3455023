/* Convolution by Winograd's method. A batch of tiles is transformed, multiplied at each position of the transformed
 * domain, and transformed back while it is still in the cache. */
#include "compute/winograd.h"

#include <string.h>

enum { MOST_SPANS = 128, TRANSFORM_WORK = 24 /* for one value */ };

typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    cpu_tiling tiling;
    const float *weights;
    float *packed;
} packing;

/* `filters` is [taps][columns], for one input channel. */
static void pack_slices(const packing *job, const float *filters, cpu_winograd_tile tile, int64_t slice_step) {
    static const float zeros[CPU_WIDEST_PANEL];
    const int64_t *kernel = job->conv->window.kernel, rows = job->tiling.axes[1].span;
    const int64_t columns = job->tiling.axes[2].span;
    const float *taps[3 * 3];
    for (int64_t z = 0; z < kernel[0]; z++) {
        for (int64_t top = 0; top < kernel[1]; top += rows) {
            for (int64_t left = 0; left < kernel[2]; left += columns, tile.values += slice_step) {
                for (int64_t i = 0; i < rows * columns; i++) {
                    const int64_t y = top + i / columns, x = left + i % columns,
                                  tap = (z * kernel[1] + y) * kernel[2] + x;
                    taps[i] = y < kernel[1] && x < kernel[2] ? filters + tap * tile.channels : zeros;
                }
                job->isa->winograd_filter(&tile, taps);
            }
        }
    }
}

static void pack_panels(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    const cpu_tiling *t = &job->tiling;
    const int64_t taps = cpu_volume(job->conv->window.kernel), inputs = job->conv->inputs, panel = job->isa->panel;
    float filters[CPU_MOST_BOX_TAPS * CPU_WIDEST_PANEL];
    (void)worker;
    for (int64_t column = begin * panel; column < end * panel; column += panel) {
        const int64_t columns = cpu_min(panel, job->conv->outputs - column),
                      width = cpu_round_up(columns, job->isa->lanes);
        cpu_winograd_tile tile = cpu_tile_at(t, columns, job->packed + column * t->depth, t->weight_size);
        for (int64_t k = 0; k < inputs; k++, tile.values += width) {
            job->isa->transpose(job->weights + (column * inputs + k) * taps, inputs * taps, filters, columns, columns,
                                taps);
            pack_slices(job, filters, tile, inputs * width);
        }
    }
}

static void pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {
    const cpu_isa *isa = machine->isa;
    const cpu_tiling t = cpu_tiling_of(isa, conv);
    cpu_for_ranges(machine, cpu_ceil_div(conv->outputs, isa->panel),
                   isa->panel * t.depth * t.positions * TRANSFORM_WORK, pack_panels,
                   &(packing){isa, conv, t, weights, packed});
    memset(packed + t.positions * t.weight_size, 0, (size_t)conv->inputs * sizeof *packed);
}

/* A stretch of some chains, in the transformed domain. */
typedef struct {
    const cpu_machine *machine;
    const cpu_tiles *all;
    cpu_items items;
    int64_t first_chain, chains, first_place, length;
    float *inputs, *sums;
    cpu_batch_layout input_layout, sum_layout;
    cpu_link *links;
    const float **rows; /* in chains: the first link of each tile */
    cpu_blocks blocks;  /* of the products, by position */
} batch;

/* Batches are ranges of items. Where one holds all chains, an item is a place in them; otherwise a stretch of one. */
static bool takes_all_chains(const cpu_tiles *all) {
    return all->conv->batch_size == all->tiling.chains && all->tiling.length > 1;
}

static cpu_items items_of(const cpu_tiles *all) {
    const cpu_conv *conv = all->conv;
    const cpu_tiling *t = &all->tiling;
    cpu_items items = {t->chains * cpu_ceil_div(t->length, conv->batch_length), .most = conv->batch_size};
    if (takes_all_chains(all)) items = (cpu_items){t->length, .most = conv->batch_length};
    const int64_t tiles = takes_all_chains(all) ? t->chains : conv->batch_length;
    items.grain = conv->least_batch ? cpu_min(cpu_ceil_div(conv->least_batch, tiles), items.most) : items.most;
    return items;
}

/* Takes as many of the items as make one batch, and returns their end. */
static int64_t place_batch(batch *b, int64_t begin, int64_t end) {
    const cpu_conv *conv = b->all->conv;
    const cpu_tiling *t = &b->all->tiling;
    const bool places = takes_all_chains(b->all);
    b->first_chain = places ? 0 : begin % t->chains;
    b->first_place = places ? begin : begin / t->chains * conv->batch_length;
    b->chains = places ? t->chains : cpu_min(cpu_min(conv->batch_size, end - begin), t->chains - b->first_chain);
    b->length = cpu_min(conv->batch_length, (places ? end : t->length) - b->first_place);
    return begin + (places ? b->length : b->chains);
}

static int64_t links_a_chain(const batch *b) { return b->length + b->all->tiling.links - 1; }

static void list_rows(const batch *b) {
    for (int64_t chain = 0; b->all->tiling.links > 1 && chain < b->chains; chain++) {
        for (int64_t place = 0; place < b->length; place++)
            b->rows[chain * b->length + place] = b->inputs + (chain * links_a_chain(b) + place) * b->input_layout.width;
    }
}

static void transform_inputs(const void *context, int64_t begin, int64_t end, int worker) {
    const batch *b = context;
    const int64_t length = links_a_chain(b);
    cpu_site site = {0};
    (void)worker;
    for (int64_t chain = begin / length, i = begin; i < end; chain++) {
        site = cpu_next_site(b->all, site, b->first_chain + chain);
        cpu_box box = cpu_tile_box(b->all, site, b->first_place + i - chain * length);
        for (;; cpu_advance_box(b->all, &box)) {
            b->links[i] =
                cpu_transform_link(b->all, &box, b->inputs + i * b->input_layout.width, b->input_layout.stride);
            if (++i == cpu_min(end, (chain + 1) * length)) break;
        }
    }
}

static void transform_outputs(const void *context, int64_t begin, int64_t end, int worker) {
    const batch *b = context;
    cpu_site site = {0};
    (void)worker;
    for (int64_t chain = begin / b->length, i = begin; i < end; chain++) {
        site = cpu_next_site(b->all, site, b->first_chain + chain);
        cpu_box box = cpu_tile_box(b->all, site, b->first_place + i - chain * b->length);
        for (;; cpu_advance_box(b->all, &box)) {
            cpu_finish_tile(b->all, &box, b->links + i + chain * (b->all->tiling.links - 1),
                            b->sums + i * b->sum_layout.width, b->sum_layout.stride);
            if (++i == cpu_min(end, (chain + 1) * b->length)) break;
        }
    }
}

static cpu_lookahead panels_of(const batch *b, cpu_block block) {
    const cpu_tiling *t = &b->all->tiling;
    const float *first = b->all->data->packed + block.layer * t->weight_size + block.column * t->depth;
    return (cpu_lookahead){first, first + cpu_panels_size(b->all->isa, t->depth, block.columns)};
}

/* `product` brings what is to be fetched meanwhile, and keeps what is left of that. */
static void multiply_block(const batch *b, cpu_block block, cpu_product *product) {
    static const cpu_epilogue nothing;
    const cpu_batch_layout from = b->input_layout, to = b->sum_layout;
    product->rows = cpu_min(block.rows, b->chains * b->length - block.row);
    product->columns = block.columns;
    product->depth = b->all->tiling.depth;
    product->taps = 1;
    product->left = b->inputs + block.layer * from.stride + block.row * from.width;
    product->left_stride = from.width;
    product->runs = b->all->tiling.links > 1 && b->chains > 1 ? b->rows + block.row : NULL;
    product->run_offset = block.layer * from.stride;
    product->panels = panels_of(b, block).next;
    product->target = (cpu_target){b->sums, block.layer * to.stride + block.row * to.width + block.column, block.column,
                                   to.width, &nothing};
    if (product->rows > 0) (b->all->data->bytes ? b->all->isa->multiply_pairs : b->all->isa->multiply)(product);
}

/* ---- A batch for each thread ---- */

/* Rows of the image that are soon read or written. After the last comes an empty one. */
typedef struct {
    cpu_lookahead spans[MOST_SPANS + 1];
    int count;
} span_list;

static void add_span(span_list *list, const float *image, int64_t channels, int64_t pixel, int64_t pixels) {
    const cpu_lookahead span = {image + pixel * channels, image + (pixel + cpu_max(pixels, 0)) * channels};
    if (list->count && list->spans[list->count - 1].end == span.next)
        list->spans[list->count - 1].end = span.end;
    else if (list->count < MOST_SPANS && pixels > 0)
        list->spans[list->count++] = span;
}

/* What a batch covers along an axis, if its chains are all in one row: `length` is in tiles or in links. */
static int64_t reach(const batch *b, int axis, int64_t length) {
    const cpu_tiling *t = &b->all->tiling;
    if (axis == t->chain_axis) return length * t->axes[axis].edge * (axis == 2 ? t->axes[2].tiles : 1);
    return t->axes[axis].edge * (axis == 2 ? b->chains : 1);
}

/* The upper rows of a tile were read by those above it. */
static void list_input_spans(const batch *b, span_list *list) {
    const cpu_conv *conv = b->all->conv;
    const cpu_window *w = &conv->window;
    const cpu_tile_axis *axes = b->all->tiling.axes;
    const cpu_box at = cpu_tile_box(b->all, cpu_site_of(b->all, b->first_chain), b->first_place);
    const int64_t pixels = cpu_min(reach(b, 2, links_a_chain(b)), w->input[2] - at.x);
    const int64_t top = axes[1].groups * axes[1].span - 1, bottom = top + reach(b, 1, links_a_chain(b));
    for (int source = 0; source < conv->sources; source++) {
        for (int64_t z = 0; z < reach(b, 0, links_a_chain(b)); z++) {
            for (int64_t y = at.line.y ? top : 0; y < bottom; y++) {
                const int64_t start = cpu_input_line(w, at.line, axes[0].groups - 1 + z, y);
                if (start >= 0)
                    add_span(list, b->all->data->sources[source], conv->source_channels[source], start + at.x, pixels);
            }
        }
    }
}

/* Of the output, or of what lies as it does. */
static void list_spans_in(const float *image, const batch *b, span_list *list) {
    const cpu_conv *conv = b->all->conv;
    const cpu_window *w = &conv->window;
    const cpu_box at = cpu_tile_box(b->all, cpu_site_of(b->all, b->first_chain), b->first_place);
    const int64_t pixels = cpu_min(reach(b, 2, b->length), w->output[2] - at.x);
    cpu_line line = at.line;
    for (int64_t z = reach(b, 0, b->length); z && line.z < w->output[0]; z--, line.z += w->dilation[0]) {
        line.y = at.line.y;
        for (int64_t y = reach(b, 1, b->length); y && line.y < w->output[1]; y--, line.y += w->dilation[1])
            add_span(list, image, conv->outputs, cpu_output_pixel(w, line, at.x), pixels);
    }
}

static void list_output_spans(const batch *b, span_list *list) {
    const cpu_conv_data *data = b->all->data;
    if (data->epilogue.residual && data->epilogue.residual != data->output)
        list_spans_in(data->epilogue.residual, b, list);
    list_spans_in(data->output, b, list);
}

static void list_by_rows(batch b, void (*list_row)(const batch *b, span_list *list), span_list *list) {
    const int64_t end = b.first_chain + b.chains;
    for (; b.first_chain < end && list->count < MOST_SPANS; b.first_chain += b.chains) {
        b.chains = cpu_min(end - b.first_chain, cpu_site_of(b.all, b.first_chain).run);
        list_row(&b, list);
    }
}

/* What this batch writes, and what the items that come next read. */
static void list_spans(batch b, int64_t next, int64_t count, span_list *list) {
    list->count = 0;
    if (!b.all->data->bytes) list_by_rows(b, list_output_spans, list);
    if (!b.all->data->bytes && count) {
        place_batch(&b, next, next + count);
        list_by_rows(b, list_input_spans, list);
    }
    list->spans[list->count] = (cpu_lookahead){0};
}

/* The items from `end` that belong to the same thread's share. */
static int64_t rest_of_share(const batch *b, int64_t end) {
    const int64_t threads = cpu_min(b->all->conv->threads, b->items.count), least = b->items.count / threads;
    const int64_t in_longer = b->items.count % threads * (least + 1);
    if (end <= in_longer) return cpu_round_up(end, least + 1) - end;
    return cpu_round_up(end - in_longer, least) - (end - in_longer);
}

static void multiply_batch(const batch *b, const span_list *list, bool last, int worker) {
    cpu_block block = cpu_block_at(&b->blocks, 0);
    const cpu_lookahead first = panels_of(b, block);
    const cpu_lookahead successor = cpu_follow_trail(b->machine, first, b->all->data->packed, worker);
    cpu_product product = {.later_data = list->spans};
    for (int64_t i = 1; i < b->blocks.count; i++) {
        const cpu_block next = cpu_block_at(&b->blocks, i);
        product.next_panels = panels_of(b, next);
        multiply_block(b, block, &product);
        block = next;
    }
    product.next_panels = last ? successor : first;
    multiply_block(b, block, &product);
}

static void convolve_batches(const void *context, int64_t begin, int64_t end, int worker) {
    batch b = *(const batch *)context;
    const cpu_conv *conv = b.all->conv;
    const int64_t floats = conv->scratch_floats / conv->threads;
    cpu_link links[CPU_MOST_BATCH_LINKS];
    const float *rows[CPU_MOST_BATCH_LINKS];
    span_list list;
    b.links = links;
    b.rows = rows;
    /* Where layers share their scratch, a thread has the same part in all. */
    const int64_t ample = b.all->data->ample_floats / conv->threads / CPU_LINE_FLOATS * CPU_LINE_FLOATS;
    b.sums = b.all->data->scratch + worker * cpu_max(floats, ample);
    b.inputs = b.sums + floats - b.all->tiling.positions * b.input_layout.stride;
    for (int64_t next = begin; begin < end; begin = next) {
        next = place_batch(&b, begin, end);
        const int64_t rest = rest_of_share(&b, next);
        list_rows(&b);
        transform_inputs(&b, 0, b.chains * links_a_chain(&b), worker);
        list_spans(b, next, rest, &list);
        multiply_batch(&b, &list, !rest, worker);
        transform_outputs(&b, 0, b.chains * b.length, worker);
    }
}

/* ---- A batch for all threads ---- */

static void multiply_shared_block(const void *context, int64_t index, int worker) {
    const batch *b = context;
    multiply_block(
        b, cpu_block_at(&b->blocks, index),
        &(cpu_product){.next_panels = cpu_panels_ahead(b->machine, &b->blocks, index, b->all->data->packed, worker)});
}

static void multiply_in_place(const void *context, int64_t position, int worker) {
    const batch *b = context;
    batch own = *b;
    const int64_t floats = cpu_sum_layout(b->all->isa, b->all->conv).stride;
    own.sums = b->inputs + b->all->tiling.positions * b->input_layout.stride + worker * floats;
    own.sum_layout.stride = 0;
    for (int64_t i = 0; i < b->blocks.across; i++) multiply_shared_block(&own, position * b->blocks.across + i, worker);
    memcpy(b->sums + position * b->sum_layout.stride, own.sums,
           (size_t)(b->chains * b->length * b->sum_layout.width) * sizeof(float));
}

static void convolve_together(batch b) {
    const cpu_tiling *t = &b.all->tiling;
    const bool in_place = b.all->conv->sharing == CPU_SHARED_IN_PLACE;
    cpu_link links[CPU_MOST_BATCH_LINKS];
    const float *rows[CPU_MOST_BATCH_LINKS];
    b.links = links;
    b.rows = rows;
    b.inputs = b.all->data->scratch;
    b.sums = b.inputs + (in_place ? 0 : t->positions * b.input_layout.stride);
    if (in_place) b.input_layout.stride = b.sum_layout.stride = cpu_max(b.input_layout.stride, b.sum_layout.stride);
    for (int64_t next = 0; next < b.items.count;) {
        next = place_batch(&b, next, b.items.count);
        list_rows(&b);
        cpu_for_ranges(b.machine, b.chains * links_a_chain(&b), t->positions * b.input_layout.width * TRANSFORM_WORK,
                       transform_inputs, &b);
        cpu_for_tasks(b.machine, in_place ? t->positions : b.blocks.count,
                      in_place ? multiply_in_place : multiply_shared_block, &b);
        cpu_for_ranges(b.machine, b.chains * b.length, t->positions * b.all->conv->outputs * TRANSFORM_WORK,
                       transform_outputs, &b);
    }
}

static void run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    const cpu_isa *isa = machine->isa;
    cpu_tiles all;
    cpu_set_out_tiles(&all, isa, conv, data);
    batch b = {machine, &all, items_of(&all), .input_layout = cpu_input_layout(isa, conv, &all.tiling),
               .sum_layout = cpu_sum_layout(isa, conv)};
    cpu_machine team = *machine;
    if (conv->sharing != CPU_SHARED_BATCH) team.threads = 1;
    b.blocks = cpu_cut_blocks(&team, all.tiling.positions, conv->batch_size * conv->batch_length, conv->outputs,
                              all.tiling.depth, INT64_MAX);
    if (conv->sharing != CPU_OWN_BATCHES)
        convolve_together(b);
    else
        cpu_pool_divide(machine->pool, (int)machine->threads, b.items, convolve_batches, &b);
}

const cpu_conv_method cpu_conv_winograd_long = {
    "winograd1x4 long", cpu_plan_winograd, pack, run, {1, CPU_LONG_SPAN, CPU_LONG_SPAN}};

#define DEFINE_METHOD(height, width)                                                                                   \
    const cpu_conv_method cpu_conv_winograd##height##x##width = {                                                      \
        "winograd" #height "x" #width, cpu_plan_winograd, pack, run, {height, width, 3}};
CPU_WINOGRAD_FORMS(DEFINE_METHOD)
