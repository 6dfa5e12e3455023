/* Attention on cooperative matrices. A workgroup takes some queries of one head through the keys, as attention.kernel
 * does. Nothing tells which thread holds which element of a matrix, so scores and results pass through shared memory.
 */
#include "attention.h"
#include "parts.h"
#include "quad.h"

#define Q 0
#define K 1
#define V 2
#define MASK 3
#define STATE 4
#define INPUT_SLOTS 5
#define Y 5
CONSTANT(0, DEPTH); /* padded to whole matrices; the heads' own is a multiple of eight */
CONSTANT(1, QUERIES);
CONSTANT(2, KEYS);      /* of a step */
CONSTANT(4, MASK_TYPE); /* 0 for no mask */
CONSTANT(5, STEP);      /* 0 for the whole */

#define TYPE (PIECES == 1 ? TYPE_F16 : TYPE_F32)
#define SUBGROUPS (THREADS / 32)
#define OCTETS (DEPTH / 8)
#define LANES (THREADS / QUERIES) /* threads that share a query */
#define LANE (THREAD % LANES)
#define QUERY (THREAD / LANES)
#define OWN_OCTETS (KEYS / 8 / LANES)           /* of scores */
#define OWN_QUADS CEIL_DIVIDE(DEPTH / 4, LANES) /* of results */

/* Queries, then keys or values, then scores or results, then weights. */
#define PITCH (PIECES * OCTETS + 1)
#define SUM_PITCH (LARGER(KEYS, DEPTH) / 4 + 1)
#define WEIGHT_PITCH (PIECES * KEYS / 8 + 1)
#define KEYS_AT (QUERIES * PITCH)
#define SUMS_AT (KEYS_AT + KEYS * PITCH)
#define WEIGHTS_AT (SUMS_AT + QUERIES * SUM_PITCH)

PARAMS(attention_params);
shared uvec4 tile[WEIGHTS_AT + QUERIES * WEIGHT_PITCH];
shared float partials[THREADS];

#include "attention_common.h"
#include "matrix_operands.h"

int batch, head;

/* `count` tokens from `first` on, of the `tokens` in a batch, go to registers and then to shared memory. */
#define FETCH(into, slot, count, first, tokens)                                                                        \
    UNROLL for (int i = 0; i < CEIL_DIVIDE((count)*OCTETS, THREADS); i++) {                                            \
        int token = (first) + (i * THREADS + THREAD) / OCTETS, offset = (i * THREADS + THREAD) % OCTETS * 8;           \
        int left = token < min(tokens, (first) + (count)) ? p.depth - offset : 0;                                      \
        int index = ((batch * (tokens) + token) * p.heads + head) * p.depth + offset;                                  \
        FETCH_OCTET(into[i], slot, TYPE, 1, index, left);                                                              \
    }
#define STAGE(from, at, count)                                                                                         \
    UNROLL for (int i = 0; i < CEIL_DIVIDE((count)*OCTETS, THREADS); i++) {                                            \
        int place = i * THREADS + THREAD;                                                                              \
        if (place < (count)*OCTETS)                                                                                    \
            stage_octet((at) + place / OCTETS * PITCH + place % OCTETS, OCTETS, from[i], PIECES == 1);                 \
    }

/* Multiplies the queries by the keys, or the weights by the values, into the sums. */
#define MULTIPLY(left_at, left_pitch, depth, columns, right_order)                                                     \
    UNROLL for (int turn = 0; turn < CEIL_DIVIDE(QUERIES / 16 * (columns) / 16, SUBGROUPS); turn++) {                  \
        int number = turn * SUBGROUPS + SUBGROUP, row = number / ((columns) / 16) * 16,                                \
            column = number % ((columns) / 16);                                                                        \
        if (row >= QUERIES) continue;                                                                                  \
        SUM_MATRIX sum = NO_SUMS;                                                                                      \
        UNROLL for (int k = 0; k < (depth) / 16; k++) {                                                                \
            int right_at =                                                                                             \
                KEYS_AT + (right_order == BY_ROWS ? k * 16 * PITCH + column * 2 : column * 16 * PITCH + k * 2);        \
            LEFT_MATRIX left[PIECES];                                                                                  \
            RIGHT_MATRIX right[PIECES];                                                                                \
            UNROLL for (int i = 0; i < PIECES; i++) {                                                                  \
                left[i] = LOAD_LEFT((left_at) + row * (left_pitch) + i * (depth) / 8 + k * 2, left_pitch);             \
                right[i] = LOAD_RIGHT(right_at + i * OCTETS, right_order, PITCH);                                      \
            }                                                                                                          \
            SUM_MATRIX terms = NO_SUMS;                                                                                \
            ADD_PRODUCT(CHAIN(sum, terms), left, 0, right, 0);                                                         \
            if (PIECES > 1) sum = add_sums(sum, terms);                                                                \
        }                                                                                                              \
        STORE_SUMS(SUMS_AT + row * SUM_PITCH + column * 4, sum, SUM_PITCH);                                            \
    }

float peak, total; /* the second, over this lane's keys */
vec4 results[OWN_QUADS];

vec4 sums_at(int quad) {
    vec4 sums = uintBitsToFloat(tile[SUMS_AT + QUERY * SUM_PITCH + quad]);
    return PIECES == 3 ? sums * PRODUCT_UNIT : sums;
}

/* What three pieces cannot hold makes the query's total a NaN; see pieces.h. */
void note_overflow(vec4 sums) {
    if (PIECES == 3 && !IS_FINITE(sums)) total = uintBitsToFloat(NAN_PIECE);
}

