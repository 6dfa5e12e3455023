/* Stand-ins for the C library's calls, which show what a save does and make it go wrong. */
#ifndef TEST_SYSTEM_H
#define TEST_SYSTEM_H

#include "core/formats/support/files.h"

enum { CRASHED = 77 };

typedef struct file_system {
    bool lacks_nameless_files;
    int refusals; /* of those */

    /* A letter for each step: F and D for the sync of a file and of a folder, R for a rename. */
    char steps[64];
    int crash_at, fail_at; /* the step, from 1, that ends the process with CRASHED, or that fails */
    bool records_owners;   /* in these two, in place of changing them */
    unsigned owner, group;
    bool is_privileged;
} file_system;

extern file_system mock;

#endif
