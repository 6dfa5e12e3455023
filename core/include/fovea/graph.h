/* Graphs, nodes and tensors. A graph owns its nodes, and a node owns its operator and its output tensors.
 * Graph inputs and weights are nodes too, of types "Input" and "Producer". */
#ifndef FOVEA_GRAPH_H
#define FOVEA_GRAPH_H

#include <fovea/operator.h>

FV_BEGIN_DECLS

/* ---- Graphs ---- */

/* NULL when out of memory, which builders pass on and compiling reports. */
FV_API fv_graph *fv_graph_create(void);
FV_API void fv_graph_destroy(fv_graph *graph);

/* Weights are never written in place, so setting those of one clone leaves the other's alone either way.
 * Copying ends the dependence on borrowed memory. */
typedef enum fv_weights { FV_SHARE_WEIGHTS, FV_COPY_WEIGHTS } fv_weights;
FV_API fv_status fv_graph_clone(const fv_graph *graph, fv_weights weights, fv_graph **copy);

/* The first error of any builder, with its message restored for fv_last_error(). */
FV_API fv_status fv_graph_status(const fv_graph *graph);
/* For those who write builders: keeps a failure, with the current message, unless one is kept already. Returns NULL. */
FV_API fv_tensor *fv_graph_fail(fv_graph *graph, fv_status status);
/* Forgets the kept error, for a caller that has dealt with it. */
FV_API void fv_graph_clear_status(fv_graph *graph);

/* Remarks for the user that are not errors, such as what an import changed. NULL past the last. */
FV_API const char *fv_graph_notice(const fv_graph *graph, int index);
FV_API fv_status fv_graph_add_notice(fv_graph *graph, const char *format, ...) FV_PRINTF(2, 3);

FV_API int fv_graph_input_count(const fv_graph *graph);
FV_API fv_tensor *fv_graph_input(const fv_graph *graph, int index);
FV_API int fv_graph_output_count(const fv_graph *graph);
FV_API fv_tensor *fv_graph_output(const fv_graph *graph, int index);
FV_API const char *fv_graph_output_name(const fv_graph *graph, int index);
FV_API void fv_graph_remove_output(fv_graph *graph, int index);

/* NULL where there is none. A tensor is found by an output's name, its own, or the name of the node that makes it. */
FV_API fv_node *fv_graph_find_node(const fv_graph *graph, const char *name);
FV_API fv_tensor *fv_graph_find_tensor(const fv_graph *graph, const char *name);

/* Nodes are listed in the order of their addition until fv_graph_sort() puts each after those it reads, which fails
 * on a cycle. Take the next node before destroying one. */
FV_API fv_status fv_graph_sort(fv_graph *graph);
FV_API int64_t fv_graph_node_count(const fv_graph *graph);
FV_API fv_node *fv_graph_first(const fv_graph *graph);
FV_API fv_node *fv_graph_last(const fv_graph *graph);
FV_API fv_node *fv_node_next(const fv_node *node);
FV_API fv_node *fv_node_previous(const fv_node *node);
#define FV_EACH_NODE(node, graph) for (fv_node * (node) = fv_graph_first(graph); (node); (node) = fv_node_next(node))

/* Nodes and tensors have distinct numbers below this bound, for side tables. */
FV_API int64_t fv_graph_id_limit(const fv_graph *graph);

/* Sorts the graph and works out every type and shape that follows from the inputs' shapes, computing the constants on
 * which shapes depend. Fails on an invalid node. Tensors after a dynamic extent, an unknown operator or a shape that
 * depends on run-time values are left without a shape. */
FV_API fv_status fv_graph_infer(fv_graph *graph);

/* ---- Nodes ---- */

/* Takes `op`, even on failure. The node belongs to the caller until a graph adopts it. `name` may be NULL. */
FV_API fv_status fv_node_create(fv_operator *op, const char *name, fv_node **node);
/* An unconnected copy in no graph. */
FV_API fv_status fv_node_clone(const fv_node *node, fv_weights weights, fv_node **copy);
/* Leaves its consumers unconnected, and drops the graph outputs that it made. */
FV_API void fv_node_destroy(fv_node *node);
/* Adopts the node and whatever is connected to it. A name that is missing or taken gets a number. */
FV_API fv_status fv_graph_add(fv_graph *graph, fv_node *node);

