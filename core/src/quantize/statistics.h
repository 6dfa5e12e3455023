/* What the values of a tensor were over all samples: the range and the sums of each channel, or a histogram. */
#ifndef FOVEA_QUANTIZE_STATISTICS_H
#define FOVEA_QUANTIZE_STATISTICS_H

#include "base/memory.h"

#include <fovea/graph.h>
#include <math.h>

enum { WHOLE = -1, BINS = 2048 };

typedef struct channel {
    float low, high;
    double sum, squares;
} channel;

typedef struct statistics {
    int64_t count;  /* of the values in all channels */
    int64_t strays; /* of those that were not finite, and are left out of the rest */
    int64_t channel_count;
    channel *channels;
    /* If there are BINS of these, only they are filled: with the float32 values from `low` to `high`, except zeros. */
    int64_t *bins;
    float low, high;
} statistics;

/* Room for the channels along `axis` of an inferred tensor, or with WHOLE for one. */
fv_status statistics_create(statistics *values, const fv_tensor *tensor, int64_t axis);
void statistics_free(statistics *values);
fv_status statistics_add(statistics *values, int64_t axis, const fv_region *box, fv_dtype dtype, const void *dense);
/* All the channels as one. */
channel statistics_total(const statistics *values);

#endif
