/* Graphs, nodes and tensors. A graph owns its nodes, and a node owns its operator and its output tensors, so pointers
 * to those last until the node is destroyed. Graph inputs and weights are nodes too, of types "Input" and "Producer".
 *
 * Threads: a graph and all that it owns are one object. Any number of threads may read it, through the functions that
 * take it, its nodes or its tensors as const, or one may change it. */
#ifndef FOVEA_GRAPH_H
#define FOVEA_GRAPH_H

#include <fovea/operator.h>

FV_BEGIN_DECLS

/* ---- Graphs ---- */

/* The caller's to destroy. NULL when out of memory, which builders pass on and compiling reports. */
FV_API fv_graph *fv_graph_create(void);
/* With its nodes. Plans compiled from it live on. */
FV_API void fv_graph_destroy(fv_graph *graph);

/* Weights are never written in place, so setting those of one clone leaves the other's alone either way.
 * Copying ends the dependence on borrowed memory. */
typedef enum fv_weights { FV_SHARE_WEIGHTS, FV_COPY_WEIGHTS } fv_weights;

/* Fails with the graph's kept error, as does all that works on a whole graph. */
FV_API fv_status fv_graph_clone(const fv_graph *graph, fv_weights weights, fv_graph **copy);

/* The first error of any builder, with its message restored for fv_last_error(). `graph` may be NULL. */
FV_API fv_status fv_graph_status(const fv_graph *graph);
/* For those who write builders: keeps a failure, with the current message, unless one is kept already. Returns NULL. */
FV_API fv_tensor *fv_graph_fail(fv_graph *graph, fv_status status);
/* Forgets the kept error, for a caller that has dealt with it. */
FV_API void fv_graph_clear_status(fv_graph *graph);

/* Remarks for the user that are not errors, such as what an import changed. NULL past the last. */
FV_API const char *fv_graph_notice(const fv_graph *graph, int index);

/* Inputs and outputs, in the order of their addition. NULL past the last. */
FV_API int fv_graph_input_count(const fv_graph *graph);
FV_API fv_tensor *fv_graph_input(const fv_graph *graph, int index);
FV_API int fv_graph_output_count(const fv_graph *graph);
FV_API fv_tensor *fv_graph_output(const fv_graph *graph, int index);
FV_API const char *fv_graph_output_name(const fv_graph *graph, int index);
/* The tensor stays, and later outputs move down. Does nothing past the last. */
FV_API void fv_graph_remove_output(fv_graph *graph, int index);

/* NULL where there is none. A tensor is found by an output's name, its own, or the name of the node that makes it. */
FV_API fv_node *fv_graph_find_node(const fv_graph *graph, const char *name);
FV_API fv_tensor *fv_graph_find_tensor(const fv_graph *graph, const char *name);

/* Puts each node after those that it reads. Refuses a cycle. */
FV_API fv_status fv_graph_sort(fv_graph *graph);
/* The list of nodes, in the order of their addition until it is sorted, with NULL at both ends. Take the next node
 * before destroying one. */
FV_API int64_t fv_graph_node_count(const fv_graph *graph);
FV_API fv_node *fv_graph_first(const fv_graph *graph);
FV_API fv_node *fv_graph_last(const fv_graph *graph);
FV_API fv_node *fv_node_next(const fv_node *node);
FV_API fv_node *fv_node_previous(const fv_node *node);
#define FV_EACH_NODE(node, graph) for (fv_node *node = fv_graph_first(graph); (node); (node) = fv_node_next(node))

/* For side tables: the nodes and tensors of a graph have distinct, lasting numbers below the limit. */
FV_API int64_t fv_graph_id_limit(const fv_graph *graph);
FV_API int64_t fv_node_id(const fv_node *node);
FV_API int64_t fv_tensor_id(const fv_tensor *tensor);

/* Sorts the graph and works out every type and shape that follows from the inputs' shapes, computing the constants on
 * which shapes depend. Refuses an invalid node, by name. Tensors after a dynamic extent, an unknown operator or a shape
 * that depends on run-time values are left without a shape. */
FV_API fv_status fv_graph_infer(fv_graph *graph);

/* ---- Nodes ---- */

/* Takes `op`, even on failure. The node is the caller's until a graph adopts it. `name` may be NULL. */
FV_API fv_status fv_node_create(fv_operator *op, const char *name, fv_node **node);
/* An unconnected copy in no graph, likewise the caller's. */
FV_API fv_status fv_node_clone(const fv_node *node, fv_weights weights, fv_node **copy);
/* In a graph or not. Leaves its consumers unconnected, and drops the graph outputs that it made. */
FV_API void fv_node_destroy(fv_node *node);
/* Adopts the node and whatever is connected to it; a name that is missing or taken gets a number. Refuses a node of
 * another graph. After any other failure the graph owns the nodes all the same. */
FV_API fv_status fv_graph_add(fv_graph *graph, fv_node *node);

