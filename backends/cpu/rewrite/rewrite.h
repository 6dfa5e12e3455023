/* What this backend makes of a graph beyond the shared lowering, and the private operators that result. */
#pragma once

#include "compute/separable.h"
#include "lower.h"

/* cpu.IntegerConv: a convolution of bytes on the ports of QLinearConv, with X and the result channels last. With no
 * spatial axes it is a product, all the leading axes of X being rows. Without scales the result is the int32 sum, or
 * FixedPointConv's if `fixed_point`. */
enum {
    INTEGER_X,
    INTEGER_X_SCALE,
    INTEGER_X_ZERO,
    INTEGER_W,
    INTEGER_W_SCALE,
    INTEGER_W_ZERO,
    INTEGER_Y_SCALE,
    INTEGER_Y_ZERO,
    INTEGER_BIAS,
    INTEGER_PORTS,
};

typedef struct {
    size_t struct_size;
    fv_ints strides, dilations, pads, output; /* pads: the beginnings */
    int64_t groups, dtype;
    int64_t rectifies; /* a Relu comes before the rounding */
    int64_t fixed_point, signal_bias, filter_bias, output_bias, scale, bit_shift;
} integer_conv_attrs;

/* cpu.IntegerAdd: dequantises two tensors of one shape, adds them and quantises the sum. */
typedef struct {
    size_t struct_size;
    fv_floats scales; /* of A, B and the sum */
    fv_ints zeros;
    int64_t dtype, rectifies;
} integer_add_attrs;

/* cpu.JoinedConv, whose one stage reads several sources, and cpu.Separable, whose stages are cpu_separable's. */
enum {
    GROUP_RESIDUAL = CPU_MOST_SOURCES, /* of the last stage */
    GROUP_WEIGHTS,
    GROUP_BIASES = GROUP_WEIGHTS + CPU_STAGES,
    GROUP_SLOPES = GROUP_BIASES + CPU_STAGES,
    GROUP_PORTS = GROUP_SLOPES + CPU_STAGES,
};

/* A fused convolution at fixed shapes; all zeros for a stage that is left out. */
typedef struct {
    cpu_window window;
    int64_t inputs, outputs, groups;
    fused_epilogue epilogue;
} cpu_stage;

enum { STAGE_WORDS = sizeof(cpu_stage) / sizeof(int64_t) };

typedef struct {
    size_t struct_size;
    fv_ints stages; /* the words of a cpu_stage[CPU_STAGES] */
    fv_ints shape;  /* of the result */
} group_attrs;

cpu_stage cpu_stage_of(const fv_node *conv);
const cpu_stage *cpu_stages_of(const fv_node *group);
/* Not yet planned. */
cpu_conv cpu_conv_of(const cpu_stage *stage);

extern const fv_operator_type cpu_integer_conv_type, cpu_integer_add_type, cpu_joined_conv_type, cpu_separable_type;

/* Puts the integer operators above in place of quantised ones, and of float ones between quantise and dequantise. */
fv_status cpu_rewrite_integers(fv_graph *graph);

/* As a kernel's `supports`: whether that takes a MatMulInteger or a QLinearMatMul. */
fv_status cpu_rewrites_product(const fv_node *node);
/* Makes the two groups above in a lowered graph, wherever they are faster on this machine. */
fv_status cpu_rewrite_groups(const cpu_machine *machine, fv_graph *graph);

fv_status cpu_register_operators(fv_registrar *registrar);
/* The backend's `rewrite`. */
fv_status cpu_rewrite(void *context, fv_graph *graph);

/* A builder: a node of `type` in the graph of `model`, named after it so that a profile can be read. */
fv_tensor *cpu_apply_for(const fv_node *model, const fv_operator_type *type, const void *attrs, int count,
                         fv_tensor *const inputs[]);
/* The node that makes `tensor`, if it is of that type and just one port reads the tensor; otherwise NULL. */
fv_node *cpu_sole_source(const fv_tensor *tensor, const char *type);
