/* libtiff on a descriptor or on memory, with its messages and its tags. */
#ifndef TIFF_STREAM_H
#define TIFF_STREAM_H

#include "common/appender.h"
#include "common/text.h"

#include <tiffio.h>

/* It must not move while it is open. Several may share a descriptor. */
typedef struct tiff_stream {
    TIFF *tiff;
    const char *path; /* for messages */
    int descriptor;   /* borrowed */
    text *memory;     /* borrowed, in its place */
    uint64_t position, size;
    uint64_t furthest; /* end of all that was read */
    appender tail;
    const void *mapping;
    bool failed_to_write, lost_pixels;
    char message[512];
} tiff_stream;

/* `mode` is TIFFOpen()'s. A stream starts zeroed, and is closed even after a failure. */
fv_status tiff_open(tiff_stream *stream, int descriptor, const char *path, const char *mode);
fv_status tiff_open_memory(tiff_stream *stream, text *memory, const char *mode);
/* Writes what is held back. */
fv_status tiff_flush(tiff_stream *stream);
/* It writes nothing. */
void tiff_close(tiff_stream *stream);
/* Fails with libtiff's message unless a call of its `succeeded`, and none has reported lost pixels. */
fv_status tiff_check(const tiff_stream *stream, bool succeeded);
/* Writes at the end of the file, beside what libtiff writes. */
fv_status tiff_append(tiff_stream *stream, const void *bytes, size_t size);

uint16_t tiff_short(TIFF *tiff, uint32_t tag, uint16_t absent);
/* The tag's default, or 0, if it is absent. */
uint32_t tiff_long(TIFF *tiff, uint32_t tag);
/* For tags that libtiff may not know. The values last until it leaves the directory; NULL if they are absent, or of
 * another type. */
const void *tiff_array(TIFF *tiff, uint32_t tag, TIFFDataType type, uint32_t *count);
const char *tiff_text(TIFF *tiff, uint32_t tag);
/* NULL sets nothing, and succeeds. */
bool tiff_set_array(TIFF *tiff, uint32_t tag, TIFFDataType type, size_t count, const void *values);
bool tiff_set_text(TIFF *tiff, uint32_t tag, const char *string);

/* A tag whose values are carried as they are, in an item of metadata. */
typedef struct carried_tag {
    uint32_t tag;
    TIFFDataType type;
    const char *key;
} carried_tag;

fv_status read_carried_tags(TIFF *tiff, const carried_tag tags[], size_t count, fv_description *description);
bool write_carried_tags(TIFF *tiff, const carried_tag tags[], size_t count, const fv_description *description);

uint16_t tiff_sample_format(fv_dtype dtype);

#endif
