/* A program: one graph of fixed shapes, as prepared steps over laid-out memory. */
#ifndef FOVEA_PROGRAM_H
#define FOVEA_PROGRAM_H

#include "program/engine.h"

/* A tensor's bytes in one home. Slots are numbered from 1, so that 0 is none. */
typedef struct fv_slot {
    enum { FV_SLOT_ARENA, FV_SLOT_ENDPOINT, FV_SLOT_CONSTANT, FV_SLOT_SCRATCH } kind;
    fv_device *home;
    fv_lifetime lifetime;
    size_t endpoint;
    uint64_t skipped; /* bytes of that which lie before it */
    bool given;       /* an input or a constant, which no step writes */
    int next_copy;    /* the same tensor in another home */
    int overwrites;   /* the slot whose memory it takes over */
    fv_memory memory;
    const fv_blob *value; /* of a constant */
} fv_slot;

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
    /* Where scratch is set apart: the most that a step needs, and the memory for it, to set before a run. */
    uint64_t scratch_bytes;
    fv_memory scratch;
    bool loaded;
} fv_program;

/* Takes the lowered graph, even on failure. `homes` says where each endpoint lives. The steps are only sized, so that a
 * program which does not fit costs little; loading it packs those weights that the budget has room for. */
fv_status fv_program_create(fv_engine *engine, fv_graph *graph, fv_device *const homes[], uint64_t scratch_limit,
                            fv_program **program);
fv_status fv_program_load(fv_program *program);
/* The devices must be idle. */
void fv_program_destroy(fv_program *program);

/* Bytes of arena in one home, and in the fullest of the devices with its backend's overhead. */
uint64_t fv_program_bytes(const fv_program *program, const fv_device *home);
uint64_t fv_program_device_bytes(const fv_program *program);
/* Its need over the limit, for the arena or the tensor on a device where that is highest: it fits up to 1. */
double fv_program_device_pressure(const fv_program *program);
/* Grows the arenas to suit. */
fv_status fv_program_reserve(const fv_program *program);
/* Submits its steps. `offsets` has, by the number of each home, where the program's part of that arena starts; NULL for
 * the start. */
fv_status fv_program_run(fv_program *program, const uint64_t offsets[]);

/* Reorders the steps of a whole run, before they are laid out. */
fv_status fv_program_overlap_transfers(fv_program *program);
/* Gives the slots their offsets. */
fv_status fv_program_lay_out(fv_program *program);
/* Takes the scratch of its steps on the host out of the arena. */
fv_status fv_program_set_scratch_apart(fv_program *program);

#endif
