#include "program.h"

#include <stdarg.h>
#include <time.h>

static _Noreturn void exit_without_memory(void) {
    notice("out of memory");
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
    void *memory = count && size ? calloc(count, size) : calloc(1, 1);
    if (!memory) exit_without_memory();
    return memory;
}

char *format_text(const char *format, ...) {
    char *text;
    va_list values;
    va_start(values, format);
    const int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0) exit_without_memory();
    return text;
}

void notice(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("fovea: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
}

fv_status about(const char *subject, fv_status status) {
    return status == FV_OK ? FV_OK : fv_fail(status, "%s: %s", subject, fv_last_error());
}

double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}
