/* What every part of the command uses. */
#ifndef CLI_PROGRAM_H
#define CLI_PROGRAM_H

#include <fovea/fovea.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Zeroed memory. Without any the program exits, which leaves nothing behind: unfinished files have no name. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
/* A new string, to free(). */
char *format_text(const char *format, ...) FV_PRINTF(1, 2) __attribute__((returns_nonnull));
char *format_values(const char *format, va_list values) FV_PRINTF(1, 0) __attribute__((returns_nonnull));

/* Passes `status` on, with `subject` put before the message of a failure. */
fv_status about(const char *subject, fv_status status);

double now_ms(void);

#endif
