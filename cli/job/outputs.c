#include "outputs.h"
#include "labels.h"

#include <fovea/operator_type.h>

static fv_status infer_outputs(job *work, const char *option) {
    FV_TRY(settle_shapes(work->graph, ASSUME_ALL));
    for (int i = 0; i < work->output_count; i++) {
        if (fv_tensor_shape(fv_graph_output(work->graph, i))) continue;
        FV_TRY(job_compile(work)); /* it names unknown operators, the usual cause */
        return fv_fail(FV_ERROR_UNSUPPORTED, "%s needs the shape of '%s', which only a run can tell", option,
                       work->outputs[i].name);
    }
    return FV_OK;
}

/* Replaces the graph's first output by its labels, which become the last. */
static fv_status label_first_output(job *work, job_output *output) {
    fv_tensor *scores = fv_graph_output(work->graph, 0);
    const fv_shape *shape = fv_tensor_shape(scores);
    FV_TRY(find_classes(work, output, shape));

    fv_tensor *labels = fv_apply(work->graph, "ArgMax", NULL, FV_INPUTS(scores));
    FV_TRY(fv_graph_status(work->graph));
    FV_TRY(fv_node_set(fv_tensor_node(labels), "axis", FV_VALUE(INT, .integer = output->class_axis)));
    FV_TRY(fv_node_set(fv_tensor_node(labels), "keepdims", FV_VALUE(INT, .integer = 0)));
    fv_graph_remove_output(work->graph, 0);
    fv_output(work->graph, output->name, labels);
    return fv_graph_status(work->graph);
}

fv_status job_append_argmax(job *work) {
    FV_TRY(infer_outputs(work, "--argmax"));
    for (int i = 0; i < work->output_count; i++) FV_TRY(label_first_output(work, &work->outputs[i]));
    return FV_OK;
}

static int64_t padding_of(const job_input *input, int axis) {
    const view *seen = &input->view;
    if (!input->has_file || axis >= seen->shape.rank || axis == seen->channel_axis) return 0;
    return seen->shape.dims[axis] - view_file_extent(seen, axis);
}

/* Infers with the inputs that are padded on `axis` made `factor` times as long there. */
static fv_status infer_stretched(job *work, int axis, int64_t factor) {
    for (const job_input *input = work->inputs; input < work->inputs + work->input_count; input++) {
        if (!padding_of(input, axis)) continue;
        fv_shape shape = input->view.shape;
        FV_REQUIRE(!__builtin_mul_overflow(shape.dims[axis], factor, &shape.dims[axis]), "--pad is too large");
        FV_TRY(fv_tensor_declare(input->tensor, input->view.dtype, &shape));
    }
    return infer_outputs(work, "--pad");
}

/* Doubling the input shows which axes of the outputs follow `axis`, and at what rate, whatever lies between. */
static fv_status measure_axis(job *work, const job_input *input, int axis, fv_shape doubled[]) {
    FV_TRY(infer_outputs(work, "--pad"));
    FV_TRY(about("--pad needs a model that takes several sizes", infer_stretched(work, axis, 2)));
    for (int i = 0; i < work->output_count; i++) doubled[i] = *fv_tensor_shape(fv_graph_output(work->graph, i));
    FV_TRY(infer_stretched(work, axis, 1));
    for (int i = 0; i < work->output_count; i++) {
        const fv_shape *shape = fv_tensor_shape(fv_graph_output(work->graph, i));
        for (int64_t along = 0; along < shape->rank; along++) {
            const double growth = (double)fv_max(0, doubled[i].dims[along] - shape->dims[along]);
            const double excess = growth * (double)padding_of(input, axis) / (double)input->view.shape.dims[axis];
            work->outputs[i].excess.dims[along] += (int64_t)excess;
        }
    }
    return FV_OK;
}

fv_status job_measure_padding(job *work) {
    fv_shape *doubled = allocate((size_t)work->output_count, sizeof *doubled);
    fv_status status = FV_OK;
    for (int axis = 0; axis < FV_MAX_RANK && status == FV_OK; axis++) {
        int first = 0;
        while (first < work->input_count && !padding_of(&work->inputs[first], axis)) first++;
        if (first < work->input_count) status = measure_axis(work, &work->inputs[first], axis, doubled);
    }
    free(doubled);
    return status;
}
