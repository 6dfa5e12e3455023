#include "rewrites.h"
#include "labels.h"

#include <fovea/operator_type.h>

static fv_status infer_outputs(job *work) {
    FV_TRY(settle_shapes(work->graph, ASSUME_ALL));
    for (int i = 0; i < work->output_count; i++) {
        if (fv_tensor_shape(fv_graph_output(work->graph, i))) continue;
        FV_TRY(job_compile(work)); /* it names unknown operators, the usual cause */
        return fv_fail(FV_ERROR_UNSUPPORTED, "--argmax needs the shape of '%s', which only a run can tell",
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
    FV_TRY(infer_outputs(work));
    for (int i = 0; i < work->output_count; i++) FV_TRY(label_first_output(work, &work->outputs[i]));
    return FV_OK;
}

static fv_status pad_as_asked(job *work) {
    FV_TRY(job_settle_inputs(work, ASSUME_ALL));
    fv_shape *padded = allocate((size_t)work->input_count, sizeof *padded);
    for (int i = 0; i < work->input_count; i++) {
        const fv_shape given = job_input_array(&work->inputs[i]).shape;
        padded[i] = work->inputs[i].has_file ? work->inputs[i].padded : given;
        work->is_padded |= !fv_shape_equal(&padded[i], &given);
    }
    const fv_status status = about("--pad", fv_graph_pad(work->graph, padded));
    free(padded);
    FV_EACH_NODE (node, work->graph)
        if (status != FV_OK && fv_node_has(node, FV_OP_UNKNOWN)) FV_TRY(job_compile(work)); /* it names them all */
    return status;
}

fv_status job_pad(job *work) {
    if (work->args->pad.rank) return pad_as_asked(work);
    work->is_padded = pad_if_needed(work->graph, work->args);
    return FV_OK;
}
