/* A team: plans of one graph, on different devices, that share a run. Each member takes the next part of the work on a
 * thread of its own, unless the others would finish everything sooner. The caller's thread serves the callbacks. */
#ifndef FOVEA_TEAM_H
#define FOVEA_TEAM_H

#include "platform/lock.h"
#include "runtime/internal.h"

#include <fovea/platform.h>

/* An input or an output of the team, as one member sees it. */
typedef struct fv_relay {
    struct fv_teammate *mate;
    const fv_binding *whole;
    fv_region part; /* of an output */
    bool writes;
} fv_relay;

typedef struct fv_teammate {
    struct fv_team *team;
    fv_plan *plan;
    fv_relay *relays; /* the inputs, then the outputs */
    fv_region *parts; /* of the outputs */

    /* Its pace, on the work of the team's key. */
    double milliseconds; /* for a part */
    int64_t timed;

    /* In one share. The lock guards them. */
    fv_thread *thread;
    bool active;
    int64_t part;       /* that it has claimed, or -1 */
    double since, done; /* when it began that, and how far it is */
    struct fv_request *request;

    /* In the last run. */
    fv_member_info info;
    fv_tally tally;
} fv_teammate;

typedef struct fv_team {
    fv_plan *leader; /* the caller's plan, which runs what cannot be shared */
    char *lists;     /* of backends, to which the members point */
    size_t count;
    fv_teammate *mates;
    fv_status (*run)(fv_plan *member, bool dry);
    bool shared; /* the last run was */

    uint64_t key; /* of the bindings that the paces and the division are for */
    struct fv_division *division;

    fv_lock lock;
    fv_condition changed;
    const struct fv_parts *parts;
    int64_t claimed, finished;
    fv_status status;
    char message[4096];
} fv_team;

/* Equal parts of some work. */
typedef struct fv_parts {
    int64_t count;
    /* Binds the member's plan to a part, on the member's thread. */
    void (*assign)(void *user, fv_teammate *mate, int64_t part);
    void *user;
} fv_parts;

/* With members that have no plan yet, one for each of the lists that '+' joins. */
fv_status fv_team_create(fv_plan *leader, const char *backends, fv_team **team);
/* The options for a member's plan. */
fv_options fv_team_options(fv_teammate *mate);
/* The plans must be gone, and the division. */
void fv_team_destroy(fv_team *team);

/* Before a run on bindings with that key. Returns whether those are new. */
bool fv_team_begin(fv_team *team, uint64_t key);
/* Runs all the parts; or, if the leader only prepares, has each member prepare one. */
fv_status fv_team_share(fv_team *team, const fv_parts *parts);
/* Before the leader runs alone. */
fv_status fv_team_stand_down(fv_team *team);

/* For `assign`: binds a member's input to one of the team's, and its output to a box of one. */
void fv_relay_input(fv_teammate *mate, size_t input, const fv_binding *whole);
void fv_relay_output(fv_teammate *mate, size_t output, const fv_binding *whole, const fv_region *part);

#endif
