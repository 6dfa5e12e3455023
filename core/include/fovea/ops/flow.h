/* Attributes and builders of the operators that hold subgraphs. A body reads only its inputs: what it needs from
 * outside comes as the last `captures` inputs of both the node and the body.
 * Each function is a builder, whose ownership, errors and thread safety <fovea/graph.h> gives. */
#ifndef FOVEA_OPS_FLOW_H
#define FOVEA_OPS_FLOW_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* If: cond, captures... */
typedef struct fv_if_attrs {
    size_t struct_size;
    const fv_graph *then_branch, *else_branch;
    int64_t captures;
} fv_if_attrs;
#define fv_if_defaults

/* Loop: [M], [cond], carried..., captures... -> carried..., stacked...
 * Body: iteration, cond, carried..., captures... -> cond, carried..., stacked...
 * SequenceMap and its body: sequences and tensors..., captures... -> sequences... */
typedef struct fv_loop_attrs {
    size_t struct_size;
    const fv_graph *body;
    int64_t captures;
} fv_loop_attrs;
#define fv_loop_defaults

/* Scan and its body: carried..., scanned..., captures... -> carried..., stacked... */
typedef struct fv_scan_attrs {
    size_t struct_size;
    const fv_graph *body;
    int64_t captures, num_scan_inputs;
    fv_ints scan_input_axes, scan_input_directions, scan_output_axes, scan_output_directions;
} fv_scan_attrs;
#define fv_scan_defaults

/* Each fills `outputs`, which has room for all of the node's, and returns the first. The bodies are copied. */
FV_API fv_tensor *fv_if(fv_graph *graph, int count, fv_tensor *const inputs[], const fv_if_attrs *attrs,
                        fv_tensor *outputs[]);
FV_API fv_tensor *fv_loop(fv_graph *graph, int count, fv_tensor *const inputs[], const fv_loop_attrs *attrs,
                          fv_tensor *outputs[]);
FV_API fv_tensor *fv_scan(fv_graph *graph, int count, fv_tensor *const inputs[], const fv_scan_attrs *attrs,
                          fv_tensor *outputs[]);

FV_END_DECLS
#endif
