/* The steps of matrix_product.h, for a tile of two turns that is so large that its unit holds no other workgroup, and
 * its shared memory no second field. The matrix units would then idle whenever it loads or stages. So both turns are
 * held in registers, and each is multiplied after the next barrier. The rows are pixels, and the steps are whole.
 *
 * The fetches come after the loop's last barrier and branch: any sooner, and it takes a third longer on an H100. */

#define LOAD_TURN(x, w, turn)                                                                                          \
    UNROLL for (int i = 0; i < OWN_ACROSS; i++) w[i] = LOAD_RIGHT(staged_block(i) + 2 * (turn), BY_COLUMNS, PITCH);    \
    UNROLL for (int line = 0; line < OWN_DOWN; line++) LOAD_LINE(x, MY_DOWN *OWN_ROWS *PITCH + 2 * (turn), line)

#define MULTIPLY_LINES(x, w, first, end)                                                                               \
    UNROLL for (int own = (first)*OWN_ACROSS; own < (end)*OWN_ACROSS; own++)                                           \
        ADD_PRODUCT(sums[own], x, own / OWN_ACROSS, w, own % OWN_ACROSS)

/* So many lines of the first turn cover the loads of the second. */
#define EARLY_LINES 1

/* Stages the step before `k`. */
void refill(int k) {
    stage(0);
    fetch(min(k, part.end - TILE_DEPTH));
}

void multiply_overlapped() {
    LEFT_MATRIX first_x[OWN_DOWN], second_x[OWN_DOWN];
    RIGHT_MATRIX first_w[OWN_ACROSS], second_w[OWN_ACROSS];
    refill(part.begin + TILE_DEPTH);
    for (int k = part.begin; k < part.end; k += TILE_DEPTH) {
        BARRIER();
        LOAD_TURN(first_x, first_w, 0);
        if (k > part.begin) MULTIPLY_LINES(second_x, second_w, 0, OWN_DOWN);
        LOAD_TURN(second_x, second_w, 1);
        MULTIPLY_LINES(first_x, first_w, 0, EARLY_LINES);
        BARRIER();
        refill(k + 2 * TILE_DEPTH);
        MULTIPLY_LINES(first_x, first_w, EARLY_LINES, OWN_DOWN);
    }
    MULTIPLY_LINES(second_x, second_w, 0, OWN_DOWN);
}
