/* MatMul and Gemm. A few columns of B are loaded at a time, and each row of A is multiplied with them. */
#include "lanes.h"

#include <string.h>

enum { PANEL = 8, GEMM_C = 2 };

typedef struct matrices {
    const fv_call *call;
    fv_product sizes;
    lane_kind kind;
    const fv_gemm_attrs *gemm; /* NULL for MatMul */
    int64_t c_strides[2];
    lane *panel, *row; /* [depth][PANEL] and [depth] */
} matrices;

static void multiply_row(const matrices *work, lane sums[restrict PANEL]) {
    memset(sums, 0, PANEL * sizeof *sums);
    const int64_t depth = work->sizes.depth;
    const lane *b = work->panel;
    if (work->kind == REAL) {
        for (int64_t k = 0; k < depth; k++, b += PANEL)
            for (int j = 0; j < PANEL; j++) sums[j].real += work->row[k].real * b[j].real;
    } else {
        for (int64_t k = 0; k < depth; k++, b += PANEL)
            for (int j = 0; j < PANEL; j++) sums[j].natural += work->row[k].natural * b[j].natural;
    }
}

static void finish_gemm(const matrices *work, int64_t row, int64_t column, int64_t width, lane sums[]) {
    lane c[PANEL] = {0};
    const int64_t *strides = work->c_strides;
    if (work->gemm->beta != 0)
        lanes_load(c, REAL, strand_of_input(work->call, GEMM_C, row * strides[0] + column * strides[1], strides[1]),
                   width);
    for (int64_t j = 0; j < width; j++) sums[j].real = work->gemm->alpha * sums[j].real + work->gemm->beta * c[j].real;
}

/* One matrix of the batch, given the offsets of A, B and the result. */
static void multiply(const matrices *work, int64_t a_start, int64_t b_start, int64_t y_start) {
    const fv_product *sizes = &work->sizes;
    strand a = strand_of_input(work->call, 0, 0, sizes->a_depth);
    strand b = strand_of_input(work->call, 1, 0, sizes->b_column);
    strand y = strand_of_output(work->call, 0, 0, 1);
    for (int64_t column = 0; column < sizes->columns; column += PANEL) {
        const int64_t width = fv_min(PANEL, sizes->columns - column);
        for (int64_t k = 0; k < sizes->depth; k++) {
            b.offset = b_start + k * sizes->b_depth + column * sizes->b_column;
            memset(&work->panel[k * PANEL], 0, PANEL * sizeof(lane));
            lanes_load(&work->panel[k * PANEL], work->kind, b, width);
        }
        for (int64_t row = 0; row < sizes->rows; row++) {
            lane sums[PANEL];
            a.offset = a_start + row * sizes->a_row;
            y.offset = y_start + row * sizes->columns + column;
            lanes_load(work->row, work->kind, a, sizes->depth);
            multiply_row(work, sums);
            if (work->gemm) finish_gemm(work, row, column, width, sums);
            lanes_store(sums, work->kind, y, width);
        }
    }
}

static fv_status prepare(fv_call *call) {
    return lanes_reserve(call, (PANEL + 1) * (double)fv_node_product(fv_call_node(call)).depth + 1);
}

static fv_status run_product(const fv_call *call, const fv_gemm_attrs *gemm) {
    const fv_node *node = fv_call_node(call);
    matrices work = {call, fv_node_product(node), lane_kind_of(fv_input_dtype(node, 0)), gemm};
    work.panel = fv_call_scratch(call);
    work.row = work.panel + PANEL * work.sizes.depth;
    if (fv_node_input(node, GEMM_C))
        fv_broadcast_strides(fv_input_shape(node, GEMM_C), fv_output_shape(node, 0), work.c_strides);

    walk batch = walk_over(&work.sizes.batch, 1, 2, (const int64_t *[]){work.sizes.a_batch, work.sizes.b_batch});
    int64_t y_start = 0;
    do {
        multiply(&work, batch.offsets[0], batch.offsets[1], y_start);
        y_start += work.sizes.rows * work.sizes.columns;
    } while (walk_next(&batch));
    return FV_OK;
}

static fv_status run_matmul(const fv_call *call) { return run_product(call, NULL); }

static fv_status run_gemm(const fv_call *call) { return run_product(call, fv_node_attrs(fv_call_node(call))); }

KERNELS(product, {.op = "MatMul", .prepare = prepare, .run = run_matmul},
        {.op = "Gemm", .types = FV_FLOAT_TYPES, .prepare = prepare, .run = run_gemm});
