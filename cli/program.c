#include "program.h"

#include <fovea/platform.h>

static _Noreturn void exit_without_memory(void) {
    fputs("fovea: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
    void *memory = count && size ? calloc(count, size) : calloc(1, 1);
    if (!memory) exit_without_memory();
    return memory;
}

char *format_values(const char *format, va_list values) {
    char *text;
    if (vasprintf(&text, format, values) < 0) exit_without_memory();
    return text;
}

char *format_text(const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *text = format_values(format, values);
    va_end(values);
    return text;
}

fv_status about(const char *subject, fv_status status) {
    return status == FV_OK ? FV_OK : fv_fail(status, "%s: %s", subject, fv_last_error());
}

double now_ms(void) { return (double)fv_nanoseconds() / 1e6; }