/* Connects by port. If just one of the nodes is in a graph, that graph adopts the other. */
FV_API fv_status fv_connect(fv_node *from, int output, fv_node *to, int input);
FV_API fv_status fv_connect_ports(fv_node *from, const char *output, fv_node *to, const char *input);
/* The same, from a tensor. NULL disconnects. */
FV_API fv_status fv_node_set_input(fv_node *node, int input, fv_tensor *tensor);
/* For a type whose last output repeats, such as Split. */
FV_API fv_status fv_node_set_output_count(fv_node *node, int count);

FV_API const char *fv_node_name(const fv_node *node);
FV_API fv_status fv_node_set_name(fv_node *node, const char *name);
FV_API int64_t fv_node_id(const fv_node *node);
FV_API fv_graph *fv_node_graph(const fv_node *node);
FV_API const fv_operator *fv_node_operator(const fv_node *node);
FV_API const fv_operator_type *fv_node_type(const fv_node *node);
FV_API bool fv_node_is(const fv_node *node, const char *type);
/* The type's struct of attributes. */
FV_API const void *fv_node_attrs(const fv_node *node);
/* As fv_operator_set(); the shapes that follow the node are forgotten until the next fv_graph_infer(). */
FV_API fv_status fv_node_set(fv_node *node, const char *name, const fv_value *value);
FV_API fv_status fv_node_set_backend(fv_node *node, const char *backend);

/* One more than the last connected port. */
FV_API int fv_node_input_count(const fv_node *node);
FV_API int fv_node_output_count(const fv_node *node);
/* NULL for a port that is unconnected or out of range. */
FV_API fv_tensor *fv_node_input(const fv_node *node, int index);
FV_API fv_tensor *fv_node_output(const fv_node *node, int index);
/* A port's index, or -1. */
FV_API int fv_node_find_input(const fv_node *node, const char *port);
FV_API int fv_node_find_output(const fv_node *node, const char *port);

/* The tensors on the node's parameter ports, NULL past the last, and the number of elements in them all. */
FV_API fv_tensor *fv_node_parameter(const fv_node *node, int index);
FV_API int64_t fv_node_parameter_count(const fv_node *node);
/* Operations in one run, a multiply-add counting two; 0 before shapes are inferred. */
FV_API double fv_node_arithmetic(const fv_node *node);

/* ---- Tensors ---- */

FV_API const char *fv_tensor_name(const fv_tensor *tensor);
/* Refuses a name that another tensor of the graph has. */
FV_API fv_status fv_tensor_set_name(fv_tensor *tensor, const char *name);
FV_API int64_t fv_tensor_id(const fv_tensor *tensor);
/* FV_NO_DTYPE and NULL until inferred, and for a NULL tensor. */
FV_API fv_dtype fv_tensor_dtype(const fv_tensor *tensor);
FV_API const fv_shape *fv_tensor_shape(const fv_tensor *tensor);
/* What the graph's author said, perhaps with FV_DYNAMIC extents; NULL if not even the rank. A plan takes inputs of any
 * extents that the operators accept. Declaring an input's shape sets it for inference; elsewhere it is a hint. */
FV_API const fv_shape *fv_tensor_declared_shape(const fv_tensor *tensor);
FV_API fv_dtype fv_tensor_declared_dtype(const fv_tensor *tensor);
FV_API fv_status fv_tensor_declare(fv_tensor *tensor, fv_dtype dtype, const fv_shape *shape);

/* The values of a producer, or of a constant that inference computed; otherwise NULL. */
FV_API const void *fv_tensor_data(const fv_tensor *tensor);
/* Sets a producer's values from a copy of `array`, whose type and shape must be the producer's. */
FV_API fv_status fv_tensor_set_data(fv_tensor *tensor, const fv_array *array);
/* The same without a copy. The memory must stay unchanged while a graph or plan uses it; then, or at once on failure,
 * `release(user)` is called, unless it is NULL. */
