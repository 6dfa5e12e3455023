/* A file seen as a model's tensor: axes in another order, other channels and another element type.
 * Boxes are converted a bounded piece at a time. */
#ifndef CLI_VIEW_H
#define CLI_VIEW_H

#include "formats/file.h"
#include "samples.h"

enum { NO_AXIS = -1 };

typedef struct view {
    data_file file;
    bool writes;
    fv_dtype dtype; /* of the tensor */
    fv_shape shape;
    int file_axis[FV_MAX_RANK]; /* for each of the tensor's axes; NO_AXIS for one of extent 1 that the file lacks */
    bool flipped[FV_MAX_RANK];
    int channel_axis, file_channel_axis; /* each may be NO_AXIS */
    /* For each of the tensor's channels, or one for all if it has no such axis. In reading, a mix names the file's
     * channels; in writing, the one channel of the file that it goes to. NULL where the tensor is the file itself. */
    channel_mix *mixes;
    void *piece;
} view;

/* An fv_stream_fn on a view. */
fv_status view_transfer(void *user, const fv_region *box, void *dense);
/* The extent of the file along an axis of the tensor. */
int64_t view_file_extent(const view *seen, int axis);
/* How to bind the tensor. */
fv_data view_data(view *seen);
void view_close(view *seen);

#endif
