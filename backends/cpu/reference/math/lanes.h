/* How one kernel serves every element type: it loads a run of elements into 64-bit lanes, computes on those, and
 * stores them. Floats become doubles and integers stay exact. */
#ifndef FOVEA_CPU_REFERENCE_LANES_H
#define FOVEA_CPU_REFERENCE_LANES_H

#include "../reference.h"

#include <fovea/ops/math.h>
#include <fovea/ops/nn.h>

enum { LANES = 256, WALK_OPERANDS = 4 };

/* Which member of a lane holds the value. A bool is a natural number. */
typedef enum lane_kind { REAL, INTEGER, NATURAL, LANE_KINDS } lane_kind;

typedef union lane {
    double real;
    int64_t integer;
    uint64_t natural;
} lane;

/* Elements offset, offset + step, ... of an array. */
typedef struct strand {
    void *data;
    fv_dtype dtype;
    int64_t offset, step;
} strand;

lane_kind lane_kind_of(fv_dtype dtype);
/* The least and the greatest value of a type. */
lane lane_lowest(fv_dtype dtype);
lane lane_highest(fv_dtype dtype);

strand strand_of_input(const fv_call *call, int index, int64_t offset, int64_t step);
strand strand_of_output(const fv_call *call, int index, int64_t offset, int64_t step);

/* `kind` is REAL or the type's own. An omitted input reads as zeros. */
void lanes_load(lane lanes[], lane_kind kind, strand source, int64_t count);
/* Converts from any kind, as Cast does. Nothing is stored in an unused output. */
void lanes_store(const lane lanes[], lane_kind kind, strand target, int64_t count);
/* Brings reals within the finite range of `dtype`, if that is a small float. */
void lanes_saturate(lane lanes[], fv_dtype dtype, int64_t count);

/* In `prepare`: scratch for `count` lanes. */
fv_status lanes_reserve(fv_call *call, double count);

/* Goes through a shape in order, a piece of its last axis at a time, following several strided arrays:
 *
 *     do use(walk.count, walk.offsets, walk.steps); while (walk_next(&walk));
 *
 * After the last piece it is back at the first. An empty shape has one piece, of no elements. */
typedef struct walk {
    int64_t count, offsets[WALK_OPERANDS], steps[WALK_OPERANDS];

    int64_t longest;
    fv_shape shape;
    int64_t index[FV_MAX_RANK], strides[FV_MAX_RANK][WALK_OPERANDS];
} walk;

/* `strides` has a list for each of `operands` arrays. A piece has at most `longest` elements. */
walk walk_over(const fv_shape *shape, int64_t longest, int operands, const int64_t *const strides[]);
bool walk_next(walk *path);

#endif
