/* --argmax under a sliding window, where labels are taken from the blended scores on their way to the file. */
#ifndef CLI_JOB_LABELS_H
#define CLI_JOB_LABELS_H

#include "job.h"

/* Sets the output's `class_axis` and `classes`, with or without a window. */
fv_status find_classes(const job *work, job_output *output, const fv_shape *scores);
/* Turns the type and the shape of the scores into those of the labels. */
fv_status fit_labels(const job *work, job_output *output, fv_array *array);
/* An fv_stream_fn on a job_output. */
fv_status write_labels(void *user, const fv_region *box, void *dense);

#endif
