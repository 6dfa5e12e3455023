/* A progress bar on stderr, drawn only on a terminal and only for work that takes a while. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "program.h"

/* `activity` is borrowed until progress_end(). */
void progress_begin(const char *activity);
void progress_show(double done);
void progress_end(void);

#endif
