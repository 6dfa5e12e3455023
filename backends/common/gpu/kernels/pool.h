#include "sliding.h"

/* On [samples, spatial..., inner], where `inner` counts fours in the wide form. */
STRUCT(pool_params) {
    int launch; /* each takes MOST_TURNS taps */
    sliding_params window;
    int ends[3]; /* an average counts the taps from -pads up to these; without `counts_padding`, those inside */
    int count, inner;
    int type, averages, counts_padding;
    int has_indices, column_major;
    float order; /* of a norm, which sums as an average does */
};
