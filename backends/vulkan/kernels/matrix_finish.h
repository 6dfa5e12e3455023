/* The epilogue of matrix_product.h. */

#define ROUND_RESULTS CEIL_DIVIDE(ROUND_ROWS *COLUMN_QUADS, THREADS)
#define ROUND_ROW(result) (THREAD / COLUMN_QUADS + (result) * (THREADS / COLUMN_QUADS))
/* Its row in the tile. */
#define RESULT_ROW(first_line, result)                                                                                 \
    (ROUND_ROW(result) / (ROUND_LINES * 16) * OWN_ROWS + (first_line)*16 + ROUND_ROW(result) % (ROUND_LINES * 16))

vec4 units;           /* of the thread's columns, with pairs */
uint overflowed = 0u; /* with three pieces, a bit for each of the thread's results that is not finite */

void finish_round(column_quad quad, int first_line) {
    int rows[ROUND_RESULTS], indices[ROUND_RESULTS];
    SUMS residuals[ROUND_RESULTS], totals[ROUND_RESULTS];
    UNROLL for (int i = 0; i < ROUND_RESULTS; i++) {
        int row = rows[i] = RESULT_ROW(first_line, i);
        bool present = (i + 1) * THREADS <= ROUND_ROWS * COLUMN_QUADS || ROUND_ROW(i) < ROUND_ROWS;
        if (first_line + ROUND_LINES > OWN_DOWN)
            present = present && first_line * 16 + ROUND_ROW(i) % (ROUND_LINES * 16) < OWN_ROWS;
        indices[i] = target_index(PASS, part.split, part.batch, present ? product_row(row) : p.rows, quad);
        residuals[i] = load_residual(PASS, indices[i], quad);
    }
    BARRIER();
    UNROLL for (int i = 0; i < ROUND_RESULTS; i++) {
        int at = min(ROUND_ROW(i), ROUND_ROWS - 1) * SUM_PITCH + THREAD % COLUMN_QUADS;
        totals[i] = SUMS_OF(tile[at]);
        UNROLL for (int k = 1; k < SLICES; k++) totals[i] += SUMS_OF(tile[at + k * ROUND_ROWS * SUM_PITCH]);
    }
    SUBGROUP_BARRIER(); /* or a compiler would put each load behind its store's branch, and wait for them in turn */
    UNROLL for (int i = 0; i < ROUND_RESULTS; i++) {
        SUMS sum = totals[i];
#ifdef NORMS
        if (NORM != 0) sum = normalize_sums(sum, rows[i]);
#elif PIECES == 2
        sum = judge_sums(sum, units, (part.end - part.begin) * TAPS, indices[i] >= 0);
#elif PIECES == 3
        sum *= PRODUCT_UNIT;
        if (indices[i] >= 0 && !IS_FINITE(sum)) overflowed |= 1u << first_line / ROUND_LINES * ROUND_RESULTS + i;
#endif
        store_result(PASS, indices[i], quad, sum, residuals[i]);
    }
}

column_quad open_own_columns() {
    int column = part.column_tile * TILE_COLUMNS + THREAD % COLUMN_QUADS * 4;
    if (PIECES == 2) units = F32X4(W)[END_OF_WEIGHTS + (part.batch * COLUMNS + min(column, COLUMNS - 4)) / 4];
#ifdef NORMS
    if (NORM != 0) open_norm(min(column, COLUMNS - 4));
#endif
    return open_columns(PASS, part.batch, column);
}

void finish_tile(column_quad quad) {
    int at = (MY_SLICE * ROUND_ROWS + MY_DOWN * ROUND_LINES * 16) * SUM_PITCH + MY_ACROSS * (OWN_COLUMNS / 4);
    UNROLL for (int line = 0; line < OWN_DOWN; line += ROUND_LINES) {
        if (line > 0 || FIELDS == 2 || NORM != 0) BARRIER();
        UNROLL for (int i = 0; i < ROUND_LINES * OWN_ACROSS; i++) if (line * OWN_ACROSS + i < OWN_SUMS) STORE_SUMS(
            at + i / OWN_ACROSS * 16 * SUM_PITCH + i % OWN_ACROSS * 4, sums[line * OWN_ACROSS + i], SUM_PITCH);
        finish_round(quad, line);
    }
}
