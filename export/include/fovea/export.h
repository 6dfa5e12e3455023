/* Exports a model as standalone C99: no heap, constant weights, one static arena, and only the kernels that it uses.
 * Link with libfovea-export. Threads: it only reads the graph. */
#ifndef FOVEA_EXPORT_H
#define FOVEA_EXPORT_H

#include <fovea/trace.h>

FV_BEGIN_DECLS

typedef struct fv_export_options {
    size_t struct_size;
    const char *name; /* the prefix of the files and of what they declare; NULL is "model" */
    uint64_t memory;  /* the most bytes of arena; 0 for as many as the quickest schedule takes */
    int64_t arrival;  /* an fv_arrival, of the first input */
    int64_t axis;     /* of its rows or chunks; FV_ABSENT for its first spatial one */
    int64_t chunk;    /* the length of each; 0 for the shortest that the model's strides allow */
    /* One for each input, for the self-test to record; NULL for noise. That of a stream may have any length. */
    const fv_array *samples;
} fv_export_options;

#define FV_EXPORT_OPTIONS(...) FV_SIZED(fv_export_options, .axis = FV_ABSENT, __VA_ARGS__)

typedef struct fv_export_report {
    uint64_t arena_bytes, weight_bytes;
    int64_t stages;   /* 1 for a stream */
    int64_t calls;    /* of kernels, in a run, or for a chunk once the stream has settled */
    int64_t chunk;    /* 0 unless it is a stream */
    double recompute; /* arithmetic done, over that of the untiled graph */
} fv_export_report;

/* Writes the model, at its declared shapes, into `folder`, which is made if it is missing. Files of the same names are
 * replaced, and others are left. `options` and `report` may be NULL.
 *
 * Nothing is written if it fails: with FV_ERROR_UNSUPPORTED for a node that has no export kernel, with FV_ERROR_MEMORY
 * and the least budget that would do, or by refusing a shape that is not fixed. Each is named. */
FV_API fv_status fv_export(const fv_graph *graph, const char *folder, const fv_export_options *options,
                           fv_export_report *report);

FV_END_DECLS
#endif
