/* Operands on their way from a buffer to `tile`, eight at a time, and their products.
 *
 * A float32 is the exact sum of three bfloat16 pieces; see pieces.h. Of the nine products of two such numbers, six
 * reach float32's last bit. Within a narrower range two float16 and three products do; see matrix_pairs.h. Matrix units
 * truncate their sums, an error that would grow with the depth and always have one sign, so they add only a short chain
 * of products, from zero, and an ordinary addition takes its sum. */
#include <matrix.h>

#include "pieces.h"

/* Float32 is converted only when it is staged: any sooner, the products would wait for the loads. */
STRUCT(octet) {
    uvec4 halves;
    vec4 low, high;
};

/* The eight elements from `index` on, of which `count` exist. `aligned` promises multiples of eight. */
#define FETCH_OCTET(fetched, slot, type, aligned, index, count)                                                        \
    do {                                                                                                               \
        if ((type) == TYPE_F16 && (aligned) != 0) {                                                                    \
            fetched.halves = (count) > 0 ? U32X4(slot)[AT(slot, (index) >> 3, 16)] : uvec4(0);                         \
        } else if ((aligned) != 0) {                                                                                   \
            fetched.low = (count) > 0 ? LOAD4(slot, type, (index) >> 2) : vec4(0.0f);                                  \
            fetched.high = (count) > 0 ? LOAD4(slot, type, ((index) >> 2) + 1) : vec4(0.0f);                           \
        } else {                                                                                                       \
            fetched.low = LOAD_SOME(slot, type, index, count);                                                         \
            fetched.high = LOAD_SOME(slot, type, (index) + 4, (count)-4);                                              \
        }                                                                                                              \
    } while (false)

/* Of four numbers, and of their sum. */
#define IS_FINITE(quad) (dot(abs(quad), vec4(1.0f)) < POSITIVE_INFINITY)

uvec4 pack_octet(vec4 low, vec4 high) {
    return uvec4(PACK_HALVES(low.xy), PACK_HALVES(low.zw), PACK_HALVES(high.xy), PACK_HALVES(high.zw));
}

#if PIECES == 2
#include "matrix_pairs.h"
#endif

/* To `at`, and each further piece `gap` after the last. */
void stage_floats(int at, int gap, vec4 low, vec4 high) {
#if PIECES == 1
    tile[at] = pack_octet(low, high);
#elif PIECES == 2
    uvec4 first = pack_octet(low, high);
    tile[at] = first;
    tile[at + gap] = pack_octet(rest_of(low, first.xy), rest_of(high, first.zw));
#else
    UNROLL for (int i = 0; i < PIECES; i++) {
        uvec4 even = uvec4(piece_of(low.x, i), piece_of(low.z, i), piece_of(high.x, i), piece_of(high.z, i));
        uvec4 odd = uvec4(piece_of(low.y, i), piece_of(low.w, i), piece_of(high.y, i), piece_of(high.w, i));
        tile[at + i * gap] = even >> 16 | odd & UPPER_HALF;
    }
#endif
}

void stage_octet(int at, int gap, octet fetched, bool in_halves) {
    if (in_halves) tile[at] = fetched.halves;
    if (!in_halves) stage_floats(at, gap, fetched.low, fetched.high);
}

/* Adds the product of two operands, whose pieces lie from those places on in two arrays. Written as a loop over an
 * array of partial sums, this would leave NVIDIA's compiler keeping them all in memory. */
#if PIECES == 1
#define CHAIN(sums, terms) sums
#define ADD_PRODUCT(sum, lefts, a, rights, b) sum = multiply_add(lefts[a], rights[b], sum)
#elif PIECES == 2
#define CHAIN(sums, terms) terms
#define ADD_PRODUCT(sum, lefts, a, rights, b)                                                                          \
    do {                                                                                                               \
        sum = multiply_add(lefts[(a) + 1], SCALE_RIGHT(rights[b], 1.0f / REST_SCALE), sum);                            \
        sum = multiply_add(lefts[a], rights[(b) + 1], sum);                                                            \
        sum = multiply_add(lefts[a], rights[b], sum);                                                                  \
    } while (false)
#else
#define CHAIN(sums, terms) terms
#define ADD_PRODUCT(sum, lefts, a, rights, b)                                                                          \
    do {                                                                                                               \
        sum = multiply_add(lefts[(a) + 2], rights[b], sum);                                                            \
        sum = multiply_add(lefts[a], rights[(b) + 2], sum);                                                            \
        sum = multiply_add(lefts[(a) + 1], rights[(b) + 1], sum);                                                      \
        sum = multiply_add(lefts[(a) + 1], rights[b], sum);                                                            \
        sum = multiply_add(lefts[a], rights[(b) + 1], sum);                                                            \
        sum = multiply_add(lefts[a], rights[b], sum);                                                                  \
    } while (false)
#endif
