/* The insides of operators, tensors, nodes and graphs. */
#ifndef FOVEA_GRAPH_INTERNAL_H
#define FOVEA_GRAPH_INTERNAL_H

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/name.h"
#include "tensor/blob.h"
#include "tensor/indirect.h"
#include "tensor/region.h"

#include <fovea/operator_type.h>
#include <fovea/registry.h>

typedef VECTOR(fv_node *) fv_node_list;
typedef VECTOR(fv_tensor *) fv_tensor_list;

/* Graphs, nodes, tensors and outputs have `notes`: what a file said of them that means nothing here, such as doc
 * strings, in bytes that only that file's format reads. Copies share them, but for a plan's own. They may be NULL. */

struct fv_operator {
    const fv_operator_type *type;
    void *attrs;
    char *backend;
    struct fv_own_type *own; /* the type of a meta-operator or a placeholder, which no registrar holds */
    fv_graph *body;
    int64_t opset;         /* of a placeholder from a file: the version of its domain there */
    atomic_size_t sharers; /* nodes, beyond the first, of plans' own graphs */
};

typedef enum fv_knowledge {
    FV_SHAPE_UNKNOWN,
    FV_SHAPE_GUESSED, /* follows from stand-ins for dynamic extents; only layer builders use it */
    FV_SHAPE_KNOWN,
} fv_knowledge;

typedef struct fv_use {
    fv_node *node;
    int port;
} fv_use;

struct fv_tensor {
    fv_node *node;
    int port;
    int output_uses;
    int64_t id;
    VECTOR(fv_use) uses;
    fv_use few_uses[2];
    fv_blob *value;
    bool constant;  /* its value can be computed without running; set by fv_graph_infer() */
    uint32_t build; /* unless it is 0, the fv_shape_build() of any shape that may be inferred */

    fv_dtype dtype, declared_dtype;
    fv_dtype contents[FV_MOST_CONTENTS + 1]; /* as declared */
    fv_knowledge knowledge;
    fv_shape shape;
    fv_shape *declared_shape; /* NULL for a producer, whose `shape` serves */

    fv_blob *notes;
    fv_tensor *twin;  /* for a pass over a graph that the core has to itself; NULL between passes */
    const char *name; /* NULL: its node's */
    UT_hash_handle hh;
};

typedef struct fv_link {
    fv_tensor *tensor;
    size_t use; /* its place in the tensor's `uses` */
} fv_link;

struct fv_node {
    fv_graph *graph;
    fv_node *previous, *next;
    int64_t id;
    fv_operator *op;
    const fv_operator_type *type; /* its operator's */
    VECTOR(fv_link) inputs;
    fv_tensor_list outputs;

    bool inferred;            /* from known shapes, and unchanged since */
    bool cut;                 /* a Slice from fv_cut(), which the executor can do itself */
    bool swollen;             /* a constant that is left to the run for its size */
    bool kept;                /* no rule rewrites it, while a lowering lasts */
    struct fv_device *device; /* where a plan has placed it */
    fv_node *queued;          /* links a work list that must not allocate */

    fv_blob *notes;
    const char *name;
    UT_hash_handle hh;

    /* Every new set of shapes copies the model, so the usual node is one allocation. */
    fv_link few_inputs[3];
    fv_tensor *few_outputs[1], first_output;
};

typedef struct fv_graph_result {
    char *name;
    fv_tensor *tensor;
    fv_blob *notes;
} fv_graph_result;

struct fv_graph {
    fv_node *first, *last;
    int64_t node_count, id_limit;
    fv_node *nodes_by_name;
    fv_tensor *tensors_by_name;
    fv_tensor_list inputs;
    VECTOR(fv_graph_result) outputs;
    VECTOR(char *) notices;
    fv_blob *notes;
    bool sorted;
    bool unlisted; /* a plan's own copy, whose names are labels: they need not differ, and are in no table */

