/* Divides a run among a team: into groups of batch items, or else into strips of the outputs. A member's graph is
 * narrowed to its part, so the result is that of the whole run. */
#ifndef FOVEA_DIVISION_H
#define FOVEA_DIVISION_H

#include "runtime/team.h"

typedef struct fv_division {
    fv_variant *outline; /* the results; it has no program */
    int64_t axis, count; /* of the parts; 1 if the run cannot be divided */
} fv_division;

/* For the leader's current inputs. */
fv_status fv_division_create(fv_team *team, fv_division **division);
/* Takes NULL. */
void fv_division_destroy(fv_division *division);
/* Prepares or runs. */
fv_status fv_division_run(fv_team *team, const fv_division *division);

#endif
