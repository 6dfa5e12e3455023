/* Plans and receptive fields, as several commands report them. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "commands.h"
#include "job/job.h"

/* Puts `tiles`, `stages`, `peak_bytes`, `disk_bytes`, `recompute` and `placement`. */
void put_plan(json_t *result, const job *work);
/* The same in a phrase. */
fv_text plan_text(const job *work);

/* The fields of a graph's tensors on the spatial axes of its first input that has a shape. */
typedef struct spatial_fields {
    fv_field_summary *summary; /* to destroy; NULL if no input has one, or the graph is past the limits */
    int input;
    int first_axis, axis_count;
} spatial_fields;

fv_status spatial_fields_create(const job *work, spatial_fields *fields);
/* "7x7", "global", or "" for a tensor that does not depend on the input. */
fv_text field_text(const spatial_fields *fields, const fv_tensor *tensor);
json_t *json_of_field(const spatial_fields *fields, const fv_tensor *tensor);

/* How to run the model on a large input. */
typedef struct advice {
    const char *method; /* "tiles" or "window"; NULL if the model has no spatial axes, or its shapes are unknown */
    fv_text sentence;
} advice;

advice advise(const job *work, const spatial_fields *fields);

/* The inferred shape, or else the declared one; NULL if there is neither. */
const fv_shape *known_shape(const fv_tensor *tensor);

/* The graph for Graphviz. */
void print_dot(const job *work, const spatial_fields *fields);

#endif
