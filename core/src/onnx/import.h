/* The importer's parts, each of which calls only those above it here. import.c, which reads the model, comes last. */
#ifndef FOVEA_ONNX_IMPORT_H
#define FOVEA_ONNX_IMPORT_H

#include "base/hash.h"
#include "base/memory.h"
#include "graph/internal.h"
#include "onnx/probe.h"
#include "onnx/tensor.h"

#include <fovea/operator_type.h>
#include <fovea/registry.h>

typedef struct fv_onnx_function fv_onnx_function;
typedef struct fv_onnx_name fv_onnx_name;
typedef struct fv_onnx_node fv_onnx_node;

typedef struct fv_onnx_import {
    fv_onnx_files files;
    fv_graph *root; /* takes the notices */
    fv_onnx_function *functions;
    uint64_t inlined_bytes, node_count, random_count;
    bool has_named_node; /* in the message of a failure */
} fv_onnx_import;

typedef struct fv_onnx_target {
    fv_graph *graph;
    VECTOR(fv_node *) stand_ins;  /* Identity nodes for names that were read before they were made */
    VECTOR(fv_node *) flattening; /* Softmax and its kin, from before opset 13 */
} fv_onnx_target;

/* The names of a graph, or of one call of a function. */
typedef struct fv_onnx_scope {
    fv_onnx_import *import;
    fv_onnx_target *target;
    fv_onnx_name *names;
    fv_onnx_node *owner;      /* of a subgraph, which captures from the owner's scope; otherwise NULL */
    const fv_onnx_node *call; /* the innermost function call, whose attributes can be referred to */
    size_t opset_count;
    Onnx__Opset *const *opsets;
    int formal_inputs; /* of a subgraph: captures come after them */
    int depth;
} fv_onnx_scope;

typedef struct fv_onnx_attribute {
    const char *name; /* NULL once a translation has taken it */
    fv_value value;
    fv_array array; /* owned, as is `graph`; a reference to the caller's attribute has neither */
    fv_graph *graph;
    const ProtobufCBinaryData *encoded_graph;
    char **strings;    /* owned, with their text in the same block */
    int formal_inputs; /* of `graph` */
} fv_onnx_attribute;

/* Room for the inputs and the attributes that translations add. */
enum { FV_ONNX_SPARE = 4 };
/* Inputs, and outputs, of a node or a graph: some work is quadratic in them. */
enum { FV_ONNX_PORT_LIMIT = 1 << 14 };
/* Of a node: each is searched for. */
enum { FV_ONNX_ATTRIBUTE_LIMIT = 256 };

/* A node on its way from the file to the graph. */
struct fv_onnx_node {
    fv_onnx_scope *scope;
    fv_graph *graph;
    const Onnx__Node *message;
    const char *name, *domain, *type; /* the standard domain is "" */
    int64_t opset;
    fv_tensor **inputs, **outputs; /* a translation that fills output 0 has replaced the node */
    int input_count, output_count;
    fv_onnx_attribute *attributes;
    int attribute_count;
    fv_onnx_name *captures; /* of all its subgraphs together */
};

