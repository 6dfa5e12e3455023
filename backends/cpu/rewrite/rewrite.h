/* What this backend makes of a graph beyond lowering, and the private operators that result. */
#pragma once

#include "compute/separable.h"

#include <fovea/edit.h>
#include <fovea/lower.h>

/* cpu.Separable, whose stages are cpu_separable's. */
enum {
    GROUP_X,
    GROUP_RESIDUAL, /* of the last stage */
    GROUP_WEIGHTS,
    GROUP_BIASES = GROUP_WEIGHTS + CPU_STAGES,
    GROUP_SLOPES = GROUP_BIASES + CPU_STAGES,
    GROUP_PORTS = GROUP_SLOPES + CPU_STAGES,
};

/* A fused convolution at fixed shapes; all zeros for a stage that is left out. */
typedef struct {
    cpu_window window;
    int64_t inputs, outputs, groups;
    fv_epilogue epilogue;
} cpu_stage;

enum { STAGE_WORDS = sizeof(cpu_stage) / sizeof(int64_t) };

typedef struct {
    size_t struct_size;
    fv_ints stages; /* the words of a cpu_stage[CPU_STAGES] */
    fv_ints shape;  /* of the result */
} group_attrs;

/* Whether this backend's own kernel would run the node, and not another plugin's. */
bool cpu_is_tuned(const fv_node *node);

cpu_stage cpu_stage_of(const fv_node *conv);
const cpu_stage *cpu_stages_of(const fv_node *group);
/* Not yet planned. */
cpu_conv cpu_conv_of(const cpu_stage *stage);
/* The same for a fused.Conv or a fused.ConvTranspose. */
cpu_conv cpu_conv_of_node(const fv_node *node);

/* cpu.Rescale, whose attributes are its activation. */
enum { RESCALE_CENTRES = 1, RESCALE_FACTORS, RESCALE_TERMS, RESCALE_PORTS };

typedef struct {
    size_t struct_size;
    int64_t kind;
    float alpha, beta;
} rescale_attrs;

fv_status cpu_join_rescalings(fv_graph *graph);

/* Makes cpu.MappedGemm and cpu.Shuffle. */
fv_status cpu_fold_moves(const cpu_machine *machine, fv_graph *graph);

/* cpu.Attention, and the shape to which its two masks broadcast. */
fv_status cpu_keep_masks_apart(fv_graph *graph);
fv_shape cpu_shape_of_masks(const fv_node *node);

extern const fv_operator_type cpu_separable_type, cpu_rescale_type, cpu_attention_type;

/* Applies rules if the graph has such an operator: most tiles have none. Their predicate `tuned` is cpu_is_tuned() on
 * float32. */
fv_status cpu_rewrite_around(fv_graph *graph, const char *op, const fv_rule rules[]);

/* The first passes of its lowering compute in float32: 16-bit layers with what follows them, and the products of bytes
 * that have no weights. */
fv_status cpu_widen(fv_graph *graph);
fv_status cpu_multiply_bytes_as_floats(fv_graph *graph);

/* The backend's `rewrite`: makes separable blocks, and joins the sources of a convolution that cannot read several,
 * both as suits these shapes on this machine. */
fv_status cpu_rewrite(void *context, fv_graph *graph);
