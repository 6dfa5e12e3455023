/* Four elements at a time, for the kernels that are bound by arithmetic. */

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIVIDE(a, b) (((a) + (b)-1) / (b))
/* Unsigned division is the cheaper. */
#define QUOTIENT(a, b) INT(UINT(a) / UINT(b))
#define REMAINDER(a, b) INT(UINT(a) % UINT(b))
#define WITHIN(index, extent) (UINT(index) < UINT(extent))

/* For an index that unrolling makes constant. */
#define COMPONENT(quad, index) ((index) == 0 ? (quad).x : (index) == 1 ? (quad).y : (index) == 2 ? (quad).z : (quad).w)

/* The four elements from `index` on, of which `count` exist; the others are 0. `aligned` promises that `index` and
 * `count` are multiples of four. */
#define LOAD_SOME(slot, type, index, count)                                                                            \
    VEC4((count) > 0 ? LOAD(slot, type, index) : 0.0f, (count) > 1 ? LOAD(slot, type, (index) + 1) : 0.0f,             \
         (count) > 2 ? LOAD(slot, type, (index) + 2) : 0.0f, (count) > 3 ? LOAD(slot, type, (index) + 3) : 0.0f)
#define LOAD_QUAD(slot, type, aligned, index, count)                                                                   \
    ((aligned) == 0 ? LOAD_SOME(slot, type, index, count)                                                              \
     : (count) > 0  ? LOAD4(slot, type, (index) >> 2)                                                                  \
                    : SPLAT4(0.0f))

/* The reverse, for a positive `count`. */
#define STORE_QUAD(slot, type, aligned, index, count, quad)                                                            \
    do {                                                                                                               \
        if ((aligned) != 0) STORE4(slot, type, (index) >> 2, quad);                                                    \
        if ((aligned) == 0) {                                                                                          \
            UNROLL for (int element = 0; element < 4; element++) if (element < (count))                                \
                STORE(slot, type, (index) + element, COMPONENT(quad, element));                                        \
        }                                                                                                              \
    } while (false)
