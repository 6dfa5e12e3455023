#include "appender.h"

#include <fovea/array.h>

enum { STRETCH_BYTES = 2 << 20 };

/* Within one stretch. */
static fv_status add_part(appender *self, const uint8_t *bytes, size_t count) {
    if (!self->held && (!self->behind_bytes || self->size < STRETCH_BYTES || self->size % STRETCH_BYTES)) {
        self->size += count;
        return fv_write_at(self->descriptor, self->path, bytes, count, self->size - count);
    }
    if (!self->scribe) FV_TRY(scribe_create(STRETCH_BYTES, self->behind_bytes, self->path, &self->scribe));
    if (!self->held) FV_TRY(scribe_take(self->scribe, &self->stretch));
    memcpy(self->stretch + self->held, bytes, count);
    self->size += count;
    self->held = (self->held + count) % STRETCH_BYTES;
    if (!self->held)
        scribe_write(self->scribe,
                     (dictation){self->descriptor, self->stretch, STRETCH_BYTES, self->size - STRETCH_BYTES, false});
    return FV_OK;
}

fv_status appender_add(appender *self, const void *bytes, size_t count) {
    for (size_t done = 0, part; done < count; done += part) {
        part = (size_t)fv_min((int64_t)(count - done), (int64_t)(STRETCH_BYTES - self->size % STRETCH_BYTES));
        FV_TRY(add_part(self, (const uint8_t *)bytes + done, part));
    }
    return FV_OK;
}

fv_status appender_flush(appender *self) {
    const size_t count = self->held;
    self->held = 0;
    FV_TRY(scribe_wait(self->scribe));
    return fv_write_at(self->descriptor, self->path, self->stretch, count, self->size - count);
}

void appender_free(appender *self) {
    scribe_destroy(self->scribe);
    *self = (appender){0};
}
