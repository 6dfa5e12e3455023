#include "compute/factored.h"

#include "simd/factored.h"

#include <string.h>

enum {
    LEAST_COLUMNS = 48, /* fewer do not pay for balancing a row */
    LEAST_DEPTH = 48,
    LEAST_WEIGHTS = 16384, /* or half as many, where rows are whole cache lines and have more columns to serve */
    LEAST_ROWS = 3 * (CPU_FACTORED_ROWS - 1),
    LEAST_BLOCK_ROWS = 4 * CPU_TILE_ROWS,
    LEAST_KEPT_ROWS = 8 * CPU_TILE_ROWS,
    MOST_ROWS = 24 * CPU_FACTORED_ROWS,

    LONGEST_STRETCH = 640,
    BALANCING_WORK = 32,
};

/* A deep tap is cut evenly, so that a row can skip the stretches that are in its padding. */
static int64_t stretch_of(int64_t taps, int64_t channels) {
    const int64_t depth = taps * channels, cuts = cpu_ceil_div(channels, LONGEST_STRETCH);
    if (channels >= LONGEST_STRETCH / 3 && channels % cuts == 0) return channels / cuts;
    return cpu_min(depth, cpu_round_up(cpu_ceil_div(depth, cpu_ceil_div(depth, LONGEST_STRETCH)), CPU_LINE_FLOATS));
}

cpu_right_form cpu_right_form_of(const cpu_isa *isa, int64_t taps, int64_t channels, int64_t columns) {
    const int64_t depth = taps * channels;
    const bool is_neat = depth % CPU_LINE_FLOATS == 0 && columns >= 2 * (int64_t)LEAST_COLUMNS;
    const bool pays = isa->factoring && columns >= LEAST_COLUMNS && depth >= LEAST_DEPTH &&
                      depth * columns >= LEAST_WEIGHTS / (is_neat ? 2 : 1);
    return (cpu_right_form){depth, columns, pays ? stretch_of(taps, channels) : 0};
}

static int64_t stretch_count(const cpu_right_form *form) { return cpu_ceil_div(form->depth, form->stretch); }

int64_t cpu_right_size(const cpu_isa *isa, const cpu_right_form *form) {
    return cpu_panels_size(isa, form->depth + (form->stretch ? 1 + stretch_count(form) : 0), form->columns);
}

typedef struct {
    const cpu_isa *isa;
    const cpu_right_form *form;
    float *pack;
} packing;

static void balance_panels(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    const int64_t panel = job->isa->panel, depth = job->form->depth;
    const int64_t stride = cpu_round_up(job->form->columns, job->isa->lanes);
    (void)worker;
    for (int64_t column = begin * panel; column < end * panel; column += panel)
        job->isa->factoring->balance_panel(job->pack + column * depth, depth, cpu_min(panel, stride - column),
                                           job->form->stretch, job->pack + depth * stride + column, stride);
}

void cpu_factor_panels(const cpu_machine *machine, const cpu_right_form *form, float *pack) {
    const cpu_isa *isa = machine->isa;
    if (form->stretch)
        cpu_for_ranges(machine, cpu_ceil_div(form->columns, isa->panel), isa->panel * form->depth * BALANCING_WORK,
                       balance_panels, &(packing){isa, form, pack});
}

/* ---- Planning ----
 * A worker's scratch has a line that tells which rows it keeps, the balanced rows of one stretch or of all, and the
 * sums of each panel. */

/* An odd number of cache lines, so that the rows of a tile fall in different sets. */
static int64_t row_stride(const cpu_right_form *form) {
    return ((1 + cpu_ceil_div(form->stretch, CPU_LINE_FLOATS)) | 1) * CPU_LINE_FLOATS;
}

static int64_t balanced_floats(const cpu_right_form *form, bool keeps) {
    return row_stride(form) * (keeps ? stretch_count(form) : 1);
}

static int64_t floats_a_row(const cpu_isa *isa, const cpu_right_form *form, int64_t columns, bool keeps) {
    return balanced_floats(form, keeps) + (stretch_count(form) > 1 ? cpu_round_up(columns, isa->panel) : 0);
}

