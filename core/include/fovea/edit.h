/* Composing, searching and editing graphs. A block is a graph that serves as a part of another: it is copied in, shares
 * its weights with the copy, and stays the caller's.
 *
 * Threads: fillers, edits, matching and rewriting need the graph to themselves. Views only read it, until they edit. */
#ifndef FOVEA_EDIT_H
#define FOVEA_EDIT_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* ---- Composition ----
 * Builders, as in <fovea/graph.h>, over blocks of one input and one output. They refuse any other block. */

/* The two last arguments of each. */
#define FV_BLOCKS(...) (int)FV_LENGTH(const fv_graph *, __VA_ARGS__), FV_ELEMENTS(const fv_graph *, __VA_ARGS__)

/* Each block reads the one before it. */
FV_API fv_tensor *fv_sequential(fv_graph *graph, fv_tensor *x, int count, const fv_graph *const blocks[]);
/* Each block reads `x`, and an operator of type `join`, such as "Concat" or "Sum", reads them all. */
FV_API fv_tensor *fv_parallel(fv_graph *graph, fv_tensor *x, const char *join, const void *attrs, int count,
                              const fv_graph *const blocks[]);
/* `x` plus the blocks in sequence. */
FV_API fv_tensor *fv_residual(fv_graph *graph, fv_tensor *x, int count, const fv_graph *const blocks[]);

/* ---- Fillers ----
 * Each sets the values of a producer, and refuses any other tensor. A seed gives the same values on every machine. */

/* Converted as by fv_store_real(). */
FV_API fv_status fv_fill_constant(fv_tensor *weights, double value);
/* In [low, high). Integers are rounded down. */
FV_API fv_status fv_fill_uniform(fv_tensor *weights, double low, double high, uint64_t seed);
/* Uniform, with variance 2 / inputs, and 2 / (inputs + outputs), of the layer that reads the weights. */
FV_API fv_status fv_fill_he(fv_tensor *weights, uint64_t seed);
FV_API fv_status fv_fill_xavier(fv_tensor *weights, uint64_t seed);
/* Every producer that has no values: He for matrices and filters, 1 for scales and variances, 0 for the rest. */
FV_API fv_status fv_graph_fill(fv_graph *graph, uint64_t seed);

/* ---- Views ---- */

/* Any set of nodes of one graph. It describes the graph as it was when the view was made. */
typedef struct fv_view fv_view;

/* Borrows the nodes. Refuses an empty set and nodes that are not of one graph. */
FV_API fv_status fv_view_create(int count, fv_node *const nodes[], fv_view **view);
/* The nodes stay. */
FV_API void fv_view_destroy(fv_view *view);

/* Each of these lists gives NULL past its end. */
FV_API int fv_view_node_count(const fv_view *view);
FV_API fv_node *fv_view_node(const fv_view *view, int index);
/* The tensors that the nodes read from outside, in the order of the nodes: first the data, then the weights. */
FV_API int fv_view_input_count(const fv_view *view);
FV_API int fv_view_data_input_count(const fv_view *view);
FV_API fv_tensor *fv_view_input(const fv_view *view, int index);
/* The tensors that are read outside or are outputs of the graph, and the result of a node that nothing reads. */
FV_API int fv_view_output_count(const fv_view *view);
FV_API fv_tensor *fv_view_output(const fv_view *view, int index);

/* A copy of the nodes as a new block, with the view's inputs and outputs. */
FV_API fv_status fv_view_create_block(const fv_view *view, fv_graph **block);

/* ---- Editing ----
 * An edit must fit: the numbers of inputs and outputs agree, each result has the type and the shape, where they are
 * known, of the tensor that it stands for, and no cycle arises. Otherwise it is refused and the graph is as it was. */

/* Puts `block` in place of the view's nodes, and drops the weights that only they read. The block takes all the view's
 * inputs or just its data. Afterwards the view can only be destroyed. */
