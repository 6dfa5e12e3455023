/* A program: one graph of fixed shapes, as prepared steps over laid-out memory. */
#ifndef FOVEA_PROGRAM_H
#define FOVEA_PROGRAM_H

#include "plan/engine.h"

/* A tensor's bytes in one home. Slots are numbered from 1, so that 0 is none. */
typedef struct fv_slot {
    enum { FV_SLOT_ARENA, FV_SLOT_ENDPOINT, FV_SLOT_CONSTANT } kind;
    fv_device *home;
    fv_lifetime lifetime;
    size_t endpoint;
    bool given;     /* an input or a constant, which no step writes */
    int next_copy;  /* the same tensor in another home */
    int overwrites; /* the slot whose memory it takes over */
    fv_memory memory;
} fv_slot;

typedef struct fv_step {
    /* A kernel call, if it has a kernel. */
    fv_call call;
    int *slots; /* of the inputs, the outputs and the scratch */
    double arithmetic, milliseconds;
    int64_t timed;

    /* Otherwise a copy of `box` of `source`, seen as an array of bytes of shape `shape`, to `target`. */
    int source, target;
    fv_shape shape;
    fv_region box;

    /* On the first of some steps that are recorded together. */
    size_t group_size;
    void *recording;
} fv_step;

typedef struct fv_arena_need {
    fv_device *home;
    uint64_t bytes;
} fv_arena_need;

typedef struct fv_program {
    fv_engine *engine;
    VECTOR(fv_graph *) graphs; /* the first is the one given; calls point into them all */
    VECTOR(fv_slot) slots;
    VECTOR(fv_step *) steps, calls; /* all, and those that are not copies */
    VECTOR(fv_arena_need) needs;
    int64_t transfers;

    /* The graph's inputs, then its outputs. Set them before a run. */
    fv_memory *endpoints;
    const fv_late_output **late; /* for each output whose shape only a run can tell; NULL for the others */

    /* What the slots' memory was last worked out for. */
    bool bound;
    uint64_t arena_moves;
    bool records_on_host; /* a recording holds host addresses */
} fv_program;

/* Takes the inferred graph, even on failure. `homes` says where each endpoint lives; NULL puts all on the host. */
fv_status fv_program_create(fv_engine *engine, fv_graph *graph, fv_device *const homes[], fv_program **program);
/* The devices must be idle. */
void fv_program_destroy(fv_program *program);

/* Bytes of arena in one home, and in the fullest of the devices with its backend's overhead. */
uint64_t fv_program_bytes(const fv_program *program, const fv_device *home);
uint64_t fv_program_device_bytes(const fv_program *program);
/* Its need over the limit, for the arena or the tensor on a device where that is highest: it fits up to 1. */
double fv_program_device_pressure(const fv_program *program);
/* Grows the arenas to suit, with the program's part of the host's starting at `host_offset`. */
fv_status fv_program_reserve(const fv_program *program, uint64_t host_offset);
/* Work on a device may still be queued when this returns. */
fv_status fv_program_run(fv_program *program, uint64_t host_offset);
void fv_program_discard_recordings(fv_program *program);

/* Gives the slots their offsets. */
fv_status fv_program_lay_out(fv_program *program);

#endif
