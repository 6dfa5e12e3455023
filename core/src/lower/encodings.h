/* How QuantizeLinear and DequantizeLinear nodes encode real numbers, and the rules that look for them. */
#ifndef FOVEA_LOWER_ENCODINGS_H
#define FOVEA_LOWER_ENCODINGS_H

#include "passes.h"

#include <math.h>

#define BYTES(name) "DequantizeLinear#" name "[bytes]&"
#define QUANTIZED(query) "QuantizeLinear[bytes](Relu|Clip#bound(" query ")?)"

static inline bool is_byte(const fv_tensor *tensor) {
    return fv_tensor_dtype(tensor) == FV_U8 || fv_tensor_dtype(tensor) == FV_I8;
}

static inline int64_t count_of(const fv_tensor *tensor) { return tensor ? fv_shape_count(fv_tensor_shape(tensor)) : 1; }

static inline int64_t least_of(int64_t dtype) { return dtype == FV_I8 ? INT8_MIN : 0; }

enum { VALUES, SCALE, ZERO };

/* Whether a QuantizeLinear or a DequantizeLinear has constant float32 scales and constant zero points. */
static inline bool has_known_encoding(const fv_node *node, void *user) {
    (void)user;
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    const bool in_float32 = fv_input_dtype(node, VALUES) == FV_F32 || fv_output_dtype(node, 0) == FV_F32;
    return in_float32 && (!attrs->precision || attrs->precision == FV_F32) && fv_input_dtype(node, SCALE) == FV_F32 &&
           fv_input_data(node, SCALE) && (!fv_node_input(node, ZERO) || fv_input_data(node, ZERO));
}

static inline float scale_at(const fv_node *node, int64_t index) {
    return ((const float *)fv_input_data(node, SCALE))[count_of(fv_node_input(node, SCALE)) > 1 ? index : 0];
}

static inline int64_t zero_at(const fv_node *node, int64_t index) {
    const fv_tensor *zeros = fv_node_input(node, ZERO);
    return zeros ? fv_load_integer(fv_tensor_data(zeros), fv_tensor_dtype(zeros), count_of(zeros) > 1 ? index : 0) : 0;
}

/* The same, for bytes with just one scale, which keeps their order. */
static inline bool has_one_encoding(const fv_node *node, void *user) {
    return has_known_encoding(node, user) && count_of(fv_node_input(node, SCALE)) == 1 && scale_at(node, 0) > 0 &&
           (is_byte(fv_node_input(node, VALUES)) || is_byte(fv_node_output(node, 0)));
}

/* Narrows [low, high] to what the Relu or Clip before a quantiser leaves. Rounding keeps the order, so this is exact.
 */
static inline bool take_bounds(const fv_match *match, int64_t *low, int64_t *high) {
    const fv_node *quantizer = fv_match_last(match), *bound = fv_match_node(match, "bound");
    if (!bound) return true;
    const fv_activation clip = fv_node_activation(bound);
    const double zero = (double)zero_at(quantizer, 0), least = (double)*low, most = (double)*high;
    *low = (int64_t)fmin(fmax(nearbyintf(clip.alpha / scale_at(quantizer, 0)) + zero, least), most);
    *high = (int64_t)fmin(fmax(nearbyintf(clip.beta / scale_at(quantizer, 0)) + zero, least), most);
    return clip.kind == FV_ACTIVATION_CLIP;
}

/* Builders for rules that end in a QuantizeLinear: of an Add of `a` and `b`; of a node `move` that only picks elements;
 * and of the same bytes. The last is for a Slice of `x`. */
fv_tensor *lower_integer_add(fv_graph *graph, const fv_match *match, void *how);
fv_tensor *lower_integer_move(fv_graph *graph, const fv_match *match, void *how);
fv_tensor *lower_round_trip(fv_graph *graph, const fv_match *match, void *how);
fv_tensor *lower_integer_slice(fv_graph *graph, const fv_match *match, void *how);
/* Of a mean of `x`, or a pool whose one window is all of it. */
fv_tensor *lower_whole_mean(fv_graph *graph, const fv_match *match, void *user);
/* A builder: the 8-bit filters, and their scale, with which a depthwise convolution is that average pool; or NULL. */
fv_tensor *lower_mean_filters(fv_graph *graph, const fv_node *pool, float *scale);

#endif
