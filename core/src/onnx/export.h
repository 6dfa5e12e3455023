/* The exporter's parts: export_graph.c turns graphs into messages, export_lower.c first rewrites what ONNX lacks,
 * export_types.c finds what to declare for the outputs, and export.c makes the model and its files. */
#ifndef FOVEA_ONNX_EXPORT_H
#define FOVEA_ONNX_EXPORT_H

#include "base/memory.h"
#include "graph/internal.h"
#include "onnx/probe.h"
#include "onnx/tensor.h"

#include <fovea/operator_type.h>

/* Messages borrow from the graphs and the allocations that are kept here. */
typedef struct fv_onnx_export {
    VECTOR(void *) allocations;
    VECTOR(fv_onnx_probe) graphs;
    VECTOR(Onnx__Opset *) opsets;
    struct fv_onnx_used_name *tensor_names, *node_names;
    int64_t next_suffix;
} fv_onnx_export;

/* Points `pointer` at `count` zeroed elements that last as long as the export, and evaluates to a status. */
#define fv_onnx_new(export, pointer, count)                                                                            \
    (((pointer) = fv_onnx_allocate(export, (size_t)(count), sizeof *(pointer))) ? FV_OK : FV_ERROR_MEMORY)
void *fv_onnx_allocate(fv_onnx_export *export, size_t count, size_t size);

/* Raises the version of the node's domain to one that has all that the node uses. */
fv_status fv_onnx_require_opset(fv_onnx_export *export, const fv_node *node);

/* `captured` names the last `captures` inputs, which the message then does not list. NULL for the model's graph. */
fv_status fv_onnx_export_graph(fv_onnx_export *export, const fv_graph *graph, char *const captured[], int captures,
                               Onnx__Graph *message);
void fv_onnx_forget_names(fv_onnx_export *export);

/* Leaves the graph sorted, with only operators that a file can hold. */
fv_status fv_onnx_lower(fv_graph *graph);

/* Fills in the type and shape of each output, without data: FV_NO_DTYPE, rank -1 and FV_DYNAMIC where unknown.
 * `probed` is the graph's first probe. */
fv_status fv_onnx_output_types(const fv_graph *graph, const fv_graph *probed, fv_array types[]);
fv_array fv_onnx_declared_type(const fv_tensor *tensor);

#endif