    fv_status status;
    char *error;
    bool guessing;           /* guessed shapes count as known, while a hook infers from them */
    bool grouped;            /* placement has fused the groups that backends take */
    bool lowered, rewritten; /* as its backends declare, and then by their hooks */
    bool conforms;           /* its fused nodes were made for the plan's only device */
    int64_t expanded;        /* nodes that expansions in place have added */
    int nesting;             /* of expansions that led to this graph */
    double repeats;          /* of a tile: how many of its size make the whole; otherwise 0 */
    /* Set while it is lowered for any size. A rule is then undone if it adds a node that this refuses, and must itself
     * decline to turn an extent into any other number. */
    bool (*admits)(const fv_node *node);
};

/* The body may destroy `node`, and add nodes, which are not visited. */
#define EACH_NODE_BACKWARDS(node, graph)                                                                               \
    for (fv_node * (node) = (graph)->last, *before_it = NULL; (node) && (before_it = fv_node_previous(node), true);    \
         (node) = before_it)

/* ---- Operators ---- */

/* A placeholder that takes any ports and attributes, and becomes the real thing once a plugin registers the type. */
fv_status fv_operator_create_unknown(const char *domain, const char *type, fv_operator **op);
/* As fv_operator_clone(), but gives the operator itself unless it has a graph or a type of its own. */
fv_status fv_operator_share(fv_operator *op, fv_operator **copy);
bool fv_operator_attr_is_default(const fv_operator *op, int index);
uint64_t fv_operator_hash(const fv_operator *op);
fv_status fv_operator_check_required(const fv_operator *op);
/* Sets `real` if the operator is a placeholder for a type that is registered by now. */
fv_status fv_operator_resolve(const fv_operator *op, fv_operator **real);

/* ---- Tensors and nodes ---- */

static inline uint64_t fv_hash_type(uint64_t hash, fv_dtype dtype, const fv_shape *shape) {
    return fv_hash_bytes(fv_hash_word(hash, dtype), shape->dims, (size_t)shape->rank * sizeof *shape->dims);
}

/* A reduction along one axis of up to this many elements, such as over channels, stays inside a tile. */
enum { FV_LONGEST_LOCAL_AXIS = 4096 };

/* The rank, and which extents are 0, 1, more, or long: what rewrites ask of a shape. Never 0. */
static inline uint32_t fv_shape_build(const fv_shape *shape) {
    uint32_t build = 1;
    for (int64_t axis = 0; axis < shape->rank; axis++)
        build = 4 * build + (uint32_t)fv_min(shape->dims[axis], 2) + (shape->dims[axis] > FV_LONGEST_LOCAL_AXIS);
    return build;
}

/* Of its type, its shape and its value, if it has one. */
uint64_t fv_hash_tensor(uint64_t hash, const fv_tensor *tensor);

static inline size_t fv_tensor_bytes(const fv_tensor *tensor) {
    return (size_t)fv_shape_count(&tensor->shape) * fv_dtype_size(tensor->dtype);
}

static inline bool fv_input_has(const fv_node *node, int port, uint32_t flags) {
    return fv_operator_type_input(node->type, port)->flags & flags;
}

static inline fv_status fv_reserve_uses(fv_tensor *tensor, size_t more) {
    return vector_reserve_beyond(&tensor->uses, tensor->few_uses, tensor->uses.count + more);
}

/* Leaves its own memory to its node. */
void fv_tensor_close(fv_tensor *tensor);
/* Enters a named tensor of a node in a graph into that graph's table. */
fv_status fv_tensor_register(fv_tensor *tensor);
/* Puts the node's type and name before the current message, unless `status` is FV_OK. */
fv_status fv_node_blame(const fv_node *node, fv_status status);
/* Forgets what was inferred for the node and for all that follow it. */
void fv_node_forget(fv_node *node);
/* Whether what was inferred for the node can change with the value on that port. */
bool fv_node_depends_on_value(const fv_node *node, int port);
/* Connects with no checks and no forgetting. */
fv_status fv_node_link(fv_node *node, int port, fv_tensor *tensor);
/* Enters a node in a graph into that graph's table, under a name that is free. */
fv_status fv_node_register(fv_node *node);

