#include "ops/formula.h"
#include "ops/walk.h"

enum { AXES = 3, FIRST_STEP = 4 };

static const fv_attr attributes[] = {
    FV_ATTR(fv_formula_attrs, steps, .doc = "The operations, each with its other operand"),
    FV_ATTR(fv_formula_attrs, alphas, .doc = "Their first coefficients"),
    FV_ATTR(fv_formula_attrs, betas, .doc = "Their second coefficients"),
    FV_ATTR(fv_formula_attrs, dtype, .doc = "The type of the result"),
};

static fv_status infer(fv_node *node) {
    fv_shape shape = {0};
    for (int i = 0; i < fv_node_input_count(node); i++) FV_TRY(fv_broadcast(&shape, fv_input_shape(node, i)));
    return fv_set_output(node, 0, (fv_dtype)((const fv_formula_attrs *)fv_node_attrs(node))->dtype, &shape);
}

static double arithmetic(const fv_node *node) {
    const fv_formula_attrs *attrs = fv_node_attrs(node);
    return (double)attrs->steps.count * (double)fv_shape_count(fv_output_shape(node, 0));
}

const fv_operator_type gpu_formula_type = {
    .struct_size = sizeof gpu_formula_type,
    .name = "gpu.Formula",
    .doc = "A chain of elementwise operations",
    .inputs = FV_PORTS({"operands", FV_PORT_VARIADIC, GPU_REAL_TYPES}),
    .outputs = FV_PORTS({"Y"}),
    FV_ATTR_TABLE(attributes, formula),
    .flags = FV_OP_PRIVATE | FV_OP_ELEMENTWISE,
    .infer = infer,
    .field = fv_field_elementwise,
    .crop = fv_crop_aligned,
    .arithmetic = arithmetic,
};

/* Neighbouring axes of the result along which the same operands move. */
typedef struct merged_axis {
    int64_t extent;
    uint32_t moving;
} merged_axis;

/* From the innermost. False if there are too many. */
static bool merge_axes(const fv_shape *result, fv_tensor *const operands[], merged_axis merged[AXES]) {
    int count = 0;
    for (int i = 0; i < AXES; i++) merged[i] = (merged_axis){1};
    for (int64_t back = 1; back <= result->rank; back++) {
        uint32_t moving = 0;
        for (unsigned i = 0; i < FORMULA_OPERANDS && operands[i]; i++) {
            const fv_shape *shape = fv_tensor_shape(operands[i]);
            moving |= (uint32_t)(back <= shape->rank && shape->dims[shape->rank - back] != 1) << i;
        }
        if (!moving) continue;
        if ((count == 0 || merged[count - 1].moving != moving) && count++ == AXES) return false;
        merged[count - 1] = (merged_axis){merged[count - 1].extent * result->dims[result->rank - back], moving};
    }
    return true;
}

bool gpu_formula_broadcasts(const fv_shape *result, fv_tensor *const operands[FORMULA_OPERANDS]) {
    return merge_axes(result, operands, (merged_axis[AXES]){{0}});
}

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_formula_attrs *attrs = fv_node_attrs(node);
    const fv_shape *result = fv_output_shape(node, 0);
    fv_tensor *operands[FORMULA_OPERANDS];
    merged_axis axes[AXES];
    for (int i = 0; i < FORMULA_OPERANDS; i++) operands[i] = fv_node_input(node, i);
    FV_REQUIRE(merge_axes(result, operands, axes), "its operands broadcast in more than %d ways", AXES);

    const int width = axes[0].extent % 4 == 0 ? 4 : 1;
    formula_params params = {(int)(fv_shape_count(result) / width), (int)axes[1].extent, (int)axes[0].extent / width};
    gpu_dispatch dispatch = {{"formula", GPU_THREADS, {width > 1, (int32_t)attrs->dtype}},
                             {[FORMULA_OPERANDS] = GPU_OUTPUT(0)},
                             gpu_thread_grid(params.count),
                             GPU_PARAMS(params),
                             .takes_parts = true};
    uint32_t types = 0, repeated = 0;
    for (unsigned i = 0; i < FORMULA_OPERANDS && operands[i]; i++) {
        const bool inner = axes[0].moving >> i & 1, middle = axes[1].moving >> i & 1, outer = axes[2].moving >> i & 1;
        const int line = inner ? (int)axes[0].extent : 1;
        params.middle_steps[i] = middle ? line : 0;
        params.outer_steps[i] = outer ? line * (middle ? params.middle : 1) : 0;
        types |= (uint32_t)fv_tensor_dtype(operands[i]) << 4 * i;
        repeated |= (uint32_t)!inner << i;
        dispatch.buffers[i] = GPU_INPUT((int)i);
        if (fv_tensor_dtype(operands[i]) == attrs->dtype && fv_shape_equal(fv_tensor_shape(operands[i]), result))
            gpu_allow_in_place(call, (int)i);
    }
    dispatch.program.constants[2] = (int32_t)types;
    dispatch.program.constants[3] = (int32_t)repeated;
    for (int64_t i = 0; i < attrs->steps.count; i++) {
        dispatch.program.constants[FIRST_STEP + i] = (int32_t)attrs->steps.values[i];
        params.alphas[i] = attrs->alphas.values[i];
        params.betas[i] = attrs->betas.values[i];
    }
    return gpu_add(call, &dispatch);
}

const gpu_operator gpu_formula_operators[] = {
    {"gpu.Formula", GPU_REAL_TYPES, prepare},
    {NULL},
};
