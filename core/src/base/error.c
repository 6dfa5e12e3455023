#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[4096];
static _Thread_local uint64_t message_count;

void fv_set_error(const char *format, ...) {
    char text[sizeof message]; /* the arguments may point into `message` */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
    message_count++;
}

uint64_t fv_message_count(void) { return message_count; }

fv_status fv_explain(fv_status status, uint64_t messages_before, const char *who) {
    if (status == FV_OK || message_count != messages_before) return status;
    if (status == FV_ERROR_MEMORY) return fv_fail(status, "%s ran out of memory", who);
    if (status == FV_ERROR_CANCELLED) return fv_fail(status, "%s cancelled the work", who);
    return fv_fail(status, "%s failed with status %d, and gave no reason", who, (int)status);
}

const char *fv_last_error(void) { return message; }

const char *fv_version(void) { return FOVEA_VERSION; }
