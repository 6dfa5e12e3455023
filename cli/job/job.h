/* A model with the files that the command line gives it, and its plan: what run, bench and info share. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "data/fit.h"
#include "model.h"

typedef struct job_input {
    fv_tensor *tensor;
    bool has_file;
    fv_shape padded; /* the shape of its view after --pad */
    fv_shape window; /* that suits the model's fixed size, if the file is larger; otherwise of rank 0 */
    view view;
} job_input;

typedef struct job_output {
    char *name;
    bool has_file;
    bool is_fitted;  /* false while only a run can tell its shape */
    int64_t classes; /* with --argmax */
    /* Windows are blended before --argmax, so it is then taken on the way to the file, on this axis. */
    bool has_scores;
    int64_t class_axis;
    fv_dtype score_type;
    view view;
} job_output;

typedef struct job {
    const arguments *args;
    fv_graph *graph;
    fv_plan *plan;
    int input_count, output_count;
    job_input *inputs;
    job_output *outputs;
    bool channels_last;
    bool is_padded; /* which ties the graph to these shapes, and shows that the model takes others */
    char *spill_folder;
    store_policy policy;
    const char *dense_image; /* the path of the input, if any, that gave the policy a budget unasked */
} job;

/* Loads the model, reads the headers of the input files and declares their shapes. If any output is given a file, the
 * others leave the graph. Close the job even after a failure. */
fv_status job_open(job *work, const arguments *args);
/* Fixes the shapes of the inputs that have no file, as settle_input() does, and pads them if need be. */
fv_status job_settle_inputs(job *work, assumption allowed);
/* The type and the shape with which an input is bound. */
fv_array job_input_array(const job_input *input);
fv_status job_compile(job *work);
/* Compiles, and binds the input files. */
fv_status job_bind_inputs(job *work);
/* Binds and plans, so that what must be refused is. Reads no data and creates no file. */
fv_status job_prepare(job *work);
/* After that: refuses a node that planning has not reached, if no listed backend has its operator at all. */
fv_status job_check_late_nodes(const job *work);
/* Fits an output's file to what the plan gives; `array` gets that. */
fv_status job_fit_output(job *work, job_output *output, fv_array *array);
/* Sends the output to its file, which must exist by the run. */
fv_status job_bind_output(const job *work, job_output *output);
/* Adds to the message of a refusal that a fixed-size model needs --window, if it does. Returns `status`. */
fv_status job_suggest_window(const job *work, fv_status status);
fv_status job_load_inputs(job *work);
/* Of temporary files: the plan's and the images'. */
uint64_t job_disk_bytes(const job *work);
void job_close(job *work);

#endif
