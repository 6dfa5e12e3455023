/* Convolution of dense channels-last float tensors, by whichever method suits the shape. */
#pragma once

#include "compute/factored.h"

enum { CPU_MOST_SOURCES = 16, CPU_MOST_BOX_TAPS = 96 };

typedef struct cpu_conv cpu_conv;

/* An input of bytes, which the depthwise method and Winograd's can read in place of the sources. */
typedef struct {
    const uint8_t *data;
    const uint8_t *padding; /* a pixel of zero points */
    int64_t channels;
    bool is_signed;
} cpu_byte_input;

/* The tensors of one run. The input is the sources side by side along the channels. */
typedef struct {
    const float *sources[CPU_MOST_SOURCES];
    const cpu_byte_input *bytes;
    /* Gives the weights as they were given to cpu_conv_pack. They are seldom needed, and may have to be fetched. */
    const float *(*weights)(const void *owner, int port);
    const void *owner;
    int port;
    const float *packed;
    float *output;
    float *scratch;
    int64_t ample_floats; /* of that, if there are more than the method asked for */
    cpu_epilogue epilogue;
} cpu_conv_data;

typedef struct {
    /* Names the packed form. Convolutions of equal weights, groups, strides and dilations may share one. */
    const char *packing;
    /* Sets the sizes and blocking in `conv`. False where the method does not apply. */
    bool (*plan)(const cpu_machine *machine, cpu_conv *conv);
    /* `weights` are [outputs][inputs / groups][kernel...], or [inputs][outputs / groups][kernel...] if transposed. */
    void (*pack)(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed);
    void (*run)(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data);
    int edges[3]; /* of Winograd's: the height and width of a tile, and the taps that it takes at once each way */
} cpu_conv_method;

/* How threads divide Winograd's batches of tiles. */
typedef enum {
    CPU_OWN_BATCHES,     /* each reads all the weights */
    CPU_SHARED_BATCH,    /* each reads a part of them */
    CPU_SHARED_IN_PLACE, /* likewise in half the scratch: each takes whole positions, and puts sums over inputs */
} cpu_sharing;

/* Which tensors hold bfloat16 in place of floats. */
typedef struct {
    bool input, residual, output;
} cpu_bfloat_tensors;

/* Into how many parts the tasks of cpu_conv_amx cut an image's height, its width and its channels. */
typedef struct {
    int64_t down, across, strips;
} cpu_amx_cuts;

struct cpu_conv {
    /* If transposed, the roles are exchanged: tap k of input i adds to output i * stride - pad + k * dilation. */
    cpu_window window;
    bool transposed;
    int64_t inputs, outputs, groups; /* channels */
    int sources;
    int64_t source_channels[CPU_MOST_SOURCES];
    cpu_bfloat_tensors bfloats; /* which only cpu_conv_amx takes */

    /* The rest is set by cpu_conv_plan. */
    const cpu_conv_method *method;
    int64_t packed_floats; /* of the method's own: see cpu_conv_pack_size */
    int64_t scratch_floats;
    double cycles;      /* a rough estimate; 0 where the method is the best wherever it applies */
    int64_t threads;    /* that the scratch is for */
    int64_t batch_size; /* pixels, rows or chains of tiles that a worker takes at once */
    bool joins_sources; /* whether it reads these sources about as fast as one */
    cpu_sharing sharing;
    cpu_amx_cuts cuts;
    int64_t batch_length; /* tiles of each chain in a batch */
    int64_t least_batch;  /* tiles, towards the end of a thread's share; 0 if all batches are to be full */
    cpu_factored factored;
};

/* Keeps within the machine's scratch, or else takes the least. Costs no more for a large image than for a small one. */
void cpu_conv_plan(const cpu_machine *machine, cpu_conv *conv);
extern const cpu_conv_method *const cpu_conv_methods[];
/* The same among some `methods`, which end with NULL. Leaves `conv->method` NULL if none applies. */
void cpu_conv_choose(const cpu_machine *machine, cpu_conv *conv, const cpu_conv_method *const methods[]);

static inline int64_t cpu_conv_weight_count(const cpu_conv *conv) {
    return cpu_volume(conv->window.kernel) * (conv->inputs / conv->groups) * conv->outputs;
}

static inline int64_t cpu_conv_pack_size(const cpu_conv *conv) { return conv->packed_floats + 1; }

void cpu_conv_pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed);
void cpu_conv_run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data);

/* For a method's `plan`: gives `worker_floats` of scratch to as many threads as can have it. */
static inline void cpu_conv_share_scratch(const cpu_machine *machine, cpu_conv *conv, int64_t worker_floats) {
    conv->threads = cpu_affordable_threads(machine, worker_floats);
    conv->scratch_floats = conv->threads * worker_floats;
}

/* Whether it is a matrix product on the input as it lies. */
bool cpu_conv_is_product(const cpu_conv *conv);

/* Up to CPU_WIDEST_EDGE outputs each way, a dilation apart. */
typedef struct {
    cpu_line line;
    int64_t x, height, width;
} cpu_box;

/* Direct sums from the unpacked weights. The first is for one group, not transposed, of up to CPU_MOST_BOX_TAPS. The
 * second is slow, and leaves out the terms that fall in the padding. */
void cpu_conv_sum_box(const cpu_isa *isa, const cpu_conv *conv, const cpu_conv_data *data, const cpu_box *box);
void cpu_conv_sum_plainly(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data);

extern const cpu_conv_method cpu_conv_thin;
extern const cpu_conv_method cpu_conv_planar, cpu_conv_depthwise, cpu_conv_narrow, cpu_conv_direct, cpu_conv_bfloat,
    cpu_conv_amx, cpu_conv_winograd4x4, cpu_conv_winograd2x4, cpu_conv_winograd2x2, cpu_conv_winograd1x4,
    cpu_conv_winograd_long;
