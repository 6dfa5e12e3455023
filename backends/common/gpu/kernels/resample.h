/* [outer, extent, inner] becomes [outer, outputs, inner]. Each output position has `taps` indices and weights. */
STRUCT(resample_params) {
    int launch; /* each takes MOST_TURNS taps */
    int count;
    int extent, outputs, inner, taps;
    int source_type, target_type;
    float outside; /* the value where the first index is negative */
};