/* Bands of at most `most_rows`. A thread takes the strips of one band in turn, so it seldom meets new rows. */
static void cut_bands(const cpu_machine *machine, cpu_blocks *blocks, int64_t most_rows, int64_t most_panels,
                      bool keeps) {
    const int64_t rows = blocks->rows, panels = cpu_ceil_div(blocks->columns, blocks->panel);
    const int64_t wanted = cpu_task_count(machine, (double)rows * (double)blocks->columns * (double)blocks->depth);
    const int64_t threads = cpu_min(machine->threads, wanted), least = cpu_ceil_div(rows, most_rows);
    const int64_t most = cpu_max(least, rows / LEAST_BLOCK_ROWS);
    blocks->across = cpu_ceil_div(panels, most_panels);
    blocks->down = blocks->by_columns ? least : cpu_min(cpu_round_up(least, threads), most);
    if (keeps || blocks->by_columns)
        blocks->across = cpu_max(blocks->across, cpu_min(panels, cpu_ceil_div(wanted, blocks->down)));
    if (2 * blocks->down * blocks->across < wanted || blocks->down * blocks->across % threads)
        blocks->down = cpu_min(cpu_round_up(cpu_max(blocks->down, wanted / 2 / blocks->across), threads), most);
    blocks->by_columns = false;
    blocks->most_columns = cpu_min(blocks->columns, cpu_ceil_div(panels, blocks->across) * blocks->panel);
    blocks->count = blocks->down * blocks->across;
}

cpu_factored cpu_plan_factored(const cpu_machine *machine, const cpu_right_form *form, int64_t rows,
                               int64_t row_floats) {
    const cpu_isa *isa = machine->isa;
    const int64_t share = machine->scratch_floats / machine->threads - 2 * (int64_t)CPU_LINE_FLOATS;
    cpu_factored how = {.form = *form};
    if (!form->stretch || rows < LEAST_ROWS) return how;
    int64_t panels = cpu_max(1, machine->cache_floats / 4 / (isa->panel * form->depth));
    int64_t most = cpu_min(machine->cache_floats / 2, share) / floats_a_row(isa, form, panels * isa->panel, true);
    how.keeps = !row_floats && most >= cpu_min(rows, LEAST_KEPT_ROWS);
    if (!how.keeps) {
        panels = cpu_max(1, machine->cache_floats / 2 / (isa->panel * form->stretch));
        most = share / (floats_a_row(isa, form, cpu_min(form->columns, panels * isa->panel), false) + row_floats);
    }
    if (most < cpu_min(rows, LEAST_BLOCK_ROWS)) return how;
    how.blocks = cpu_cut_blocks(machine, 1, rows, form->columns, form->depth, INT64_MAX);
    cut_bands(machine, &how.blocks, cpu_min(most, MOST_ROWS), panels, how.keeps);
    how.rows = cpu_ceil_div(rows, how.blocks.down);
    how.worker_floats = CPU_LINE_FLOATS + how.rows * floats_a_row(isa, form, how.blocks.most_columns, how.keeps) +
                        cpu_round_up(how.rows * row_floats, CPU_LINE_FLOATS);
    return how;
}

/* ---- Multiplying ---- */

/* A stretch of a row, where it lies or else copied to `copy`. NULL if it is all in the padding, and `skips`. */
static const float *find_stretch(const cpu_product *p, int64_t row, int64_t tap, int64_t k, int64_t depth, bool skips,
                                 float *copy) {
    if (!p->runs) return p->left + row * p->left_stride + k;
    const float *const *run = p->runs + row * p->taps + tap;
    if (k + depth <= p->depth) return skips && *run + p->run_offset == p->zeros ? NULL : *run + p->run_offset + k;
    for (int64_t done = 0, count = 0; done < depth; done += count, k = 0, run++) {
        count = cpu_min(p->depth - k, depth - done);
        memcpy(copy + done, *run + p->run_offset + k, (size_t)count * sizeof *copy);
    }
    return copy;
}

/* Returns how many rows it made. */
static int64_t balance_rows(const cpu_isa *isa, const cpu_product *p, int64_t k, const cpu_stretch *s, bool skips,
                            float *rows) {
    const int64_t tap = k / p->depth, start = k % p->depth;
    int64_t made = 0;
    for (int64_t place = 0; place < p->rows;) {
        const float *values[CPU_BALANCED_ROWS];
        int64_t count = 0;
        for (; place < p->rows && count < CPU_BALANCED_ROWS; place++) {
            cpu_balanced_row *row = (cpu_balanced_row *)(rows + (made + count) * s->left_stride);
            row->place = place;
            values[count] = find_stretch(p, place, tap, start, s->depth, skips, row->values);
            count += values[count] != NULL;
        }
        if (count) isa->factoring->balance_rows(values, count, s->depth, rows + made * s->left_stride, s->left_stride);
        made += count;
    }
    return made;
}

