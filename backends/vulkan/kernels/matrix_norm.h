/* A normalisation of each row of X, for float16 rows that are whole in one workgroup:
 *     ((x - mean) / deviation * scale + shift) W = (x W' - mean sum W') / deviation + shift W,
 * where W' is scale W, and ends with both sums for each column. A row's statistics are found as it passes. */

shared vec2 row_statistics[NORM != 0 ? TILE_ROWS : 1]; /* the mean, and 1 / deviation */
vec4 column_sums, column_shifts;
vec2 row_moments[X_LOADS]; /* of the thread's octets in each of its rows: the sum, and that of the squares */

void start_moments() { UNROLL for (int i = 0; i < X_LOADS; i++) row_moments[i] = vec2(0.0f); }

void add_moments(int load, uvec4 halves) {
    UNROLL for (int i = 0; i < 4; i++) {
        vec2 x = unpackHalf2x16(halves[i]);
        row_moments[load] = vec2(row_moments[load].x + (x.x + x.y), fma(x.x, x.x, fma(x.y, x.y, row_moments[load].y)));
    }
}

void open_norm(int column) {
    column_sums = F32X4(W)[END_OF_WEIGHTS + column / 4];
    column_shifts = F32X4(W)[END_OF_WEIGHTS + (COLUMNS + column) / 4];
}

vec4 normalize_sums(vec4 sums, int row) {
    vec2 statistics = row_statistics[min(row, TILE_ROWS - 1)];
    return (sums - statistics.x * column_sums) * statistics.y + column_shifts;
}

/* A deviation that float16 cannot show beside the mean would only magnify the rounding of both differences. */
void find_row_statistics() {
    BARRIER();
    UNROLL for (int i = 0; i < X_LOADS; i++) if (HAS_X(i)) tile[X_PIXEL(i) * PITCH + THREAD % DEPTH_OCTETS] =
        uvec4(floatBitsToUint(row_moments[i]), 0, 0);
    BARRIER();
    for (int row = THREAD; row < TILE_ROWS; row += THREADS) {
        vec2 moments = vec2(0.0f);
        UNROLL for (int i = 0; i < DEPTH_OCTETS; i++) moments += uintBitsToFloat(tile[row * PITCH + i].xy);
        moments /= float(p.channels);
        float mean = NORM == NORM_CENTERED ? moments.x : 0.0f;
        float variance = max(moments.y - mean * mean, moments.y * LEAST_HALF);
        row_statistics[row] = vec2(mean, inversesqrt(variance + intBitsToFloat(EPSILON)));
    }
}
