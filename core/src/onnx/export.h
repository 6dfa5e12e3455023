/* The exporter's parts, each of which calls only those above it here. export.c, which makes the model and its files,
 * comes last. */
#ifndef FOVEA_ONNX_EXPORT_H
#define FOVEA_ONNX_EXPORT_H

#include "base/memory.h"
#include "graph/internal.h"
#include "onnx/probe.h"
#include "onnx/tensor.h"

#include <fovea/operator_type.h>

typedef struct fv_onnx_used_name fv_onnx_used_name;

/* A name that an input of the model gives to an extent, and that extent's length in the first probe. */
typedef struct fv_onnx_symbol {
    int64_t length;
    UT_hash_handle hh;
} fv_onnx_symbol;

/* Messages borrow from the graphs and the allocations that are kept here. */
typedef struct fv_onnx_export {
    VECTOR(void *) allocations;
    VECTOR(fv_onnx_probe) graphs;
    VECTOR(Onnx__Opset *) opsets;
    fv_onnx_used_name *tensor_names, *node_names;
    int64_t next_suffix;
    fv_onnx_symbol *symbols;
    bool as_loaded; /* the model's inputs are as its file declared them, so that file's other shapes may still hold */
} fv_onnx_export;

/* ---- export_store.c ---- */

/* Points `pointer` at `count` zeroed elements that last as long as the export, and evaluates to a status. */
#define fv_onnx_new(export, pointer, count)                                                                            \
    (((pointer) = fv_onnx_allocate(export, (size_t)(count), sizeof *(pointer))) ? FV_OK : FV_ERROR_MEMORY)
void *fv_onnx_allocate(fv_onnx_export *export, size_t count, size_t size);
/* The message that import_notes.c kept, or an empty one if `notes` is NULL; NULL when out of memory. It lasts as long
 * as the export, and may be changed. */
void *fv_onnx_recall(fv_onnx_export *export, const fv_blob *notes, const ProtobufCMessageDescriptor *type);
/* Gives the wish, or a name like it that the table lacks. Names are unique across all of a model's graphs. */
fv_status fv_onnx_claim(fv_onnx_export *export, fv_onnx_used_name **table, const char *wish, char **name);
bool fv_onnx_has_tensor(const fv_onnx_export *export, const char *name);
void fv_onnx_export_free(fv_onnx_export *export);

/* ---- export_opsets.c ---- */

enum { FV_ONNX_OLDEST_OPSET = 21 };

fv_status fv_onnx_require_version(fv_onnx_export *export, const char *domain, int64_t version);
/* Raises the standard version to one that has the element type in all its operators. */
fv_status fv_onnx_require_dtype(fv_onnx_export *export, int64_t dtype);
/* Raises the version of the node's domain to one that has all that the node uses. */
fv_status fv_onnx_require_opset(fv_onnx_export *export, const fv_node *node);

/* ---- export_lower.c ---- */

/* Leaves the graph sorted, with only operators that a file can hold. */
fv_status fv_onnx_lower(fv_graph *graph);

/* ---- export_types.c ----
 * A type is an array without data: FV_NO_DTYPE, rank -1 and FV_DYNAMIC where unknown. */

fv_array fv_onnx_declared_type(const fv_tensor *tensor);
/* Each output's. They come in as what is known of them without inference. `probed` is the graph's first probe. */
fv_status fv_onnx_output_types(const fv_graph *graph, const fv_graph *probed, fv_array types[]);

/* ---- export_values.c ---- */

/* Sets `as_loaded`, from the model's graph. */
fv_status fv_onnx_compare_inputs(fv_onnx_export *export, const fv_graph *graph);
/* What the graph's author, or its file, said of an output, as far as that can be trusted. */
fv_status fv_onnx_stated_type(fv_onnx_export *export, const fv_graph_result *output, bool nested, fv_array *type);
/* Gives a recalled value that name and type, and keeps the rest. `names_extents` makes up names for dynamic ones. */
fv_status fv_onnx_describe(fv_onnx_export *export, Onnx__Value *value, char *name, const fv_array *type,
                           bool names_extents);
/* The same for a container, with what `tensor` is declared to hold. It is left without a type if that is not known. */
fv_status fv_onnx_describe_container(fv_onnx_export *export, Onnx__Value *value, fv_dtype kind,
                                     const fv_tensor *tensor);
/* Enters the symbols of an input of the model. */
fv_status fv_onnx_bind_symbols(fv_onnx_export *export, const Onnx__Value *value, const fv_tensor *probed);
/* A recalled value of a tensor within a probed graph loses its type where that may no longer hold. */
void fv_onnx_drop_stale_type(const fv_onnx_export *export, Onnx__Value *value, const fv_tensor *probed);

/* ---- export_graph.c ---- */

/* Fills in the graph of `model`, a Model recalled from the graph's notes. `captured` names the last `captures` inputs,
 * which the message then does not list; it is NULL for the model's own graph. */
fv_status fv_onnx_export_graph(fv_onnx_export *export, const fv_graph *graph, char *const captured[], int captures,
                               Onnx__Model *model);

#endif