/* Connects an output to an input, in place of what that read. If just one of the nodes is in a graph, that graph adopts
 * the other. Refuses a port that does not exist and nodes of two graphs; types and shapes wait for inference. */
FV_API fv_status fv_connect(fv_node *from, int output, fv_node *to, int input);
/* The same by name, with FV_ERROR_NOT_FOUND for an unknown one. */
FV_API fv_status fv_connect_ports(fv_node *from, const char *output, fv_node *to, const char *input);
/* The same from a tensor. NULL disconnects. */
FV_API fv_status fv_node_set_input(fv_node *node, int input, fv_tensor *tensor);
/* For a type whose last output repeats, such as Split; outputs past `count` are destroyed. Refuses a count that the
 * type cannot have. */
FV_API fv_status fv_node_set_output_count(fv_node *node, int count);

/* Borrowed until it is set again. */
FV_API const char *fv_node_name(const fv_node *node);
/* Renames the node's producers "NAME.weight" and the like with it. Refuses an empty name and one that is taken. */
FV_API fv_status fv_node_set_name(fv_node *node, const char *name);
/* NULL until one adopts it. */
FV_API fv_graph *fv_node_graph(const fv_node *node);
/* Its operator, that operator's descriptor, and the type's struct of attributes. */
FV_API const fv_operator *fv_node_operator(const fv_node *node);
FV_API const fv_operator_type *fv_node_type(const fv_node *node);
FV_API const void *fv_node_attrs(const fv_node *node);
/* False for a NULL node. */
FV_API bool fv_node_is(const fv_node *node, const char *type);
/* As fv_operator_set(); the shapes that follow the node are forgotten until the next fv_graph_infer(). */
FV_API fv_status fv_node_set(fv_node *node, const char *name, const fv_value *value);
/* As fv_operator_set_backend(). */
FV_API fv_status fv_node_set_backend(fv_node *node, const char *backend);

/* One more than the last connected input, and the number of outputs. */
FV_API int fv_node_input_count(const fv_node *node);
FV_API int fv_node_output_count(const fv_node *node);
/* NULL for a port that is unconnected or out of range, and for a NULL node. */
FV_API fv_tensor *fv_node_input(const fv_node *node, int index);
FV_API fv_tensor *fv_node_output(const fv_node *node, int index);
/* A port's index, or -1. */
FV_API int fv_node_find_input(const fv_node *node, const char *port);
FV_API int fv_node_find_output(const fv_node *node, const char *port);

/* The tensors on the node's parameter ports, NULL past the last, and the number of elements in them all. */
FV_API fv_tensor *fv_node_parameter(const fv_node *node, int index);
FV_API int64_t fv_node_parameter_count(const fv_node *node);
/* Operations in one run, a multiply-add counting two; 0 where that is not known, as before inference. */
FV_API double fv_node_arithmetic(const fv_node *node);

/* ---- Tensors ---- */

/* Its own, or else its node's. Borrowed until either is set again. */
FV_API const char *fv_tensor_name(const fv_tensor *tensor);
/* NULL takes its own away. Refuses a name that another tensor of the graph has. */
FV_API fv_status fv_tensor_set_name(fv_tensor *tensor, const char *name);
/* FV_NO_DTYPE and NULL until inferred, and for a NULL tensor. */
FV_API fv_dtype fv_tensor_dtype(const fv_tensor *tensor);
FV_API const fv_shape *fv_tensor_shape(const fv_tensor *tensor);
/* What the graph's author said, perhaps with FV_DYNAMIC extents; NULL if not even the rank. A plan takes inputs of any
 * extents that the operators accept. */
FV_API const fv_shape *fv_tensor_declared_shape(const fv_tensor *tensor);
FV_API fv_dtype fv_tensor_declared_dtype(const fv_tensor *tensor);
/* Sets an input's type and shape for inference; elsewhere they are hints. `shape` may be NULL. Refuses what
 * fv_shape_bytes() does, FV_DYNAMIC aside, and a producer that has values. */
FV_API fv_status fv_tensor_declare(fv_tensor *tensor, fv_dtype dtype, const fv_shape *shape);

/* A sequence or a map is declared as a scalar, and an optional with no shape. What it holds is a list of types,
 * outermost first, that ends with FV_NO_DTYPE; a map has its keys' and then its values'. A sequence of maps from
 * strings to floats has {FV_MAP, FV_STRING, FV_F32, FV_NO_DTYPE}. Runs check inputs against it, and saving needs it of
 * inputs and outputs. Refuses a list that does not suit the declared type. The list is empty until it is declared. */
enum { FV_MOST_CONTENTS = 4 };
FV_API fv_status fv_tensor_declare_contents(fv_tensor *tensor, const fv_dtype contents[]);
FV_API const fv_dtype *fv_tensor_declared_contents(const fv_tensor *tensor);

/* The values of a producer, or of a constant that inference computed; otherwise NULL. Borrowed until the graph changes.
 * Those that are mapped from a file follow what is written into it, and get a lasting copy if they are misaligned. */
