/* A block keeps its sums in the second-level cache, and takes the depth a slab at a time. A slab of one panel fits the
 * first level, and is fetched during the arithmetic of the one before. */
#include "compute/slabs.h"

enum { MOST_ROWS = 44 * CPU_TILE_ROWS, MOST_COLUMNS = 1024, DEPTH = CPU_SLAB_DEPTH };
enum { MAPPED_TOGETHER = 1 << 14 }; /* floats of a file, at the least, by one fault */

/* The right slab, the left one, and the sums. */
static int64_t worker_floats(const cpu_isa *isa, int64_t rows, int64_t columns) {
    return DEPTH * isa->panel + rows * DEPTH + rows * columns;
}

bool cpu_slabs_plan(const cpu_machine *machine, const cpu_gemm *gemm, cpu_slabs *slabs) {
    const cpu_isa *isa = machine->isa;
    if (!gemm->rows || !gemm->columns || !gemm->depth) return false;
    const int64_t limit = cpu_min(machine->scratch_floats / machine->threads, machine->cache_floats / 2);
    const int64_t panels = cpu_ceil_div(gemm->columns, isa->panel);
    const int64_t across = cpu_round_up(cpu_ceil_div(gemm->columns, MOST_COLUMNS), machine->threads);
    const int64_t down = cpu_max(cpu_ceil_div(gemm->rows, MOST_ROWS), machine->threads / panels);
    int64_t rows = cpu_ceil_div(gemm->rows, down), wide = cpu_ceil_div(panels, across);
    while (wide > 1 && worker_floats(isa, rows, wide * isa->panel) > limit) wide = cpu_ceil_div(wide, 2);
    while (rows > CPU_TILE_ROWS && worker_floats(isa, rows, wide * isa->panel) > limit) rows = cpu_ceil_div(rows, 2);
    *slabs = (cpu_slabs){rows, wide * isa->panel, worker_floats(isa, rows, wide * isa->panel)};
    return slabs->worker_floats <= limit;
}

typedef struct {
    const cpu_isa *isa;
    const cpu_gemm *gemm;
    cpu_slabs slabs;
} slabs_job;

/* One panel of the right matrix, from `column`, for a slab from `k`. */
static cpu_matrix piece_at(const slabs_job *job, int64_t k, int64_t column) {
    const cpu_matrix *all = &job->gemm->right;
    return cpu_plain_matrix(all->data + k * all->depth_stride + column * all->column_stride,
                            cpu_min(DEPTH, all->depth - k), all->depth_stride,
                            cpu_min(job->isa->panel, all->columns - column), all->column_stride);
}

static cpu_runs runs_of(cpu_matrix piece) {
    return piece.column_stride == 1 ? (cpu_runs){piece.data, piece.depth, piece.depth_stride, piece.columns}
                                    : (cpu_runs){piece.data, piece.columns, piece.column_stride, piece.depth};
}

/* The routine copies a whole panel whose rows are dense as it goes. Any other is packed first. */
static void multiply_piece(const cpu_isa *isa, cpu_matrix piece, cpu_slab slab) {
    const bool dense = piece.column_stride == 1 && piece.columns == isa->panel;
    if (!dense) cpu_pack_columns(isa, &piece, 0, piece.columns, slab.copy);
    slab.right = dense ? piece.data : slab.copy;
    slab.stride = dense ? piece.depth_stride : cpu_round_up(piece.columns, isa->lanes);
    slab.depth = piece.depth;
    isa->multiply_slab(&slab);
}

/* A prefetch is dropped where its page of the file is not mapped yet. */
static void touch(cpu_runs runs) {
    const int64_t step = cpu_max(1, MAPPED_TOGETHER / runs.stride);
    for (int64_t i = 0; i < runs.count; i += step) (void)*(const volatile float *)(runs.data + i * runs.stride);
}

static void multiply_block(const void *context, int64_t index, int worker) {
    const slabs_job *job = context;
    const cpu_gemm *gemm = job->gemm;
    const int64_t panel = job->isa->panel, down = cpu_ceil_div(gemm->rows, job->slabs.rows);
    const int64_t top = index % down * job->slabs.rows, rows = cpu_min(job->slabs.rows, gemm->rows - top);
    const int64_t first = index / down * job->slabs.columns, end = cpu_min(first + job->slabs.columns, gemm->columns);
    float *copy = gemm->scratch + worker * job->slabs.worker_floats, *left = copy + DEPTH * panel;
    float *sums = left + rows * DEPTH;
    for (int64_t k = 0; k < gemm->depth; k += DEPTH) {
        if (k + DEPTH < gemm->depth) touch(runs_of(piece_at(job, k + DEPTH, first)));
        for (int64_t column = first; column < end; column += panel) {
            cpu_slab slab = {rows, .left = left, .copy = copy, .sums = sums + (column - first) * rows,
                             .resumes = k > 0};
            if (column == first)
                slab.new_left =
                    (cpu_runs){gemm->left + top * gemm->depth + k, rows, gemm->depth, cpu_min(DEPTH, gemm->depth - k)};
            if (column + panel < end)
                slab.next = runs_of(piece_at(job, k, column + panel));
            else if (k + DEPTH < gemm->depth)
                slab.next = runs_of(piece_at(job, k + DEPTH, first));
            multiply_piece(job->isa, piece_at(job, k, column), slab);
        }
    }
    for (int64_t column = first; column < end; column += panel)
        job->isa->finish(
            sums + (column - first) * rows, panel, rows, cpu_min(panel, end - column),
            &(cpu_target){gemm->output, top * gemm->columns + column, column, gemm->columns, &gemm->epilogue});
}

void cpu_slabs_run(const cpu_machine *machine, const cpu_gemm *gemm, const cpu_slabs *slabs) {
    const int64_t blocks = cpu_ceil_div(gemm->rows, slabs->rows) * cpu_ceil_div(gemm->columns, slabs->columns);
    cpu_for_tasks(machine, blocks, multiply_block, &(slabs_job){machine->isa, gemm, *slabs});
}
