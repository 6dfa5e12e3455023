#ifndef FOVEA_GPU_ATTENTION_H
#define FOVEA_GPU_ATTENTION_H

#define ATTENTION_LANES 8  /* threads that share a query */
#define ATTENTION_KEYS 64  /* of a step */
#define ATTENTION_CHUNK 32 /* of the depth, staged at once */

STRUCT(attention_params) {
    int launch;
    int share; /* of the keys, for each launch */
    int batches;
    int heads;
    int queries;
    int keys;
    int depth;
    float scale;
    int mask_batch_stride;
    int mask_head_stride;
    int mask_query_stride;
    int mask_key_stride;
};

#endif