FV_API const void *fv_tensor_data(const fv_tensor *tensor);
/* Whether there are any, which never makes a copy. Takes NULL. */
FV_API bool fv_tensor_has_data(const fv_tensor *tensor);
/* Copies them all. Refuses a tensor that has none; FV_ERROR_IO if their file has been overwritten. */
FV_API fv_status fv_tensor_read_data(const fv_tensor *tensor, void *target);
/* Sets a producer's values from a copy of `array`, and of the text of its strings. Refuses any other tensor, another
 * type or shape, and a container. */
FV_API fv_status fv_tensor_set_data(fv_tensor *tensor, const fv_array *array);
/* The same without a copy. The memory must stay unchanged while a graph or plan uses it. Then `release(user)`, unless
 * it is NULL, is called by the thread that lets go last, or at once on failure. */
FV_API fv_status fv_tensor_borrow_data(fv_tensor *tensor, const fv_array *array, void (*release)(void *), void *user);
/* fv_tensor_set_data() by name, with FV_ERROR_NOT_FOUND for an unknown one. */
FV_API fv_status fv_graph_set_weights(fv_graph *graph, const char *name, const fv_array *array);

/* The node that makes it, NULL for a NULL tensor, and which of its outputs it is. */
FV_API fv_node *fv_tensor_node(const fv_tensor *tensor);
FV_API int fv_tensor_port(const fv_tensor *tensor);
/* The input ports that read the tensor, in no fixed order; NULL past the last. `port` may be NULL. */
FV_API int fv_tensor_consumer_count(const fv_tensor *tensor);
FV_API fv_node *fv_tensor_consumer(const fv_tensor *tensor, int index, int *port);
/* Whether a graph output reads it, and whether that or a node does. */
FV_API bool fv_tensor_is_output(const fv_tensor *tensor);
FV_API bool fv_tensor_is_used(const fv_tensor *tensor);
/* Moves every consumer and graph output from `tensor` to `replacement`, except the replacement's own node. Refuses
 * tensors of two graphs, and checks nothing else: <fovea/edit.h> has edits that do. */
FV_API fv_status fv_tensor_replace(fv_tensor *tensor, fv_tensor *replacement);

/* ---- Builders ----
 * A builder changes `graph`: it adds a node, infers it where it can, and returns its first output, which the graph
 * owns. Arrays, lists and attributes are copied. On failure it returns NULL and the graph keeps the first error, for
 * fv_graph_status(); from then on every builder returns NULL, and restores that message. Typed builders are in
 * <fovea/ops/...>. */

/* `shape` may have FV_DYNAMIC extents, or be NULL for any rank. */
FV_API fv_tensor *fv_input(fv_graph *graph, const char *name, fv_dtype dtype, const fv_shape *shape);
/* Adds no node, and returns `tensor`. Refuses the name of another output; NULL is the tensor's. */
FV_API fv_tensor *fv_output(fv_graph *graph, const char *name, fv_tensor *tensor);
/* Weights whose values are still to be set; compiling names any that never were. `name` may be NULL. */
FV_API fv_tensor *fv_producer(fv_graph *graph, const char *name, fv_dtype dtype, const fv_shape *shape);
/* A producer that holds a copy of `array`; of one number; of a list of int64. */
FV_API fv_tensor *fv_constant(fv_graph *graph, const char *name, const fv_array *array);
FV_API fv_tensor *fv_constant_scalar(fv_graph *graph, fv_dtype dtype, double value);
FV_API fv_tensor *fv_constant_ints(fv_graph *graph, int64_t count, const int64_t *values);

/* The two last arguments of fv_apply(). NULL stands for an omitted input. */
#define FV_INPUTS(...) (int)FV_LENGTH(fv_tensor *, __VA_ARGS__), FV_ELEMENTS(fv_tensor *, __VA_ARGS__)

/* A node of any registered type, with `attrs` as for fv_operator_create(). */
FV_API fv_tensor *fv_apply(fv_graph *graph, const char *type, const void *attrs, int count, fv_tensor *const inputs[]);
/* A node like `model`, which may be in any graph, on other inputs. `attrs` replaces the model's unless it is NULL. */
FV_API fv_tensor *fv_apply_like(fv_graph *graph, const fv_node *model, const void *attrs, int count,
                                fv_tensor *const inputs[]);
/* Copies the nodes of `body` into `graph`, on `inputs`, sharing the weights, and gives the tensors that stand for the
 * body's outputs. Returns the error that the graph keeps. */
FV_API fv_status fv_apply_graph(fv_graph *graph, const fv_graph *body, fv_tensor *const inputs[], fv_tensor *outputs[]);
/* fv_node_set_name() on the node that makes `tensor`. Returns `tensor`. */
FV_API fv_tensor *fv_named(fv_graph *graph, const char *name, fv_tensor *tensor);

FV_END_DECLS
#endif
