/* What --argmax and --pad do to a job's graph, as it is opened. */
#ifndef CLI_JOB_REWRITES_H
#define CLI_JOB_REWRITES_H

#include "job.h"

fv_status job_append_argmax(job *work);
/* As --pad says, or else as the model needs. */
fv_status job_pad(job *work);

#endif
