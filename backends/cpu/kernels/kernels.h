/* The tuned kernels. A file defines one family, and list.h names it. They take over from the reference kernels for
 * the nodes that they accept. */
#pragma once

#include "compute/conv.h"
#include "compute/gemm.h"
#include "machine/machine.h"
#include <fovea/lower.h>

/* CPU_KERNELS(name, {.op = "Add", .run = add}, {...}) */
#define CPU_KERNELS(family, ...) const fv_kernel cpu_##family##_kernels[] = {__VA_ARGS__, {0}}
#define FLOATS FV_TYPE(FV_F32)

#define REFUSE_UNLESS(condition, reason)                                                                               \
    do {                                                                                                               \
        if (!(condition)) return fv_fail(FV_ERROR_UNSUPPORTED, reason);                                                \
    } while (0)

/* In `prepare`: declares `name`, a pointer to the step's zeroed state. */
#define CREATE_STATE(type, name, call)                                                                                 \
    type *const name = fv_call_create_state(call, sizeof(type));                                                       \
    if (!(name)) return fv_out_of_memory()

static inline const cpu_machine *cpu_machine_of(const fv_call *call) { return fv_call_context(call); }

/* In `prepare`: the machine with the scratch that this step may take. */
cpu_machine cpu_machine_for(const fv_call *call);

static inline void cpu_reserve_floats(fv_call *call, int64_t floats) {
    fv_call_reserve_scratch(call, (size_t)floats * sizeof(float));
}

/* NULL where the port is unconnected. */
const void *cpu_optional_input(const fv_call *call, int index);

/* A `prepare` for kernels whose output may overwrite input 0. */
fv_status cpu_prepare_in_place(fv_call *call);

/* Makes, or finds, `floats` of packed weights from the constant inputs whose bits are set. A step that
 * is only sized may get NULL. */
fv_status cpu_pack(fv_call *call, uint64_t inputs, const char *key, int64_t floats,
                   void (*fill)(const fv_call *call, void *user, void *packed), void *user, const float **packed);
/* Its fv_call_pack_age(). */
uint64_t cpu_pack_age(const fv_call *call, uint64_t inputs, const char *key, int64_t floats);

/* `window` has at most CPU_AXES axes. */
cpu_window cpu_window_of(const fv_window *window);

/* The extents of a fused.Gemm. */
cpu_gemm cpu_gemm_of(const fv_node *node);

/* A step that is a planned convolution, on the ports of a fused operator. */
fv_status cpu_prepare_conv(fv_call *call, cpu_conv conv);
fv_status cpu_run_conv(const fv_call *call, cpu_epilogue epilogue);

/* Without its arrays. */
cpu_epilogue cpu_activation_of(const fv_epilogue *fused);
/* With the bias, residual and slopes on the ports of a fused operator. */
cpu_epilogue cpu_epilogue_of(const fv_call *call, const fv_epilogue *fused);

/* The strides, in elements, of a dense tensor. */
void cpu_dense_strides(const fv_shape *shape, int64_t strides[]);

/* Sets the rates that the planner weighs. */
void cpu_state_speeds(const cpu_machine *machine, fv_device_limits *limits);

fv_status cpu_register_kernels(fv_registrar *registrar);
