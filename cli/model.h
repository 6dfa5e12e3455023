/* Loading a model, finding its ports by the names on the command line, and settling its input shapes. */
#ifndef CLI_MODEL_H
#define CLI_MODEL_H

#include "arguments.h"

/* Prints the import's notices and declares each --shape. Destroy the graph even after a failure. */
fv_status model_load(const arguments *args, fv_graph **graph);
/* That makes a classifier's list of maps the matrix that a file can hold; this keeps it. */
fv_status model_load_with_maps(const arguments *args, fv_graph **graph);

typedef enum port_side { INPUTS, OUTPUTS } port_side;

/* "'a', 'b'": the names of all the graph's inputs or outputs. */
fv_text port_names(const fv_graph *graph, port_side side);
/* Gives each of the "[NAME=]VALUE" items to its port: `values` has a NULL for each port, and those named are filled. */
fv_status assign_to_ports(const fv_graph *graph, port_side side, const text_list *items, const char *values[]);
/* The same for one item, which may name a port that another does. */
fv_status find_port_of(const fv_graph *graph, port_side side, const char *item, int *port, const char **value);
/* As fv_graph_find_tensor(), but the name may be spelt as the command prints it. */
const fv_tensor *find_tensor(const fv_graph *graph, const char *name);

/* Whether a tensor of this shape, which may be NULL or dynamic, has its channels last. */
bool has_channels_last(const fv_shape *shape, const arguments *args);
bool is_dynamic(const fv_shape *shape);

typedef enum assumption { ASSUME_BATCH, ASSUME_ALL } assumption;

/* Fixes a dynamic batch at 1 and, if allowed, other dynamic extents at 256, with a notice. Refuses what is left. */
fv_status settle_input(fv_tensor *input, assumption allowed);
/* Pads inputs that the model does not take as they are, with a notice, unless --pad or --window decides their size.
 * What that cannot mend is left for inference or planning to report. Says whether it padded. */
bool pad_if_needed(fv_graph *graph, const arguments *args);
/* Settles every input and infers the graph. */
fv_status settle_shapes(fv_graph *graph, assumption allowed);

/* The options of a plan, whose graph is padded already, without a folder for spills unless --spill gives one. */
fv_options plan_options(const arguments *args);

#endif
