#ifndef FOVEA_GPU_ATTENTION_H
#define FOVEA_GPU_ATTENTION_H

#define ATTENTION_LANES 8  /* threads that share a query */
#define ATTENTION_KEYS 64  /* of a step */
#define ATTENTION_CHUNK 32 /* of the depth, staged at once */

/* A step gives the state of the running softmax, and takes one unless it is the first: for each query and head, the
 * sums, the total of the weights, and the peak. */
#define FIRST_STEP 1
#define LATER_STEP 2

STRUCT(attention_params) {
    int launch;
    int share; /* of the keys, for each launch */
    int batches;
    int heads;
    int queries;
    int keys;
    int first_key, end_key; /* those that it reads */
    int depth;
    float scale;
    int mask_batch_stride;
    int mask_head_stride;
    int mask_query_stride;
    int mask_key_stride;
};

#endif
