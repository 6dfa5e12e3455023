/* What the math and nn operators share. Builders here pass a NULL tensor on, as all builders do. */
#ifndef FOVEA_OPS_MATH_COMMON_H
#define FOVEA_OPS_MATH_COMMON_H

#include "ops/ops.h"

#include <fovea/activation.h>

#define ML_DOMAIN "ai.onnx.ml"
#define ELEMENTWISE_AND(traits)                                                                                        \
    .flags = FV_OP_ELEMENTWISE | (traits), .field = fv_field_elementwise, .crop = fv_crop_aligned
#define ELEMENTWISE ELEMENTWISE_AND(0)
#define AXIS_BIT(axis) (1U << (unsigned)(axis))

/* ---- Checks ---- */

/* Refuses an input that does not broadcast to `shape` one way. An omitted input passes this and the next. */
fv_status fv_check_broadcasts_to(const fv_node *node, int input, const fv_shape *shape);
fv_status fv_check_shape(const fv_node *node, int input, const fv_shape *shape);
/* Refuses an attribute that is not the number of one of `types`. */
fv_status fv_check_dtype_attr(const char *name, int64_t value, uint32_t types);

/* ---- Operators that work along some axes of input 0 ---- */

/* Their `family`, behind fv_node_reduced_axes(). */
typedef struct fv_along {
    uint32_t (*axes)(const fv_node *node);
    fv_merge merge; /* of a reduction */
} fv_along;

/* The family of types with an attribute `axis`. */
extern const fv_along fv_along_axis;
/* And of those that work along the last axis. */
extern const fv_along fv_along_last;

/* Resolves and checks the attribute `axis`. */
fv_status fv_node_axis(const fv_node *node, int64_t *axis);
/* Refuses an axis out of range or given twice. */
fv_status fv_axes_mask(const fv_ints *axes, int64_t rank, uint32_t *mask);
/* The axes of a mask, as a list in `storage`. */
fv_ints fv_axes_list(uint32_t mask, int64_t storage[]);
/* Axes [first, rank). */
uint32_t fv_axes_from(int64_t first, int64_t rank);
/* Where the axes of `mask` lie once axis i is axis order[i]. */
uint32_t fv_axes_permuted(uint32_t mask, const int64_t order[], int64_t rank);
fv_shape fv_reduced_shape(const fv_shape *shape, uint32_t mask, bool keep);
/* The number of elements that go into one result. */
int64_t fv_reduced_count(const fv_node *node);

/* Hooks. The result is like the input, given a valid `axis`. */
fv_status fv_infer_along_axis(fv_node *node);
/* Input 0 is read whole along the axes; outputs are computed whole along them; `axis` is renumbered. */
void fv_field_along(const fv_node *node, const fv_region *output, fv_region inputs[]);
void fv_cover_along(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]);
fv_status fv_permute_axis(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                          fv_tensor *outputs[]);
double fv_arithmetic_of_input(const fv_node *node);
/* For a type that makes each row of its output from that row of its input. */
#define ROW_BY_ROW .family = &fv_along_last, .field = fv_field_along, .cover = fv_cover_along, .crop = fv_crop_aligned

/* ---- Builders for expansions ---- */

/* The standard operators for an activation that has no slopes. */
fv_tensor *fv_activate(fv_graph *graph, fv_tensor *x, fv_activation how);
/* A Cast, unless x has that type. */
fv_tensor *fv_as(fv_graph *graph, fv_tensor *x, fv_dtype dtype);
/* A Reshape, unless x has that shape. */
fv_tensor *fv_shaped(fv_graph *graph, fv_tensor *x, const fv_shape *shape);
/* A binary operator on x and a number of x's type. */
fv_tensor *fv_with_scalar(fv_graph *graph, const char *type, fv_tensor *x, double value);
/* x where `condition` holds, and elsewhere a number. */
fv_tensor *fv_where_else(fv_graph *graph, fv_tensor *condition, fv_tensor *x, double otherwise);
/* The int64 numbers from 0 to count - 1, followed by `trailing` axes of 1. */
fv_tensor *fv_count_along(fv_graph *graph, int64_t count, int64_t trailing);
/* A binary operator on x and an int64, for an x whose type may not be inferred yet. */
fv_tensor *fv_with_integer(fv_graph *graph, const char *type, fv_tensor *x, int64_t value);
/* The fields of 2, 4 or 8 bits in each byte, the lowest first, in some shape. The first two give uint4. */
fv_tensor *fv_unpack(fv_graph *graph, fv_tensor *packed, int bits);
/* A Reduce operator over the axes of `mask`, which may be none. */
fv_tensor *fv_reduce_over(fv_graph *graph, const char *type, fv_tensor *x, uint32_t mask, bool keep);

/* The type in which sums of `dtype` are taken. */
static inline fv_dtype fv_sum_dtype(fv_dtype dtype) { return dtype == FV_F16 || dtype == FV_BF16 ? FV_F32 : dtype; }
static inline bool fv_is_float(fv_dtype dtype) { return (FV_TYPE(dtype) & FV_FLOAT_TYPES) != 0; }

#endif
