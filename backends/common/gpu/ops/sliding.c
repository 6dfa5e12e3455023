#include "ops/sliding.h"

fv_status gpu_supports_window(const fv_node *node) {
    const fv_window window = fv_node_window(node);
    const int64_t limit = (int64_t)GPU_LARGEST_TENSOR;
    if (window.rank > SLIDING_AXES)
        return fv_fail(FV_ERROR_UNSUPPORTED, "the kernel has at most %d spatial axes", SLIDING_AXES);
    if (fv_shape_count(fv_input_shape(node, 0)) == 0 && fv_shape_count(fv_output_shape(node, 0)) > 0)
        return fv_fail(FV_ERROR_UNSUPPORTED, "its windows hold nothing but padding");
    double taps = 1;
    for (const fv_window_axis *axis = window.axes; axis < window.axes + window.rank; axis++) {
        taps *= (double)axis->kernel;
        if (taps > (double)limit || axis->stride > limit || axis->dilation > limit / axis->kernel ||
            axis->pad_begin > limit || axis->pad_begin < -limit || axis->pad_end > limit)
            return fv_fail(FV_ERROR_UNSUPPORTED, "its window reaches past the kernel's 32-bit indices");
    }
    return FV_OK;
}

sliding_params gpu_sliding(const fv_window *window) {
    static const fv_window_axis idle = {1, 1, 1, 1, 1};
    sliding_params params;
    for (int i = 0; i < SLIDING_AXES; i++) {
        const int64_t index = i - SLIDING_AXES + window->rank;
        const fv_window_axis *axis = index < 0 ? &idle : &window->axes[index];
        params.inputs[i] = (int)axis->input;
        params.outputs[i] = (int)axis->output;
        params.taps[i] = (int)axis->kernel;
        params.strides[i] = (int)axis->stride;
        params.dilations[i] = (int)axis->dilation;
        params.pads[i] = (int)axis->pad_begin;
    }
    return params;
}
