/* The choice of a kernel for a node, and that kernel's view of its work. */
#ifndef FOVEA_CALL_H
#define FOVEA_CALL_H

#include "graph/internal.h"

#include <fovea/plugin.h>

typedef struct fv_late_output {
    fv_dtype dtype;
    fv_block block;
    fv_shape shape;
} fv_late_output;

struct fv_call {
    /* Set by its owner, before fv_call_open(). */
    const fv_node *node;
    const fv_kernel *kernel;
    void *context;
    const fv_options *options;
    bool sizing;
    uint64_t scratch_limit;
    /* Gives a pack memory that lasts as long as the call. Packs with one key are equal. */
    fv_status (*keep)(fv_call *call, uint64_t key, const fv_pack *pack, fv_memory *memory);
    fv_packing packing;
    uint64_t (*age)(const fv_call *call, uint64_t key); /* of a pack; may be NULL */
    fv_pool *pool;                                      /* NULL while folding; its limit is 0 outside a run */

    fv_memory *inputs, *outputs, scratch;
    fv_late_output *late; /* for each output of a dynamic operator */
    void *state, *recording;
    const char *label;
    bool streams;              /* the weights exceed their budget */
    bool asked;                /* the kernel knows that it is only being sized */
    uint64_t packed, in_place; /* a bit for each of the first inputs */
};

/* The best that accepts the node; the message of a refusal has each kernel's reason. */
fv_status fv_select_kernel(const char *backend, const fv_node *node, const fv_kernel **kernel);

/* Lets the kernel prepare. The owner then sets the memory, and closes the call, also on failure. */
fv_status fv_call_open(fv_call *call);
fv_status fv_call_run(const fv_call *call);
void fv_call_close(fv_call *call);

/* Whether the kernel needs memory that holds that input. */
bool fv_call_needs(const fv_call *call, int input);
/* Whether the node must be given memory for that output. */
bool fv_node_writes(const fv_node *node, int output);
bool fv_node_writes_nothing(const fv_node *node);

#endif