FV_API fv_status fv_tensor_borrow_data(fv_tensor *tensor, const fv_array *array, void (*release)(void *), void *user);
/* fv_tensor_set_data() by name. */
FV_API fv_status fv_graph_set_weights(fv_graph *graph, const char *name, const fv_array *array);

FV_API fv_node *fv_tensor_node(const fv_tensor *tensor);
FV_API int fv_tensor_port(const fv_tensor *tensor);
/* The input ports that read the tensor, in no fixed order. `port` may be NULL. */
FV_API int fv_tensor_consumer_count(const fv_tensor *tensor);
FV_API fv_node *fv_tensor_consumer(const fv_tensor *tensor, int index, int *port);
FV_API bool fv_tensor_is_output(const fv_tensor *tensor);
/* Whether a node or a graph output reads it. */
FV_API bool fv_tensor_is_used(const fv_tensor *tensor);
/* Moves every consumer and graph output from `tensor` to `replacement`, except the replacement's own node. */
FV_API fv_status fv_tensor_replace(fv_tensor *tensor, fv_tensor *replacement);

/* ---- Builders ----
 * Each adds a node, infers it where it can, and returns its first output. On failure it returns NULL and the graph
 * keeps the first error; from then on every builder returns NULL. Typed builders are in <fovea/ops/...>. */

/* `shape` may have FV_DYNAMIC extents, or be NULL for any rank. */
FV_API fv_tensor *fv_input(fv_graph *graph, const char *name, fv_dtype dtype, const fv_shape *shape);
FV_API fv_tensor *fv_output(fv_graph *graph, const char *name, fv_tensor *tensor);
/* Weights whose values are still to be set; compiling names any that never were. `name` may be NULL. */
FV_API fv_tensor *fv_producer(fv_graph *graph, const char *name, fv_dtype dtype, const fv_shape *shape);
/* A producer that holds a copy of `array`; of one number; of a list of int64. */
FV_API fv_tensor *fv_constant(fv_graph *graph, const char *name, const fv_array *array);
FV_API fv_tensor *fv_constant_scalar(fv_graph *graph, fv_dtype dtype, double value);
FV_API fv_tensor *fv_constant_ints(fv_graph *graph, int64_t count, const int64_t *values);

/* The two last arguments of fv_apply(). NULL stands for an omitted input. */
#define FV_INPUTS(...) (int)FV_COUNT(((fv_tensor *[]){__VA_ARGS__})), ((fv_tensor *[]){__VA_ARGS__})
FV_API fv_tensor *fv_apply(fv_graph *graph, const char *type, const void *attrs, int count, fv_tensor *const inputs[]);
/* A node like `model`, which may be in any graph, on other inputs. `attrs` replaces the model's unless it is NULL. */
FV_API fv_tensor *fv_apply_like(fv_graph *graph, const fv_node *model, const void *attrs, int count,
                                fv_tensor *const inputs[]);
/* Copies the nodes of `body` into `graph`, on `inputs`, and gives the tensors that stand for the body's outputs. */
FV_API fv_status fv_apply_graph(fv_graph *graph, const fv_graph *body, fv_tensor *const inputs[], fv_tensor *outputs[]);

/* For layer builders: a node on data input `x`, with a producer "NAME.weight" on the next port and, unless `bias` is
 * NULL, "NAME.bias" on the one after, both of x's type. fv_node_set_name() renames them with the node. */
FV_API fv_tensor *fv_apply_layer(fv_graph *graph, const char *type, const void *attrs, fv_tensor *x,
                                 const fv_shape *weight, const fv_shape *bias);
/* The shape from which a layer builder sizes its weights. Dynamic extents of graph inputs count as 1 on the first axis
 * and 256 on others. NULL, with the graph's error set, if it is unknown. */
FV_API const fv_shape *fv_layer_input_shape(fv_graph *graph, const fv_tensor *x);
/* Names the node that makes `tensor`, and returns `tensor`. */
FV_API fv_tensor *fv_named(fv_graph *graph, const char *name, fv_tensor *tensor);

FV_END_DECLS
#endif
