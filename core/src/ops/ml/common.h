/* What the classical models share. Their samples are the rows of X, or X itself if it has one axis. */
#ifndef FOVEA_OPS_ML_COMMON_H
#define FOVEA_OPS_ML_COMMON_H

#include "ops/math/common.h"
#include "ops/shape/common.h"

#include <fovea/ops/ml.h>
#include <inttypes.h>

#define ON_NUMBERS .domain = ML_DOMAIN, .inputs = FV_PORTS({"X", 0, FV_NUMBER_TYPES})
#define POST_TRANSFORM_ROW(attrs)                                                                                      \
    FV_ATTR(attrs, post_transform, FV_CHOICES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"),                \
            .doc = "Function of the scores")

/* A builder, for one of FV_POST_NONE and the rest. */
fv_tensor *fv_post_transform(fv_graph *graph, fv_tensor *scores, int64_t how);

/* [samples, features] */
static inline fv_status sample_matrix(const fv_node *node, int port, fv_shape *matrix) {
    const fv_shape *x = fv_input_shape(node, port);
    FV_REQUIRE(x->rank == 1 || x->rank == 2, "X has shape %s, but must be one sample or a matrix of them",
               fv_shape_text(x).text);
    *matrix = x->rank == 2 ? *x : *FV_SHAPE(1, x->dims[0]);
    return FV_OK;
}

/* An attribute that is given as a list or as a tensor, as an array of one axis that borrows it. */
static inline fv_array floats_or(const fv_floats *list, const fv_array *tensor) {
    return tensor ? *FV_ARRAY(tensor->dtype, FV_SHAPE(fv_shape_count(&tensor->shape)), tensor->data)
                  : *FV_ARRAY(FV_F32, FV_SHAPE(list->count), list->values);
}

/* The same for a list of labels, which are integers unless there are strings. */
static inline fv_array ints_or(const fv_ints *ints, const fv_strings *strings) {
    return strings->count ? *FV_ARRAY(FV_STRING, FV_SHAPE(strings->count), strings->values)
                          : *FV_ARRAY(FV_I64, FV_SHAPE(ints->count), ints->values);
}

static inline int64_t length_of(const fv_array *array) { return array ? fv_shape_count(&array->shape) : 0; }

/* With `optional`, it may also be empty. */
static inline fv_status check_length(const char *name, int64_t length, int64_t wanted, bool optional) {
    FV_REQUIRE(length == wanted || (optional && !length), "%s has %" PRId64 " values, but needs %" PRId64, name, length,
               wanted);
    return FV_OK;
}

#endif
