/* A source seen as a model's input: its axes in another order, other channels, and normalised values. */
#ifndef IO_READER_H
#define IO_READER_H

#include "settings.h"
#include "source.h"

enum { OPAQUE_BAND = -1 };

/* A sample of the model's is `offset` plus a weighted sum of bands of the file, kept between `least` and `most`. */
typedef struct channel_mix {
    int terms;
    int64_t bands[3];
    double weights[3];
    double offset, least, most;
} channel_mix;

/* Start from zeros, and set the first two. */
typedef struct reader {
    fv_source *source;
    const fv_settings *settings;

    /* ---- Axes ---- */
    fv_description upright;    /* the source's, with the meanings that its axes have once it is turned and relabelled */
    bool is_named;             /* false for a bare array */
    bool flipped[FV_MAX_RANK]; /* for each axis of the file */
    int64_t at[FV_MAX_RANK];   /* the place on each that the tensor lacks */
    fv_dtype dtype;
    fv_shape shape;
    int file_axes[FV_MAX_RANK];  /* for each of the tensor's; NO_AXIS for one that the file lacks */
    int channel_axis, band_axis; /* of the tensor, and of the file; each may be NO_AXIS */

    /* ---- Values ---- */
    channel_mix
        *mixes;     /* for each channel, or one if there is no such axis; NULL where the tensor is the file itself */
    bool is_scaled; /* from black and white */
    bool keeps_bands, drops_alpha;
    bool seeks_no_data, met_no_data;
    bool is_normalised;        /* which waits for the first read, since it may take statistics */
    fv_statistics *statistics; /* for each band, once they are needed */
} reader;

/* Matches the axes to those of a graph's input. */
fv_status reader_match_axes(reader *input, const fv_shape *declared, fv_layout layout);
/* Then chooses bands for the channels. */
fv_status reader_match_channels(reader *input);
/* Folds all scaling into the mixes. */
fv_status reader_normalise(reader *input);
fv_status reader_measure(reader *input);

/* An fv_stream_fn on a reader. */
fv_status reader_read(void *user, const fv_region *box, void *dense);

/* What the model does not see, from 0 to 1. */
typedef enum side_plane { NO_DATA_PLANE, ALPHA_PLANE } side_plane;
/* The box is of the tensor, with one channel. */
fv_status reader_read_plane(reader *input, side_plane plane, const fv_region *box, float *dense);

void reader_free(reader *input);

static inline int64_t extent_on(const fv_shape *shape, int axis) { return axis == NO_AXIS ? 1 : shape->dims[axis]; }
/* The stored value that stands for white, or for full scale. */
double white_of(const fv_description *description);
/* Where --bgr moves a channel, of `channels`. */
int64_t swap_red_and_blue(int64_t channel, int64_t channels);
/* Of a shape that may be NULL or dynamic. */
bool has_channels_last(const fv_shape *shape, fv_layout layout);
/* Of an image-like tensor: ranks 4 and up start with a batch, and ranks below 3 have no channels. */
int channel_axis_of(int64_t rank, bool channels_last);

#endif
