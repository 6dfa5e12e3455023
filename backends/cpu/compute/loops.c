#include "compute/loops.h"

#include <string.h>

enum { PIECE_ELEMENTS = 4096, TRANSPOSED_COLUMNS = 64, COPY_WORK = 8 };

void cpu_nest_add(cpu_nest *nest, cpu_loop loop) {
    if (loop.extent == 1) return;
    bool continues = nest->count > 0;
    for (int i = 0; continues && i < CPU_OPERANDS; i++)
        continues = nest->loops[nest->count - 1].strides[i] == loop.strides[i] * loop.extent;
    if (continues) loop.extent *= nest->loops[--nest->count].extent;
    nest->loops[nest->count++] = loop;
}

void cpu_nest_offsets(const cpu_nest *nest, int64_t turn, int64_t offsets[CPU_OPERANDS]) {
    memset(offsets, 0, CPU_OPERANDS * sizeof *offsets);
    for (int depth = nest->count - 1; depth >= 0 && turn; depth--) {
        const cpu_loop *loop = &nest->loops[depth];
        for (int i = 0; i < CPU_OPERANDS; i++) offsets[i] += turn % loop->extent * loop->strides[i];
        turn /= loop->extent;
    }
}

typedef struct {
    cpu_nest outer;
    cpu_loop rows, columns;
    int64_t row_step, column_step, down, across;
    cpu_piece_task *task;
    const void *context;
} pieces;

static void run_pieces(const void *context, int64_t begin, int64_t end, int worker) {
    const pieces *all = context;
    cpu_piece piece = {.rows = all->rows, .columns = all->columns};
    (void)worker;
    for (int64_t index = begin; index < end; index++) {
        int64_t band = index / all->across;
        int64_t row = band % all->down * all->row_step, column = index % all->across * all->column_step;
        cpu_nest_offsets(&all->outer, band / all->down, piece.offsets);
        for (int i = 0; i < CPU_OPERANDS; i++)
            piece.offsets[i] += row * all->rows.strides[i] + column * all->columns.strides[i];
        piece.rows.extent = cpu_min(all->row_step, all->rows.extent - row);
        piece.columns.extent = cpu_min(all->column_step, all->columns.extent - column);
        all->task(all->context, &piece);
    }
}

static cpu_loop take_innermost(cpu_nest *nest) { return nest->count ? nest->loops[--nest->count] : (cpu_loop){1, {0}}; }

void cpu_for_pieces(const cpu_machine *machine, const cpu_nest *nest, int64_t most_columns, int64_t work,
                    cpu_piece_task *task, const void *context) {
    pieces all = {.outer = *nest, .task = task, .context = context};
    all.columns = take_innermost(&all.outer);
    all.rows = take_innermost(&all.outer);
    if (!all.columns.extent || !all.rows.extent) return;
    all.column_step = cpu_min(all.columns.extent, cpu_min(most_columns, PIECE_ELEMENTS));
    all.row_step = cpu_min(all.rows.extent, cpu_ceil_div(PIECE_ELEMENTS, all.column_step));
    all.across = cpu_ceil_div(all.columns.extent, all.column_step);
    all.down = cpu_ceil_div(all.rows.extent, all.row_step);
    int64_t count = all.down * all.across;
    for (int depth = 0; depth < all.outer.count; depth++) count *= all.outer.loops[depth].extent;
    cpu_for_ranges(machine, count, all.row_step * all.column_step * work, run_pieces, &all);
}

typedef struct {
    const cpu_isa *isa;
    int64_t size;
    const char *from;
    char *to;
} copy_job;

/* A short block is a few moves, of which the last may overlap, where a call of memcpy() would cost many. */
void cpu_copy_blocks(const void *source, int64_t from_step, void *result, int64_t to_step, int64_t count,
                     int64_t bytes) {
    const char *from = source;
    char *to = result;
#define MOVE(offset, size) memcpy(to + i * to_step + (offset), from + i * from_step + (offset), size)
#define EACH_BLOCK(...)                                                                                                \
    for (int64_t i = 0; i < count; i++) __VA_ARGS__
    if (bytes == 1)
        EACH_BLOCK(MOVE(0, 1));
    else if (bytes == 2)
        EACH_BLOCK(MOVE(0, 2));
    else if (bytes == 4)
        EACH_BLOCK(MOVE(0, 4));
    else if (bytes < 8 || bytes > 96)
        EACH_BLOCK(MOVE(0, (size_t)bytes));
    else if (bytes <= 16)
        EACH_BLOCK(MOVE(0, 8), MOVE(bytes - 8, 8));
    else if (bytes <= 32)
        EACH_BLOCK(MOVE(0, 16), MOVE(bytes - 16, 16));
    else if (bytes <= 48)
        EACH_BLOCK(MOVE(0, 32), MOVE(bytes - 16, 16));
    else
        EACH_BLOCK(MOVE(0, 48), MOVE(bytes - 48, 48));
}

static void copy_piece(const void *context, const cpu_piece *piece) {
    const copy_job *job = context;
    const int64_t size = job->size;
    const char *from = job->from + piece->offsets[1] * size;
    char *to = job->to + piece->offsets[0] * size;
    cpu_loop rows = piece->rows, columns = piece->columns;
    if (columns.strides[0] == 1 && columns.strides[1] == 1) {
        cpu_copy_blocks(from, rows.strides[1] * size, to, rows.strides[0] * size, rows.extent, columns.extent * size);
        return;
    }
    if (size == sizeof(float) && columns.strides[0] == 1 && rows.strides[1] == 1) {
        job->isa->transpose((const float *)from, columns.strides[1], (float *)to, rows.strides[0], columns.extent,
                            rows.extent);
        return;
    }
    const bool interleaves = columns.strides[0] == 1 && rows.strides[1] == 1 && rows.strides[0] == columns.extent;
    if (size == 1 && interleaves && columns.extent <= 4) {
        job->isa->interleave_bytes((const uint8_t *)from, columns.strides[1], columns.extent, rows.extent,
                                   (uint8_t *)to);
        return;
    }
    cpu_loop inner = rows.extent > columns.extent ? rows : columns,
             outer = rows.extent > columns.extent ? columns : rows;
    for (int64_t i = 0; i < outer.extent; i++) {
        cpu_copy_blocks(from + i * outer.strides[1] * size, inner.strides[1] * size, to + i * outer.strides[0] * size,
                        inner.strides[0] * size, inner.extent, size);
    }
}

void cpu_copy(const cpu_machine *machine, const cpu_nest *nest, size_t size, const void *from, void *to) {
    cpu_nest order = *nest;
    int64_t most_columns = INT64_MAX;
    /* In a transposition, the loop that runs along the source joins the one that runs along the result. */
    for (int depth = 0, last = order.count - 1; depth < last; depth++) {
        if (order.loops[depth].strides[1] != 1 || order.loops[last].strides[1] == 1) continue;
        cpu_loop along = order.loops[depth];
        order.loops[depth] = order.loops[depth + 1 < last ? depth + 1 : depth];
        if (depth + 1 < last) order.loops[depth + 1] = along;
        most_columns = cpu_max(TRANSPOSED_COLUMNS, PIECE_ELEMENTS / cpu_max(1, along.extent));
    }
    cpu_for_pieces(machine, &order, most_columns, COPY_WORK, copy_piece,
                   &(copy_job){machine->isa, (int64_t)size, from, to});
}
