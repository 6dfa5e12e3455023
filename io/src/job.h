/* A job, as its parts see it. */
#ifndef IO_JOB_H
#define IO_JOB_H

#include "labels.h"

typedef struct job_input {
    char *port;
    reader file; /* without a source if it is given as numbers */
    fv_array numbers;
    fv_data data;
} job_input;

typedef struct job_output {
    char *port, *path; /* the path is NULL if it is discarded */
    fv_file_options options;
    const fv_format *format;
    int64_t classes; /* if the graph has made labels of it */
    bool is_late;    /* only the run can tell its shape */
    labeller scores; /* without an output unless labels are taken here */
    writer file;
    fv_region offset; /* of what the plan is computing, in the whole of what it was asked for */
    uint64_t disk_bytes;
} job_output;

struct fv_job {
    const fv_settings *settings;
    fv_file_options file_options;
    char *spill_folder;
    fv_layout layout;
    bool channels_last, has_region, has_all_inputs, has_run;
    fv_region region;
    fv_shape whole; /* of which the region is a part, under a window */
    int64_t input_count, output_count;
    job_input *inputs;
    job_output *outputs;
    fv_plan *plan; /* that it is bound to */
};

/* The axis of which the setting takes the largest. */
fv_status find_class_axis(const fv_job *job, const fv_shape *scores, int *axis);
/* False if there is no telling whether an input has changed, as of a pipe. */
fv_status identify_run(const fv_job *job, run_identity *identity, bool *is_known);

#endif
