/* Post-training quantisation: from a float32 model and samples of its inputs to a model in 8 bits.
 * Threads: the graph is only read, and callbacks come on the calling thread. */
#ifndef FOVEA_QUANTIZE_H
#define FOVEA_QUANTIZE_H

#include <fovea/plan.h>

FV_BEGIN_DECLS

/* Fills `data` with what one item of the calibration set, such as a file, holds for one input: a type, a shape, and
 * `data` or `stream`, which stay valid until the next call for that input. Each item is asked for several times.
 *
 * The first axis counts samples. If the item has the input's rank, that axis is the batch; otherwise a sample has the
 * remaining axes, after as many of extent 1 as it lacks. Items may differ in size. */
typedef fv_status (*fv_samples_fn)(void *user, int64_t item, int input, fv_data *data);

typedef enum fv_error_kind { FV_QUANTIZED_LAYER, FV_FLOAT_LAYER, FV_MODEL_OUTPUT } fv_error_kind;

/* A line of the report. `error` is the root mean square of the difference from the float model on the samples, over
 * that of the float model's values. A layer's is what rounding its own input and weights causes, or would have caused;
 * an output's is that of the whole model. It is NaN where it was not measured. */
typedef struct fv_quantization_error {
    const char *name, *op; /* an output has no `op` */
    double error;
    fv_error_kind kind;
} fv_quantization_error;

typedef void (*fv_error_fn)(void *user, const fv_quantization_error *line);

enum {
    FV_NO_EQUALIZATION = 1 << 0,
    FV_NO_BIAS_CORRECTION = 1 << 1,
    FV_UNSIGNED_ACTIVATIONS = 1 << 2, /* uint8 in place of int8 */
    FV_POWER_OF_TWO = 1 << 3,         /* every scale is one, and convolutions of two axes become FixedPointConv */
};

typedef struct fv_quantizer {
    size_t struct_size;
    int64_t items;
    const char *const *item_names; /* for messages; may be NULL */
    fv_samples_fn samples;
    fv_error_fn report; /* may be NULL: each layer, then each output */
    void *user;

    const char *calibration; /* how ranges are chosen: "mse", which is the default, "minmax" or "percentile" */
    double percentile;       /* of the values that each end of a range takes in; 0 is 99.99 */
    uint64_t flags;
    int64_t float_worst;    /* so many layers, those with the largest errors, stay in float */
    fv_strings float_names; /* and so do these */
    const fv_options *run;  /* of the runs on the samples, whose progress is told as one; may be NULL */
} fv_quantizer;

#define FV_QUANTIZER(...) FV_SIZED(fv_quantizer, __VA_ARGS__)

/* Gives a new graph with the same inputs and outputs, in which QuantizeLinear and DequantizeLinear surround the layers.
 * Refuses a model with no float32 layer, and samples that are empty, constant or not finite. Fails as compiling and
 * running do, and with FV_ERROR_NOT_FOUND for a name that is no layer's. */
FV_API fv_status fv_quantize(const fv_graph *graph, const fv_quantizer *quantizer, fv_graph **quantized);

FV_END_DECLS
#endif
