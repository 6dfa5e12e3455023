/* A model with the files that the command line gives it, and its plan: what run, bench and info share. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "model.h"

typedef struct job_input {
    fv_tensor *tensor;
    bool has_file, has_shape_option;
    const fv_data *data; /* of its file */
    fv_shape planned;    /* the shape of the file for which the graph was made */
    fv_shape padded;     /* that, after --pad */
    fv_shape window;     /* that suits the model's fixed size, if the file is larger; otherwise of rank 0 */
} job_input;

typedef struct job_output {
    char *name;
} job_output;

typedef struct job {
    const arguments *args;
    fv_graph *graph;
    fv_plan *plan;
    int input_count, output_count;
    job_input *inputs;
    job_output *outputs;
    bool is_padded;   /* which ties the graph to these shapes, and shows that the model takes others */
    bool serves_many; /* files, so that the plan pads by itself */
    char *spill_folder;
    uint64_t budget;
    const char *dense_image; /* the path of the input, if any, that gave the budget unasked */

    fv_files files;      /* as the command line gives them */
    fv_job *io;          /* of the files that are attached */
    fv_graph *untied;    /* for the next of many files, under --pad */
    uint64_t disk_bytes; /* of temporary files: the plan's and the files' own */
} job;

/* Loads the model and lists the files. If any output is given a file, the others leave the graph. Close the job even
 * after a failure. */
fv_status job_load(job *work, const arguments *args);
/* Reads the headers of the files of one run, in place of those before, and fits the graph to them. */
fv_status job_attach(job *work, const fv_files *files);
/* Both, for the files of the command line. */
fv_status job_open(job *work, const arguments *args);
void job_close(job *work);

/* Fixes the shapes of the inputs that have no file, as settle_input() does, and pads them if need be. */
fv_status job_settle_inputs(job *work, assumption allowed);
/* The type and the shape with which an input is bound. */
fv_array job_input_array(const job_input *input);
/* The options of its plan. */
fv_options job_options(const job *work);
fv_status job_compile(job *work);
/* Compiles, and binds the input files. */
fv_status job_bind_inputs(job *work);
/* Binds and plans, so that what must be refused is. Reads no data and leaves no file. */
fv_status job_prepare(job *work);
/* After that: refuses a node that planning has not reached, if no listed backend has its operator at all. */
fv_status job_check_late_nodes(const job *work);
/* Adds to the message of a refusal that a fixed-size model needs --window, if it does. Returns `status`. */
fv_status job_suggest_window(const job *work, fv_status status);

#endif
