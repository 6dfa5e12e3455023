/* The lowest version of each domain that has what a model uses. */
#include "onnx/export.h"

enum { ML_OPSET = 4 }; /* the next one drops the tree ensembles */

/* What came after the oldest opset that is written. With neither an attribute nor an input, the operator itself. */
static const struct {
    int64_t opset;
    const char *type, *attribute;
    int input;
} novelties[] = {
    {5, "TreeEnsemble"},
    {22, "AveragePool", "ceil_mode"}, /* the last window may no longer start in the padding */
    {22, "LpPool", "ceil_mode"},
    {22, "MaxPool", "ceil_mode"},
    {23, "Attention"},
    {23, "DequantizeLinear", "output_dtype"},
    {23, "QuantizeLinear", "precision"},
    {23, "RMSNormalization"},
    {23, "RotaryEmbedding"},
    {24, "Attention", NULL, 6},
    {24, "Cast", "round_mode"},
    {24, "CastLike", "round_mode"},
    {24, "Swish"},
    {24, "TensorScatter"},
    {26, "BitCast"},
    {26, "CumProd"},
    {27, "CausalConvWithState"},
    {27, "LinearAttention"},
    {27, "Range", "stash_type"},
};

static bool sets_attribute(const fv_operator *op, const char *name) {
    for (int i = 0; i < fv_operator_attr_count(op); i++)
        if (strcmp(fv_operator_attr_name(op, i), name) == 0) return !fv_operator_attr_is_default(op, i);
    return false;
}

static int64_t standard_opset(const fv_node *node) {
    int64_t opset = 0;
    for (size_t i = 0; i < FV_COUNT(novelties); i++) {
        if (strcmp(fv_node_type(node)->name, novelties[i].type) != 0) continue;
        if (novelties[i].attribute && !sets_attribute(fv_node_operator(node), novelties[i].attribute)) continue;
        if (novelties[i].input && !fv_node_input(node, novelties[i].input)) continue;
        opset = fv_max(opset, novelties[i].opset);
    }
    /* Element types that came late. */
    if (fv_node_is(node, "QuantizeLinear") && fv_input_dtype(node, 0) != FV_NO_DTYPE &&
        fv_input_dtype(node, 0) != fv_input_dtype(node, 1))
        opset = 23;
    if (fv_node_is(node, "Range") && fv_dtype_size(fv_input_dtype(node, 0)) == 2 && fv_input_dtype(node, 0) != FV_I16)
        opset = 27;
    return opset;
}

fv_status fv_onnx_require_version(fv_onnx_export *export, const char *domain, int64_t version) {
    VECTOR_EACH (opset, &export->opsets) {
        if (strcmp((*opset)->domain, domain) != 0) continue;
        (*opset)->version = fv_max((*opset)->version, version);
        return FV_OK;
    }
    Onnx__Opset *opset = NULL;
    FV_TRY(fv_onnx_new(export, opset, 1));
    onnx__opset__init(opset);
    opset->domain = (char *)domain;
    opset->has_version = true;
    opset->version = version;
    return vector_push(&export->opsets, opset);
}

fv_status fv_onnx_require_dtype(fv_onnx_export *export, int64_t dtype) {
    static const int8_t opsets[] = {[FV_BF16] = 22, [FV_F4_E2M1] = 23, [FV_F8_E8M0] = 24, [FV_U2] = 25, [FV_I2] = 25};
    return fv_onnx_require_version(export, "", (uint64_t)dtype < FV_COUNT(opsets) ? opsets[dtype] : 0);
}

/* Those that a node makes come from its attributes, or else from the model's inputs and weights. */
static fv_status require_made_dtypes(fv_onnx_export *export, const fv_operator *op) {
    static const char *const names[] = {"to", "dtype", "output_dtype"};
    for (size_t i = 0; i < FV_COUNT(names); i++) {
        fv_value value;
        if (!sets_attribute(op, names[i])) continue;
        FV_TRY(fv_operator_get(op, names[i], &value));
        if (value.type == FV_VALUE_INT) FV_TRY(fv_onnx_require_dtype(export, value.integer));
    }
    return FV_OK;
}

fv_status fv_onnx_require_opset(fv_onnx_export *export, const fv_node *node) {
    FV_TRY(require_made_dtypes(export, node->op));
    const char *domain = fv_node_type(node)->domain;
    const int64_t read = node->op->opset;
    if (!domain) return fv_onnx_require_version(export, "", fv_max(read, standard_opset(node)));
    const int64_t least = strcmp(domain, "ai.onnx.ml") == 0 ? fv_max(ML_OPSET, standard_opset(node)) : 1;
    return fv_onnx_require_version(export, domain, fv_max(read, least));
}
