/* Products of given shapes, with no types or epilogue yet. */
#include "ops/sliding.h"
#include "product.h"

enum { AXES = SLIDING_AXES };

product_axis *product_axis_at(product *problem, int64_t index) {
    product_axis *const axes[AXES] = {&problem->params.z, &problem->params.y, &problem->params.x};
    return axes[index];
}

weights_axis *product_weights_axis(product *problem, int64_t index) {
    weights_axis *const axes[AXES] = {&problem->weights.z, &problem->weights.y, &problem->weights.x};
    return axes[index];
}

product product_of_matrices(int64_t channels, int64_t filters) {
    product problem = {
        .form = FORM_POINT,
        .params = {.batches = 1, .channels = (int)channels, .filters = (int)filters},
        .weights = {.batches = 1,
                    .channels = (int)channels,
                    .filters = (int)filters,
                    .channel_stride = (int)filters,
                    .filter_stride = 1},
    };
    for (int i = 0; i < AXES; i++) {
        *product_axis_at(&problem, i) =
            (product_axis){.inputs = 1, .outputs = 1, .taps = 1, .stride = 1, .dilation = 1};
        *product_weights_axis(&problem, i) = (weights_axis){.taps = 1, .phases = 1, .source_taps = 1, .step = 1};
    }
    return problem;
}

/* A single axis is y, along which patches reuse what they have loaded. */
int64_t product_place_of(const fv_window *window, int64_t index) {
    return window->rank == 1 ? 1 : AXES - window->rank + index;
}

product product_of_groups(const fv_window *window, int64_t groups) {
    product problem = product_of_matrices(window->input_channels / groups, window->output_channels / groups);
    problem.params.batches = problem.weights.batches = (int)groups;
    problem.params.rows = (int)window->batch;
    return problem;
}

bool product_is_depthwise(const fv_window *window) {
    int64_t taps = 1;
    for (int64_t i = 0; i < window->rank; i++) taps *= window->axes[i].kernel;
    return window->groups > 1 && window->groups == window->input_channels && taps <= MOST_TURNS;
}

product product_of_window(const fv_window *window, bool depthwise) {
    product problem = product_of_groups(window, depthwise ? 1 : window->groups);
    for (int64_t i = 0; i < window->rank; i++) {
        const fv_window_axis *axis = &window->axes[i];
        const int kernel = (int)axis->kernel;
        *product_axis_at(&problem, product_place_of(window, i)) = (product_axis){
            (int)axis->input, (int)axis->output, kernel, (int)axis->stride, (int)axis->dilation, (int)axis->pad_begin};
        *product_weights_axis(&problem, product_place_of(window, i)) = (weights_axis){kernel, 1, kernel, 0, 1};
        problem.params.rows *= (int)axis->output;
        if (depthwise || kernel != 1 || axis->stride != 1 || axis->pad_begin != 0 || axis->input != axis->output)
            problem.form = FORM_WINDOW;
    }
    weights_params *weights = &problem.weights;
    problem.depthwise = depthwise;
    if (depthwise) weights->channels = 1;
    weights->channel_stride = (int)product_taps(&problem);
    weights->filter_stride = weights->channel_stride * weights->channels;
    weights->batch_stride = weights->filter_stride * weights->filters;
    return problem;
}