FV_API fv_status fv_view_replace(const fv_view *view, const fv_graph *block);
/* The same, with a meta-operator of type `name` whose body is the view. */
FV_API fv_status fv_view_group(const fv_view *view, const char *name);
/* Puts a block of one input and one output between a tensor and all its readers, or just one of them. */
FV_API fv_status fv_insert_after(fv_tensor *tensor, const fv_graph *block);
FV_API fv_status fv_insert_before(fv_node *node, int input, const fv_graph *block);
/* Destroys a node, giving its readers its first input. */
FV_API fv_status fv_node_remove(fv_node *node);

/* ---- Matching ----
 *
 *   Conv->Relu                a Relu that reads a Conv, on any port
 *   Conv|Gemm->.              alternatives, and a node of any type
 *   Conv->Add?->Relu          an optional node
 *   Conv#first[small]         a name, and a predicate; [constant] is built in
 *   Conv&->Relu               the Conv may also be read outside the match, which is otherwise ruled out
 *   Div($x, 2)                inputs by port; $x names a tensor, $ is any tensor, and a number is a constant
 *   Mul{$x, Sigmoid($x)}      inputs in any order
 *   Split#s->Relu; #s->Tanh   branches, joined by a name
 *
 * The parts of a node come in this order: types, #name, [predicates], inputs, then ? or &. Where an optional node is
 * absent, its first input stands for it. A bad query is refused with the column of the fault. The time taken is linear
 * in the graph, if tensors at which the query forks have few readers. */

typedef struct fv_match fv_match;

/* Lists of these end with a NULL name. For a tensor, the test is given the node that makes it. */
typedef struct fv_predicate {
    const char *name;
    bool (*test)(const fv_node *node, void *user);
} fv_predicate;

/* Finds matches that share no node, preferring optional nodes to be present, and then visits them from first to last.
 * `visit` may edit the nodes of its own match. The match is borrowed for that call, whose failure ends the search and
 * is returned. `predicates` may be NULL. */
FV_API fv_status fv_graph_match(fv_graph *graph, const char *query, const fv_predicate predicates[],
                                fv_status (*visit)(const fv_match *match, void *user), void *user);

/* By name, without its # or $. NULL for what is absent. The tensor of a node is its first output. */
FV_API fv_node *fv_match_node(const fv_match *match, const char *name);
FV_API fv_tensor *fv_match_tensor(const fv_match *match, const char *name);
/* The node that ends the query's first branch. */
FV_API fv_node *fv_match_last(const fv_match *match);
/* A new view of the matched nodes, each after those that it reads. */
FV_API fv_status fv_match_create_view(const fv_match *match, fv_view **view);

/* ---- Rewriting ---- */

/* A query with one last node, and a builder of what replaces that node's first output, from tensors before it. The
 * builder returns NULL to decline, and then sees the next way to match.
 * Lists of rules end with a NULL query. */
typedef struct fv_rule {
    const char *query;
    fv_tensor *(*build)(fv_graph *graph, const fv_match *match, void *user);
} fv_rule;

/* One pass, first node to last, applying at each the first rule that does not decline; what it builds can be matched
 * by rules at later nodes. Nodes left unread are destroyed. Nodes set to different backends never match together.
 * Refuses a bad query, and fails with the error of any builder. */
FV_API fv_status fv_graph_rewrite(fv_graph *graph, const fv_rule rules[], const fv_predicate predicates[], void *user);

/* For a builder whose last node has several outputs: moves the readers of all but the first, which it returns, to
 * `outputs`. Those that nothing reads may be NULL. */
FV_API fv_tensor *fv_match_replace_outputs(const fv_match *match, fv_tensor *const outputs[]);

/* Whether the tensor follows from producers alone, in a few steps. */
FV_API bool fv_tensor_is_constant(const fv_tensor *tensor);
/* Whether the tensor has one element whose value is known, and that value. */
FV_API bool fv_tensor_scalar(const fv_tensor *tensor, double *value);

/* Builders that merge with a Reshape or a Transpose that makes `x`, and add nothing where nothing would change.
 * Axis i of the result of the second is axis order[i] of `x`. */
FV_API fv_tensor *fv_reshaped(fv_graph *graph, fv_tensor *x, const fv_shape *shape);
FV_API fv_tensor *fv_transposed(fv_graph *graph, fv_tensor *x, int64_t rank, const int64_t order[]);

FV_END_DECLS
#endif
