/* What --argmax and --pad do to a job's outputs, as it is opened. */
#ifndef CLI_JOB_OUTPUTS_H
#define CLI_JOB_OUTPUTS_H

#include "job.h"

fv_status job_append_argmax(job *work);
/* Finds each output's excess. */
fv_status job_measure_padding(job *work);

#endif