static inline const char *fv_onnx_domain(const char *domain) {
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

/* ---- import_names.c ---- */

/* Says that a node of the scope will define the name, so that it can be read first. */
fv_status fv_onnx_announce(fv_onnx_scope *scope, const char *name);
fv_status fv_onnx_define(fv_onnx_scope *scope, const char *name, fv_tensor *tensor);
bool fv_onnx_is_defined(const fv_onnx_scope *scope, const char *name);
/* The empty name, and an omitted argument of a function, give NULL. */
fv_status fv_onnx_resolve(fv_onnx_scope *scope, const char *name, fv_tensor **tensor);
/* The input as the graph that makes it has it, where a capture has no type or shape yet. NULL if it is omitted. */
const fv_tensor *fv_onnx_origin(const fv_onnx_node *node, int port);
void fv_onnx_forget(fv_onnx_name **names);

int fv_onnx_capture_count(const fv_onnx_node *node);
/* Gives one of the node's subgraphs an input for each capture so far. */
fv_status fv_onnx_add_capture_inputs(const fv_onnx_node *node, fv_graph *body, int formal_inputs);
fv_status fv_onnx_connect_captures(const fv_onnx_node *node, fv_node *made, int first_port);
fv_status fv_onnx_remove_stand_in(fv_node *stand_in);

/* ---- import_notes.c ---- */

/* `model` is NULL for a subgraph. */
fv_status fv_onnx_note_graph(const Onnx__Model *model, const Onnx__Graph *message, fv_graph *graph);
fv_status fv_onnx_note_node(const Onnx__Node *message, fv_node *node);
fv_status fv_onnx_note_weights(const Onnx__Tensor *tensor, fv_node *producer);
fv_status fv_onnx_note_value(const Onnx__Value *value, fv_blob **notes);

/* ---- import_function.c ---- */

fv_status fv_onnx_index_functions(fv_onnx_import *import, const Onnx__Model *model);
void fv_onnx_forget_functions(fv_onnx_import *import);
/* NULL if the node calls none. */
fv_status fv_onnx_find_function(const fv_onnx_import *import, const Onnx__Node *node, const Onnx__Function **function);
/* About what its body costs in memory as nodes. */
uint64_t fv_onnx_inlined_size(const Onnx__Function *function);
/* Counts what a function adds to the graph against the limit. */
fv_status fv_onnx_charge(fv_onnx_import *import, uint64_t bytes);

/* ---- import_node.c ---- */

/* A producer that takes the array's data, even on failure. */
fv_status fv_onnx_produce(fv_graph *graph, const char *name, fv_array *array, fv_tensor **tensor);
/* NULL unless the registered operator of that name is the one that the file means. */
const fv_operator_type *fv_onnx_registered_type(const fv_onnx_node *node);
fv_onnx_attribute *fv_onnx_find_attribute(const fv_onnx_node *node, const char *name);
/* Makes the node as it now stands, and fills its outputs. */
fv_status fv_onnx_build(fv_onnx_node *node);

/* ---- import_mapped.c ---- */

/* From `files->path`. */
fv_status fv_onnx_read_model(fv_onnx_files *files, void **model);
/* Makes a producer if the weights can stay in their file. Otherwise gives NULL, and the message is to be decoded. */
fv_status fv_onnx_map_weights(fv_onnx_scope *scope, Onnx__Tensor *message, fv_tensor **tensor);

/* ---- import_attributes.c ---- */

/* With the defaults of `function`, which may be NULL. Subgraphs are left in `encoded_graph`. */
fv_status fv_onnx_decode_attributes(fv_onnx_node *node, const Onnx__Function *function);

/* ---- import_values.c ---- */

fv_status fv_onnx_import_weights(fv_onnx_scope *scope, const Onnx__Graph *message);
fv_status fv_onnx_import_inputs(fv_onnx_scope *scope, const Onnx__Graph *message);
fv_status fv_onnx_import_outputs(fv_onnx_scope *scope, const Onnx__Graph *message);
/* Keeps what the file says of the other tensors. */
fv_status fv_onnx_import_values(fv_onnx_scope *scope, const Onnx__Graph *message);

/* ---- translate.h leads to the rest of these ---- */

fv_status fv_onnx_translate(fv_onnx_node *node);
/* In the newest opset. It reads only the node's domain and type. */
bool fv_onnx_has_translation(const fv_onnx_node *node);
fv_status fv_onnx_translate_flattening(const fv_onnx_target *target);

/* ---- import_missing.c ---- */

/* Adds the model's unknown operators to the last message, and fails. */
fv_status fv_onnx_refuse_with_missing(const fv_onnx_import *import, const Onnx__Model *model);

/* ---- import_graph.c ---- */

/* `scope` comes with everything but its target and its names. */
fv_status fv_onnx_import_graph(fv_onnx_scope scope, const Onnx__Graph *message, fv_graph *graph, int *formal_inputs);

#endif
