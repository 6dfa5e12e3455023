/* A chip vendor's plugin for `fovea export`: it sends products of floats to a routine of the vendor's own, and leaves
 * all else to the built-in kernels. A real one would declare a function of its SDK, and define nothing. */
#include <fovea/export_kernel.h>

static const char declaration[] = "void model_vendor_dense(int rows, int inputs, int outputs, const float *weights,\n"
                                  "                        const float *bias, const void *x, void *y);";

static const char definition[] =
    "void model_vendor_dense(int rows, int inputs, int outputs, const float *weights,\n"
    "                        const float *bias, const void *x, void *y) {\n"
    "    for (int i = 0; i < rows * outputs; i++) {\n"
    "        const float *row = (const float *)x + i / outputs * inputs;\n"
    "        float sum = bias ? bias[i % outputs] : 0;\n"
    "        for (int k = 0; k < inputs; k++) sum += row[k] * weights[i % outputs * inputs + k];\n"
    "        ((float *)y)[i] = sum;\n"
    "    }\n"
    "}";

static fv_status supports(const fv_node *node) {
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(node);
    const bool constant = fv_input_data(node, FV_FUSED_WEIGHTS) &&
                          (!fv_node_input(node, FV_FUSED_BIAS) || fv_input_data(node, FV_FUSED_BIAS));
    if (constant && attrs->transposed && !attrs->epilogue.activation && !fv_node_input(node, FV_FUSED_RESIDUAL))
        return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "it is not a plain layer with transposed weights");
}

static fv_status emit(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const int64_t *weights = fv_input_shape(node, FV_FUSED_WEIGHTS)->dims;
    const int64_t rows = fv_shape_count(fv_input_shape(node, FV_FUSED_X)) / weights[1];
    fv_emit_source(out, declaration, definition);
    fv_emit_statement(out, "model_vendor_dense(%d, %d, %d, $x1, $x2, $x0, $y0);", (int)rows, (int)weights[1],
                      (int)weights[0]);
    return FV_OK;
}

FV_PLUGIN(registrar) {
    return fv_register_export_kernel(registrar,
                                     FV_EXPORT_KERNEL(.op = "fused.Gemm", .name = "vendor", .types = FV_TYPE(FV_F32),
                                                      .supports = supports, .emit = emit));
}
