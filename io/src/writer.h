/* A model's output on its way to a sink: its axes in the format's order, its values scaled, and the alpha and the
 * no-data of an input put back. */
#ifndef IO_WRITER_H
#define IO_WRITER_H

#include "reader.h"
#include "sink.h"

/* Where an axis of an output lies on an input's: the edge before element i is at `start + i * step`. */
typedef struct placement {
    int from; /* the axis of the input's tensor, or NO_AXIS */
    double start, step;
} placement;

/* Start from zeros, and set the first group. */
typedef struct writer {
    const fv_settings *settings;
    const fv_format *format;
    const char *path;
    const fv_file_options *options;
    reader *origin; /* the input that it takes after, or NULL */
    fv_dtype dtype;
    fv_shape shape;
    int64_t classes; /* positive for labels */

    /* ---- Axes ---- */
    int channel_axis;
    bool is_placed; /* on the origin */
    placement placements[FV_MAX_RANK];
    fv_description description; /* of the file */
    int file_axes[FV_MAX_RANK]; /* for each of the tensor's; NO_AXIS for one that the file lacks */
    int band_axis;              /* of the file */

    /* ---- Values ---- */
    bool is_bare, keeps_values, swaps_colours, adds_alpha;
    double factor, offset, opaque;
    bool marks;             /* the origin's no-data */
    bool has_mark;          /* which also stands for NaN */
    double mark, near_mark; /* what a valid value that equals the mark becomes */
    value_range plausible;  /* in the file's values, if those that stray far are refused */
    bool refuses_nan;
    double strayed, least, most;

    fv_sink *sink;
} writer;

/* What a graph says about how far apart an output's elements lie on an input. */
typedef struct output_geometry {
    const fv_graph *graph; /* NULL where that cannot tell, as under a sliding window */
    const char *input, *output;
    fv_layout layout;
    const fv_region *region; /* that is computed, or NULL */
    const fv_shape *whole;   /* of which that is a part, or the output's own; of rank 0 if the graph must tell */
    int removed_axis;        /* of the graph's output, by argmax; or NO_AXIS */
} output_geometry;

/* Finds the channel axis, and the placements. */
fv_status writer_place(writer *output, const output_geometry *geometry, bool channels_last);
/* Then describes the file, and how values convert. */
fv_status writer_describe(writer *output);
fv_status writer_write(writer *output, const fv_region *box, void *dense);
void writer_free(writer *output);

#endif