/* The stretch from `k` of the panel at `column`. */
static cpu_lookahead piece_of(const cpu_isa *isa, const cpu_right_form *form, const cpu_product *p, int64_t k,
                              int64_t column) {
    const int64_t width = cpu_min(isa->panel, cpu_round_up(p->columns - column, isa->lanes));
    const float *first = p->panels + column * form->depth + k * width;
    return (cpu_lookahead){first, first + cpu_min(form->stretch, form->depth - k) * width};
}

static cpu_lookahead piece_after(const cpu_isa *isa, const cpu_right_form *form, const cpu_product *p, int64_t k,
                                 int64_t column) {
    if (column + isa->panel < p->columns) return piece_of(isa, form, p, k, column + isa->panel);
    if (k + form->stretch < form->depth) return piece_of(isa, form, p, k + form->stretch, 0);
    const cpu_lookahead next = p->next_panels;
    if (!next.next) return piece_of(isa, form, p, 0, 0);
    return next.end - next.next > form->stretch * isa->panel
               ? (cpu_lookahead){next.next, next.next + form->stretch * isa->panel}
               : next;
}

static cpu_target target_at(const cpu_product *p, int64_t column) {
    cpu_target target = p->target;
    target.offset += column;
    target.column += column;
    return target;
}

static void finish_sums(const cpu_isa *isa, const cpu_product *p, float *sums, int64_t places) {
    for (int64_t column = 0; column < p->columns; column += isa->panel, sums += places * isa->panel) {
        const int64_t columns = cpu_min(isa->panel, p->columns - column);
        const cpu_target target = target_at(p, column);
        isa->combine(CPU_TIMES, (cpu_operand){sums, isa->panel, false}, (cpu_operand){p->scales + column, 0, false},
                     p->rows, columns, sums, isa->panel);
        isa->finish(sums, isa->panel, p->rows, columns, &target);
    }
}

void cpu_begin_factored(const cpu_factored *how, int64_t threads, float *scratch) {
    for (int64_t worker = 0; how->keeps && how->rows && worker < threads; worker++)
        *(int64_t *)(scratch + worker * how->worker_floats) = -1;
}

void cpu_multiply_factored(const cpu_machine *machine, const cpu_factored *how, cpu_product *product, float *scratch,
                           int worker) {
    const cpu_isa *isa = machine->isa;
    const cpu_right_form *form = &how->form;
    const int64_t first = product->target.column, stride = cpu_round_up(form->columns, isa->lanes);
    product->scales = form->stretch ? product->panels + (stride - first) * form->depth + first : NULL;
    if (!form->stretch || !how->rows) {
        cpu_multiply(machine, product);
        return;
    }
    scratch += worker * how->worker_floats;
    const bool is_kept = how->keeps && *(int64_t *)scratch == product->target.offset - first;
    *(int64_t *)scratch = product->target.offset - first;
    float *rows = scratch + CPU_LINE_FLOATS, *sums = rows + how->rows * balanced_floats(form, how->keeps);
    const float *excesses = product->scales;
    cpu_stretch s = {.rows = product->rows, .left_stride = row_stride(form)};
    /* Where rows skip stretches, none can be relied on to begin or to end a sum. */
    const bool skips = product->runs && product->zeros && product->taps > 1 && form->stretch <= product->depth;
    if (skips) memset(sums, 0, (size_t)(how->rows * cpu_round_up(product->columns, isa->panel)) * sizeof *sums);
    for (int64_t k = 0; k < form->depth; k += form->stretch, rows += how->keeps * how->rows * s.left_stride) {
        s.depth = cpu_min(form->stretch, form->depth - k);
        s.left = rows;
        s.resumes = skips || k > 0;
        s.finishes = !skips && k + s.depth == form->depth;
        excesses += stride;
        if (!is_kept) s.rows = balance_rows(isa, product, k, &s, skips, rows);
        for (int64_t column = 0; s.rows && column < product->columns; column += isa->panel) {
            s.columns = cpu_min(isa->panel, product->columns - column);
            s.right = piece_of(isa, form, product, k, column).next;
            s.next = piece_after(isa, form, product, k, column);
            s.scales = product->scales + column;
            s.excesses = excesses + column;
            s.sums = sums + column * how->rows;
            s.target = target_at(product, column);
            isa->factoring->multiply(&s);
        }
    }
    if (skips) finish_sums(isa, product, sums, how->rows);
}