/* fv_node_create() and fv_graph_add() in one. */
fv_status fv_graph_new_node(fv_graph *graph, fv_operator *op, const char *name, fv_node **node);
/* The same with a name that another node or tensor has. */
fv_status fv_graph_new_namesake(fv_graph *graph, fv_operator *op, const char *name, fv_node **node);
/* The model's operator, for a node of `graph`, which may be NULL. */
fv_status fv_node_copy_operator(const fv_node *model, const fv_graph *graph, fv_operator **op);
/* Replaces a placeholder by the real operator, if that is registered by now. */
fv_status fv_node_resolve(fv_node *node);
/* Refuses missing required inputs. */
fv_status fv_node_check_connected(const fv_node *node);
/* Whether every input has a shape, at least that well known, and every static one a value. */
bool fv_node_ready(const fv_node *node, fv_knowledge least);
/* Infers the node from its inputs as they stand; leaves it as it is if they do not suffice. */
fv_status fv_node_infer(fv_node *node);

/* ---- Graphs ---- */

/* Whether some node has one of those traits. */
bool fv_graph_has_any(const fv_graph *graph, uint64_t traits);
/* The nodes, each after those that it reads. The caller frees the list, also on failure. */
fv_status fv_graph_order(const fv_graph *graph, fv_node_list *order);
/* A clone that is `unlisted` and shares the weights. */
fv_status fv_graph_clone_unlisted(const fv_graph *graph, fv_graph **copy);
/* Gives a graph without notes those of a model with the same inputs and outputs: its own, and theirs. */
void fv_graph_share_notes(fv_graph *graph, const fv_graph *model);
fv_status fv_graph_add_notice(fv_graph *graph, const char *format, ...) FV_PRINTF(2, 3);
fv_status fv_graph_add_output(fv_graph *graph, const char *name, fv_tensor *tensor);
/* Points an output at `tensor`, a builder's result. */
fv_status fv_graph_redirect_output(fv_graph_result *output, fv_tensor *tensor);
/* Drops the nodes made after `last` was the last, or all if it is NULL. */
void fv_graph_truncate(fv_graph *graph, const fv_node *last);
/* Bytes of the largest tensor that is not a constant. */
uint64_t fv_graph_largest_tensor(const fv_graph *graph);
double fv_graph_arithmetic(const fv_graph *graph);
/* Visits the producers that have values, also in bodies and subgraphs, until a visit fails. */
fv_status fv_visit_weights(const fv_graph *graph, fv_status (*visitor)(void *user, const fv_tensor *weights),
                           void *user);

/* A builder: a producer that shares `value`. */
fv_tensor *fv_shared_constant(fv_graph *graph, const char *name, fv_dtype dtype, const fv_shape *shape, fv_blob *value);
/* A builder: stands for a tensor of another graph, as a producer if it has a value and as an input if not. */
fv_tensor *fv_stand_in(fv_graph *graph, const fv_tensor *tensor);
/* A copy of the node in `graph`, with all that was inferred, and no connections yet. */
fv_status fv_node_copy_into(fv_graph *graph, const fv_node *model, fv_weights weights, fv_node **copy);

/* Some nodes of a graph as a graph of their own. `inputs` and `outputs` are the originals of its own. */
typedef struct fv_extract {
    fv_graph *graph;
    fv_tensor_list inputs, outputs;
} fv_extract;

/* `nodes` are sorted. Outputs are the tensors that the rest of the original reads; those of the original graph keep
 * their names. The caller frees the result, also on failure. */
fv_status fv_extract_nodes(fv_node *const nodes[], size_t count, fv_extract *extract);
/* Builds the extract at the end of its original, and has all read that in place of the nodes that it was made from. */
fv_status fv_put_back(fv_graph *graph, const fv_extract *extract);
void fv_extract_free(fv_extract *extract);

/* A node's expansion, alone in an inferred graph. */
typedef struct fv_expansion {
    fv_graph *graph;
    fv_tensor **inputs, **outputs; /* one for each port of the node, or NULL */
} fv_expansion;

/* The caller frees the result, also on failure. */
fv_status fv_expansion_create(const fv_node *node, fv_expansion *expansion);
void fv_expansion_free(fv_expansion *expansion);

#endif
