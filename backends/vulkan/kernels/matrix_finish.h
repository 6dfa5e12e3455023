/* The epilogue of matrix_product.h. */

#define ROUND_RESULTS CEIL_DIVIDE(ROUND_ROWS *COLUMN_QUADS, THREADS)
#define ROUND_ROW(result) (THREAD / COLUMN_QUADS + (result) * (THREADS / COLUMN_QUADS))

void finish_round(column_quad quad, int first_line) {
    int indices[ROUND_RESULTS];
    vec4 residuals[ROUND_RESULTS];
    UNROLL for (int i = 0; i < ROUND_RESULTS; i++) {
        int row = ROUND_ROW(i) / (ROUND_LINES * 16) * OWN_ROWS + first_line * 16 + ROUND_ROW(i) % (ROUND_LINES * 16);
        bool present = (i + 1) * THREADS <= ROUND_ROWS * COLUMN_QUADS || ROUND_ROW(i) < ROUND_ROWS;
        indices[i] = target_index(PASS, part.split, part.batch, present ? product_row(row) : p.rows, quad);
        residuals[i] = load_residual(PASS, indices[i], quad);
    }
    BARRIER();
    UNROLL for (int i = 0; i < ROUND_RESULTS; i++) {
        int at = min(ROUND_ROW(i), ROUND_ROWS - 1) * SUM_PITCH + THREAD % COLUMN_QUADS;
        vec4 sum = uintBitsToFloat(tile[at]);
        UNROLL for (int slice = 1; slice < SLICES; slice++) sum +=
            uintBitsToFloat(tile[at + slice * ROUND_ROWS * SUM_PITCH]);
        store_result(PASS, indices[i], quad, sum, residuals[i]);
    }
}

column_quad open_own_columns() {
    return open_columns(PASS, part.batch, part.column_tile * TILE_COLUMNS + THREAD % COLUMN_QUADS * 4);
}

void finish_tile(column_quad quad) {
    int at = (MY_SLICE * ROUND_ROWS + MY_DOWN * ROUND_LINES * 16) * SUM_PITCH + MY_ACROSS * (OWN_COLUMNS / 4);
    UNROLL for (int line = 0; line < OWN_DOWN; line += ROUND_LINES) {
        if (line > 0 || FIELDS == 2) BARRIER();
        UNROLL for (int i = 0; i < ROUND_LINES * OWN_ACROSS; i++) STORE_SUMS(
            at + i / OWN_ACROSS * 16 * SUM_PITCH + i % OWN_ACROSS * 4, sums[line * OWN_ACROSS + i], SUM_PITCH);
        finish_round(quad, line);
    }
}