void start_query(int state, int lane) {
    peak = first_peak(PASS, state);
    total = first_total(PASS, state, lane);
    UNROLL for (int i = 0; i < OWN_QUADS; i++) results[i] = first_sums(PASS, state, (i * LANES + LANE) * 4);
}

int first_quad(int token, int tokens) { return ((batch * tokens + token) * p.heads + head) * p.depth >> 2; }

/* Such a query again, in plain arithmetic. Each lane finds the whole total. */
void attend_plainly(int query, int state) {
    start_query(state, 0);
    [[dont_unroll]] for (int key = p.first_key; key < p.end_key && !isnan(total); key++) {
        int at = first_quad(key, p.keys);
        float product = 0.0f;
        [[dont_unroll]] for (int i = 0; i < p.depth / 4; i++) product +=
            dot(LOAD4(Q, TYPE, first_quad(query, p.queries) + i), LOAD4(K, TYPE, at + i));
        float score = masked_score(PASS, product, batch, head, query, key), highest = max(peak, score);
        float fade = exp(peak - highest), weight = exp(score - highest);
        peak = highest;
        total = total * fade + weight;
        UNROLL for (int i = 0; i < OWN_QUADS; i++) results[i] =
            results[i] * fade + weight * LOAD4(V, TYPE, at + min(i * LANES + LANE, p.depth / 4 - 1));
    }
}

/* Turns the scores into weights, and returns the factor for all earlier ones. */
float weigh(int query, int first_key) {
    vec4 scores[2 * OWN_OCTETS];
    float highest = peak;
    UNROLL for (int i = 0; i < 2 * OWN_OCTETS; i++) {
        int quad = (i / 2 * LANES + LANE) * 2 + i % 2;
        scores[i] = sums_at(quad);
        note_overflow(scores[i]);
        UNROLL for (int j = 0; j < 4; j++) {
            scores[i][j] = masked_score(PASS, scores[i][j], batch, head, query, first_key + quad * 4 + j);
            highest = max(highest, scores[i][j]);
        }
    }
    partials[THREAD] = highest;
    BARRIER();
    UNROLL for (int lane = 0; lane < LANES; lane++) highest = max(highest, partials[QUERY * LANES + lane]);
    float fade = exp(peak - highest);
    peak = highest;
    total *= fade;
    UNROLL for (int i = 0; i < OWN_OCTETS; i++) {
        vec4 low = exp(scores[2 * i] - peak), high = exp(scores[2 * i + 1] - peak);
        total += dot(low + high, vec4(1.0f));
        stage_floats(WEIGHTS_AT + QUERY * WEIGHT_PITCH + i * LANES + LANE, KEYS / 8, low, high);
    }
    return fade;
}

KERNEL {
    int tiles = CEIL_DIVIDE(p.queries, QUERIES), first_query = REMAINDER(FLAT_GROUP, tiles) * QUERIES;
    head = REMAINDER(QUOTIENT(FLAT_GROUP, tiles), p.heads);
    batch = QUOTIENT(FLAT_GROUP, tiles * p.heads);
    if (batch >= p.batches) return;
    octet queries[CEIL_DIVIDE(QUERIES * OCTETS, THREADS)];
    octet keys[CEIL_DIVIDE(KEYS * OCTETS, THREADS)], values[CEIL_DIVIDE(KEYS * OCTETS, THREADS)];
    FETCH(queries, Q, QUERIES, first_query, p.queries)
    FETCH(keys, K, KEYS, p.first_key, p.keys)
    FETCH(values, V, KEYS, p.first_key, p.keys)
    STAGE(queries, 0, QUERIES)
    int state = state_index(PASS, batch, head, first_query + QUERY);
    start_query(state, LANE);

    for (int first_key = p.first_key; first_key < p.end_key; first_key += KEYS) {
        STAGE(keys, KEYS_AT, KEYS)
        BARRIER();
        FETCH(keys, K, KEYS, first_key + KEYS, p.keys)
        MULTIPLY(0, PITCH, DEPTH, KEYS, BY_COLUMNS)
        BARRIER();
        STAGE(values, KEYS_AT, KEYS)
        FETCH(values, V, KEYS, first_key + KEYS, p.keys)
        float fade = weigh(first_query + QUERY, first_key);
        BARRIER();
        MULTIPLY(WEIGHTS_AT, WEIGHT_PITCH, KEYS, DEPTH, BY_ROWS)
        BARRIER();
        UNROLL for (int i = 0; i < OWN_QUADS; i++) {
            int quad = min(i * LANES + LANE, DEPTH / 4 - 1);
            results[i] = results[i] * fade + sums_at(quad);
        }
    }

    UNROLL for (int i = 0; i < OWN_QUADS; i++) note_overflow(results[i]);
    partials[THREAD] = total;
    BARRIER();
    total = 0.0f;
    UNROLL for (int lane = 0; lane < LANES; lane++) total += partials[QUERY * LANES + lane];
    if (PIECES == 3 && isnan(total) && first_query + QUERY < p.queries) attend_plainly(first_query + QUERY, state);
    int start = first_quad(first_query + QUERY, p.queries);
    UNROLL for (int i = 0; i < OWN_QUADS; i++) {
        int offset = (i * LANES + LANE) * 4;
        if (first_query + QUERY >= p.queries || offset >= p.depth) continue;
        if (STEP == 0) STORE4(Y, TYPE, start + offset / 4, results[i] * (1.0f / total));
        if (STEP != 0) store_state(PASS, state, offset, results[i], total, peak);
    }
}
