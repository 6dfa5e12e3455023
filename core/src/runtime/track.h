/* A track: a plan's graph at one length of a live input, with the memory that lasts from tick to tick. */
#ifndef FOVEA_TRACK_H
#define FOVEA_TRACK_H

#include "runtime/internal.h"
#include "schedule/live.h"

#include <fovea/stream.h>

typedef struct fv_track {
    fv_live live;
    fv_executor executor;
    fv_store *stores;        /* by tensor id */
    VECTOR(fv_array) states; /* of the recurrences: the graph's last inputs, and also its last outputs */
} fv_track;

/* `inputs` has the values of all but the one that is streamed, whose shape it gives. They must outlast the track. The
 * caller frees it, also on failure. */
fv_status fv_track_init(fv_track *track, fv_plan *plan, const fv_binding inputs[], int streamed, int axis);
void fv_track_free(fv_track *track);
/* Goes on from where `model` is. */
void fv_track_take_over(fv_track *track, fv_track *model);
/* Takes each task as far as fv_live_reach() last found, on the stores as they are set. */
fv_status fv_track_advance(fv_track *track);

/* Of a stream, for tracing one that has had no push. */
fv_track *fv_stream_track(fv_stream *stream);

#endif
