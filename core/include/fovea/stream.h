/* Live streams: a plan run on an input that arrives in chunks along one axis, such as audio along time. The outputs of
 * all calls, joined, are those of one run on the whole input, whatever the lengths of the chunks. The history of each
 * convolution and the state of each forward LSTM, GRU or RNN are carried, so nothing is computed twice.
 *
 * Threads: a plan and its streams are used by one thread at a time. A plan may have several, and run between pushes. */
#ifndef FOVEA_STREAM_H
#define FOVEA_STREAM_H

#include <fovea/plan.h>

FV_BEGIN_DECLS

typedef struct fv_stream fv_stream;

/* Streams `input`, which may be NULL where there is only one, along `axis`, which may count from the end. `shape` is
 * that of a chunk of any length, or NULL for the declared one. Other inputs are copied from their bindings now.
 * Refuses, by the name of the node, a model that needs the whole axis or its length. */
FV_API fv_status fv_stream_create(fv_plan *plan, const char *input, int64_t axis, const fv_shape *shape,
                                  fv_stream **stream);
/* Before its plan. */
FV_API void fv_stream_destroy(fv_stream *stream);

/* Computes all that the input so far decides. Refuses a chunk of another type or with other extents on the other axes,
 * and the stream can then go on. After any other failure it can only be destroyed. */
FV_API fv_status fv_stream_push(fv_stream *stream, const fv_array *chunk);
/* Ends the input, and computes the rest. Refuses an input that is too short for the model, unless it is empty. */
FV_API fv_status fv_stream_finish(fv_stream *stream);

typedef struct fv_stream_output {
    fv_array array; /* what became final in the last call, perhaps of length 0; valid until the next */
    int64_t axis;   /* along which these join */
    double rate;    /* elements along it for each of the input's */
    /* Elements of the input by which it lags: once n have been pushed, (n - latency) * rate are final, rounded down to
     * a whole step of the model's strides. */
    int64_t latency;
} fv_stream_output;

/* Borrowed from the stream. `name` may be NULL where there is only one output. */
FV_API fv_status fv_stream_result(const fv_stream *stream, const char *name, const fv_stream_output **output);

FV_END_DECLS
#endif
