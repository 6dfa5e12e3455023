/* Whole tensors outside the arena: in host memory, in a device buffer or behind a stream. */
#ifndef FOVEA_BINDING_H
#define FOVEA_BINDING_H

#include "program/engine.h"

struct fv_buffer {
    fv_engine *engine;
    fv_buffer_kind kind;
    size_t bytes;
    void *data;   /* on the host */
    void *handle; /* or on the device */
};

fv_status fv_engine_create_buffer(fv_engine *engine, fv_buffer_kind kind, size_t bytes, fv_buffer **buffer);

/* At most one of `data`, `buffer` and `stream` is set; `buffer` only for memory that the host cannot address. */
typedef struct fv_binding {
    fv_dtype dtype;
    fv_shape shape;
    void *data;
    fv_buffer *buffer;
    fv_stream_fn stream;
    void *user;
} fv_binding;

static inline bool fv_binding_is_set(const fv_binding *binding) {
    return binding->data || binding->buffer || binding->stream;
}

static inline size_t fv_binding_bytes(const fv_binding *binding) {
    return (size_t)fv_shape_count(&binding->shape) * fv_dtype_size(binding->dtype);
}

fv_status fv_binding_read(const fv_binding *binding, const fv_region *box, void *dense);
fv_status fv_binding_write(const fv_binding *binding, const fv_region *box, void *dense);

#endif
