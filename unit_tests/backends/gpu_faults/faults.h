/* Stands between a backend and its libraries, to fail one call. */
#ifndef TEST_GPU_FAULTS_H
#define TEST_GPU_FAULTS_H

#include "support/support.h"

typedef enum fault { HOST_MEMORY, DEVICE_MEMORY, DEVICE_LOSS } fault;

/* Counts a call that can meet that fault, and says whether it does. */
bool strikes(fault kind);
/* Counts the blocks and the driver's objects that the backend holds. */
extern long held;

fv_backend tested_backend(void);
/* Registers it as "faulty", since the plugin beside the library has its own name. */
void add_faulty_backend(void);

/* What its driver was asked for: 'r' for a replay, 'u' and 'd' for transfers, and capitals for those off the compute
 * lane. */
extern char journal[256];
static inline void clear_journal(void) { memset(journal, 0, sizeof journal); }

/* Starts the function that the backend calls in place of `name`. The build finds these at the start of a line. */
#define WRAP(result, name, parameters)                                                                                 \
    result __real_##name parameters;                                                                                   \
    result __wrap_##name parameters;                                                                                   \
    result __wrap_##name parameters
#define REAL(name) __real_##name

#endif
