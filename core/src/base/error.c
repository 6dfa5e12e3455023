#include <fovea/base.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[4096];

void fv_set_error(const char *format, ...) {
    char text[sizeof message]; /* the arguments may point into `message` */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

const char *fv_last_error(void) { return message; }

const char *fv_version(void) { return FOVEA_VERSION; }
