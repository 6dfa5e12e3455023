/* A model on its way to 8 bits, and the steps that take it there. */
#ifndef FOVEA_QUANTIZE_MODEL_H
#define FOVEA_QUANTIZE_MODEL_H

#include "observe.h"

#include <fovea/activation.h>

/* A byte q stands for (q - zero) * scale. `zero` is as for int8. */
typedef struct encoding {
    float scale;
    int32_t zero;
} encoding;

/* What is known of a tensor. */
typedef struct site {
    fv_tensor *tensor;
    bool inner;         /* it leads to a layer */
    bool wanted;        /* to a quantised one, through nodes that can work on bytes */
    bool exact;         /* it is what a layer that is left in float reads */
    bool encoded;       /* some node reads it in 8 bits */
    bool born;          /* all do: the node that makes it works on bytes */
    struct site *owner; /* whose encoding it shares; NULL for its own */
    encoding encoding;
    fv_tensor *rounded; /* its DequantizeLinear, once there is one */

    int64_t axis;      /* of its channels, or WHOLE */
    bool inherits;     /* its channels are those of its node's inputs, and scale with them */
    statistics values; /* if it is encoded */
} site;

/* What a node is to the quantiser. */
typedef enum role {
    OTHER,
    LAYER,   /* a convolution or a product by constant weights */
    BOUND,   /* Relu or Clip */
    MOVE,    /* it only picks elements of input 0 */
    JOIN,    /* of all its inputs */
    SUM,     /* of two tensors */
    AVERAGE, /* a pool or a mean */
} role;

/* The weights are [rows, columns, taps]. Filters lie along the rows, or with a `filter_axis` of 1 along the columns.
 * Each of `groups` equal sets of rows has columns of its own. */
typedef struct layer {
    fv_node *node;
    char *name; /* of the node, which a fixed-point one may replace */
    const char *op;
    site *input, *result; /* the second is after the Relu or the Clip that alone reads the node, if any */
    int64_t filter_axis, rows, columns, taps, groups;
    int64_t inputs, outputs; /* channels */
    bool has_weights;        /* in a form that can be quantised; otherwise it has no sites or extents */
    bool quantized;
    double error;
    float *correction; /* to add to the bias; may be NULL */
} layer;

typedef struct model {
    const fv_quantizer *asked;
    sampler *samples;
    fv_graph *graph;
    VECTOR(layer) layers;
    /* By id, for the nodes and the tensors that the graph had when its layers were found. */
    int64_t id_limit;
    site *sites;
    uint8_t *roles;
    bool *on_bytes;
} model;

enum { X, WEIGHTS, BIAS };

#define EACH_SITE(each, m) for (site *each = (m)->sites; each < (m)->sites + (m)->id_limit; each++)

static inline bool asks_for(const model *m, uint64_t flag) { return m->asked->flags & flag; }
static inline site *site_of(const model *m, const fv_tensor *tensor) { return &m->sites[fv_tensor_id(tensor)]; }
static inline site *input_site(const model *m, const fv_node *node) { return site_of(m, fv_node_input(node, X)); }
static inline site *output_site(const model *m, const fv_node *node) { return site_of(m, fv_node_output(node, 0)); }
static inline role role_of(const model *m, const fv_node *node) { return m->roles[fv_node_id(node)]; }

/* How many of the node's first inputs its role is about. */
static inline int data_inputs(const model *m, const fv_node *node) {
    return role_of(m, node) == JOIN || role_of(m, node) == SUM ? fv_node_input_count(node) : 1;
}

static inline encoding encoding_of(const site *s) {
    while (s->owner) s = s->owner;
    return s->encoding;
}

/* The axis of the channels in a layer's input or output. */
static inline int64_t channel_axis_in(const fv_node *node, const fv_tensor *tensor) {
    return fv_node_has(node, FV_OP_CONVOLUTION) ? 1 : fv_tensor_shape(tensor)->rank - 1;
}

/* The channels that the taps at a row and a column connect. */
typedef struct connection {
    int64_t input, output;
} connection;

static inline connection connection_at(const layer *l, int64_t row, int64_t column) {
    const int64_t other = row / (l->rows / l->groups) * l->columns + column;
    return l->filter_axis ? (connection){row, other} : (connection){other, row};
}

/* FixedPointConv has one scale for all its filters. */
static inline bool is_fixed_point(const model *m, const layer *l) {
    return asks_for(m, FV_POWER_OF_TWO) && fv_node_has(l->node, FV_OP_CONVOLUTION) && !l->filter_axis &&
           fv_input_shape(l->node, WEIGHTS)->rank == 4;
}

/* ---- The steps, in order ---- */

/* Fills the tables and `layers`, with all that can be quantised marked so. The graph is inferred. */
fv_status quantize_find_layers(model *m);
/* Decides which tensors are encoded, for the layers that are still marked. */
void quantize_place(model *m);
/* Sets the axis of the channels that come out of each layer, as far as nodes keep them apart. */
fv_status quantize_trace_channels(model *m);
/* Finds the range of each channel of the encoded tensors, and refuses bad samples. */
fv_status quantize_measure(model *m);
/* Moves factors between the layers on both sides of each channel, so that the channels of a tensor have like ranges. */
fv_status quantize_equalize(model *m);
/* Chooses the encodings. */
typedef enum calibration { BY_LEAST_ERROR, BY_EXTREMES, BY_PERCENTILE } calibration;
fv_status quantize_calibrate(model *m, calibration method, double percentile);
/* Sets each quantised layer's error and, unless that is turned off, its correction. */
fv_status quantize_assess(model *m);
/* Turns the graph into the quantised one. */
fv_status quantize_emit(model *m);
/* The error of each output. `original` is inferred. */
fv_status quantize_compare(sampler *samples, fv_graph *original, const fv_graph *quantized, double errors[]);

/* ---- Builders ---- */

/* The site's tensor, quantised and dequantised. */
fv_tensor *quantize_round_trip(const model *m, const site *s);
/* Sets `inputs[WEIGHTS]` and `inputs[BIAS]` to the layer's in integers, dequantised. */
fv_status quantize_parameters(const model *m, const layer *l, fv_tensor *inputs[]);
/* A constant named after `base`, with a number if that is taken. */
fv_tensor *quantize_constant(fv_graph *graph, const char *base, const char *suffix, const fv_array *values);

/* The least power of two that is not below `value`. */
static inline double power_of_two_above(double value) {
    int exponent = 0;
    return frexp(value, &exponent) == 0.5 ? value : ldexp(1, exponent);
}

#endif
