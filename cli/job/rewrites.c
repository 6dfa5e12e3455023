#include "rewrites.h"

#include <fovea/operator_type.h>

fv_status job_append_argmax(job *work) {
    FV_TRY(settle_shapes(work->graph, ASSUME_ALL));
    FV_EACH_NODE (node, work->graph)
        if (fv_node_has(node, FV_OP_UNKNOWN)) FV_TRY(job_compile(work)); /* it names them all */
    return fv_job_append_argmax(work->io, work->graph);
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
