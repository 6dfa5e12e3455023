/* The epilogue of a tile of cooperative matrices. The kernel declares `tile`, with room for ROUND_SIZE, and defines
 * product_row(), the product's row for one of the tile's. */

void finish_round(assignment part, column_quad quad, int round_index) {
    int indices[ROUND_RESULTS];
    vec4 residuals[ROUND_RESULTS];
    UNROLL for (int i = 0; i < ROUND_RESULTS; i++) {
        int row = ROUND_ROW(i) / 16 * OWN_ROWS + round_index * 16 + ROUND_ROW(i) % 16;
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

column_quad open_own_columns(assignment part) {
    return open_columns(PASS, part.batch, part.column_tile * TILE_COLUMNS + THREAD % COLUMN_QUADS * 4);
}

void finish_tile(assignment part, column_quad quad) {
    int at = (MY_SLICE * ROUND_ROWS + MY_DOWN * 16) * SUM_PITCH + MY_ACROSS * (OWN_COLUMNS / 4);
    UNROLL for (int i = 0; i < OWN_DOWN; i++) {
        BARRIER();
        UNROLL for (int j = 0; j < OWN_ACROSS; j++)
            store_sums(tile[at + j * 4], sums[i * OWN_ACROSS + j], BY_ROWS, SUM_PITCH, TO_WORKGROUP);
        finish_round(part, quad, i);
    }
}
