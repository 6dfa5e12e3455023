#include "stream.h"

#include <fovea/platform.h>
#include <stdlib.h>
#include <string.h>

fv_status tiff_flush(tiff_stream *stream) { return appender_flush(&stream->tail); }

static fv_status write_file(tiff_stream *stream, const uint8_t *bytes, size_t count) {
    if (stream->position == stream->size) return appender_add(&stream->tail, bytes, count);
    FV_TRY(tiff_flush(stream));
    stream->tail.size = (uint64_t)fv_max((int64_t)stream->size, (int64_t)(stream->position + count));
    return fv_write_at(stream->descriptor, stream->path, bytes, count, stream->position);
}

static tmsize_t note_failure(tiff_stream *stream) {
    snprintf(stream->message, sizeof stream->message, "%s", fv_last_error());
    stream->failed_to_write = true;
    return -1;
}

static tmsize_t read_bytes(thandle_t handle, void *bytes, tmsize_t wanted) {
    tiff_stream *stream = handle;
    if (stream->position >= stream->size) return 0;
    if (tiff_flush(stream)) return note_failure(stream);
    const size_t count = (size_t)fv_min(wanted, (int64_t)(stream->size - stream->position));
    if (stream->memory)
        memcpy(bytes, stream->memory->data + stream->position, count);
    else if (fv_read_at(stream->descriptor, stream->path, bytes, count, stream->position))
        return -1;
    stream->position += count;
    if (stream->position > stream->furthest) stream->furthest = stream->position;
    return (tmsize_t)count;
}

static fv_status write_memory(text *memory, const char *bytes, size_t count, uint64_t position) {
    while (!memory->failed && memory->size < position + count) text_append(memory, "", 1);
    FV_TRY(text_status(memory));
    if (count) memcpy(memory->data + position, bytes, count);
    return FV_OK;
}

static tmsize_t write_bytes(thandle_t handle, void *bytes, tmsize_t count) {
    tiff_stream *stream = handle;
    if (stream->failed_to_write) return -1;
    if (stream->memory ? write_memory(stream->memory, bytes, (size_t)count, stream->position)
                       : write_file(stream, bytes, (size_t)count))
        return note_failure(stream);
    stream->position += (uint64_t)count;
    if (stream->position > stream->size) stream->size = stream->position;
    return count;
}

static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    tiff_stream *stream = handle;
    return stream->position = offset + (origin == SEEK_END ? stream->size : origin == SEEK_CUR ? stream->position : 0);
}

static toff_t size_of(thandle_t handle) { return ((tiff_stream *)handle)->size; }

static int keep_open(thandle_t handle) {
    (void)handle;
    return 0;
}

static int map(thandle_t handle, void **start, toff_t *size) {
    tiff_stream *stream = handle;
    if (stream->memory || fv_map_file(stream->descriptor, stream->path, stream->size, &stream->mapping)) return false;
    *start = (void *)stream->mapping;
    *size = stream->size;
    return true;
}

static void unmap(thandle_t handle, void *start, toff_t size) {
    (void)handle;
    fv_unmap_file(start, size);
}

/* These codecs report damage, often as a mere warning, and then make up the pixels and succeed. */
static bool is_lenient_codec(const char *module) {
    static const char *const modules[] = {"JPEGLib", "Fax3Decode", "Fax4Decode", "PackBitsDecode"};
    for (size_t i = 0; i < FV_COUNT(modules); i++)
        if (starts_with(module, modules[i])) return true;
    return false;
}

FV_PRINTF(4, 0) static int on_error(TIFF *tiff, void *user, const char *module, const char *format, va_list values) {
    (void)tiff;
    tiff_stream *stream = user;
    if (stream->lost_pixels || stream->failed_to_write) return true;
    vsnprintf(stream->message, sizeof stream->message, format, values);
    stream->lost_pixels = is_lenient_codec(module);
    return true;
}

/* libtiff passes over a tag that lies beyond the end of the file. Without one of these, the image would lose its
 * colours, its axes, its size or its place. GeoTIFF's have names only where GDAL is in the process. */
static bool is_lost_tag(const char *warning) {
    static const char *const tags[] = {"ColorMap", "Colormap",      "ICC Profile",   "XMLPacket", "ImageDescription",
                                       "SubIFD",   "\"XResolution", "\"YResolution", "\"Geo",     "GDAL",
                                       "RPC",      "33550",         "33922",         "34264",     "34735",
                                       "34736",    "34737",         "42112",         "42113",     "50844"};
    for (size_t i = 0; i < FV_COUNT(tags); i++)
        if (starts_with(warning, "IO error") && strstr(warning, tags[i])) return true;
    return false;
}

FV_PRINTF(4, 0) static int on_warning(TIFF *tiff, void *user, const char *module, const char *format, va_list values) {
    (void)tiff;
    tiff_stream *stream = user;
    char warning[sizeof stream->message];
    vsnprintf(warning, sizeof warning, format, values);
    if (!stream->lost_pixels &&
        (is_lenient_codec(module) || is_lost_tag(warning) || starts_with(warning, "Improper JPEG"))) {
        memcpy(stream->message, warning, sizeof warning);
        stream->lost_pixels = true;
    }
    return true;
}

fv_status tiff_check(const tiff_stream *stream, bool succeeded) {
    if (stream->failed_to_write) return fv_fail(FV_ERROR_IO, "%s", stream->message);
    if (succeeded && !stream->lost_pixels) return FV_OK;
    return fv_fail(FV_ERROR_IO, "damaged or unsupported TIFF (%s)",
                   *stream->message ? stream->message : "no reason is given");
}

static fv_status start(tiff_stream *stream, const char *mode) {
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options) return fv_out_of_memory();
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, stream);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, stream);
    stream->tiff =
        TIFFClientOpenExt("TIFF", mode, stream, read_bytes, write_bytes, seek, keep_open, size_of, map, unmap, options);
    TIFFOpenOptionsFree(options);
    return tiff_check(stream, stream->tiff != NULL);
}

fv_status tiff_open(tiff_stream *stream, int descriptor, const char *path, const char *mode) {
    *stream = (tiff_stream){.path = path, .descriptor = descriptor, .size = fv_descriptor_facts(descriptor).bytes};
    stream->tail = (appender){descriptor, path, .size = stream->size};
    return start(stream, mode);
}

fv_status tiff_open_memory(tiff_stream *stream, text *memory, const char *mode) {
    *stream = (tiff_stream){.memory = memory, .size = memory->size};
    return start(stream, mode);
}

void tiff_close(tiff_stream *stream) {
    stream->failed_to_write = true;
    if (stream->tiff) TIFFClose(stream->tiff);
    appender_free(&stream->tail);
    *stream = (tiff_stream){0};
}

fv_status tiff_append(tiff_stream *stream, const void *bytes, size_t size) {
    seek(stream, 0, SEEK_END);
    return tiff_check(stream, write_bytes(stream, (void *)bytes, (tmsize_t)size) >= 0);
}

uint16_t tiff_short(TIFF *tiff, uint32_t tag, uint16_t absent) {
    uint16_t value;
    return TIFFGetField(tiff, tag, &value) ? value : absent;
}

uint32_t tiff_long(TIFF *tiff, uint32_t tag) {
    uint32_t value;
    return TIFFGetFieldDefaulted(tiff, tag, &value) ? value : 0;
}

/* How libtiff passes a tag depends on whether it, or another library in the process, has defined it. */
const void *tiff_array(TIFF *tiff, uint32_t tag, TIFFDataType type, uint32_t *count) {
    const TIFFField *field = TIFFFindField(tiff, tag, TIFF_ANY);
    const void *values = NULL;
    uint16_t short_count = 0;
    *count = 0;
    if (!field || TIFFFieldDataType(field) != type) return NULL;
    if (!TIFFFieldPassCount(field)) {
        if (type == TIFF_ASCII && TIFFGetField(tiff, tag, &values) && values) *count = (uint32_t)strlen(values) + 1;
    } else if (TIFFFieldReadCount(field) == TIFF_VARIABLE2) {
        TIFFGetField(tiff, tag, count, &values);
    } else if (TIFFGetField(tiff, tag, &short_count, &values)) {
        *count = short_count;
    }
    return *count ? values : NULL;
}

const char *tiff_text(TIFF *tiff, uint32_t tag) {
    uint32_t count;
    const char *string = tiff_array(tiff, tag, TIFF_ASCII, &count);
    return string && memchr(string, 0, count) ? string : NULL;
}

bool tiff_set_array(TIFF *tiff, uint32_t tag, TIFFDataType type, size_t count, const void *values) {
    if (!values || !count) return true;
    const TIFFFieldInfo definition = {tag, TIFF_VARIABLE2, TIFF_VARIABLE2, type, FIELD_CUSTOM, true, true, "Private"};
    if (!TIFFFindField(tiff, tag, TIFF_ANY) && TIFFMergeFieldInfo(tiff, &definition, 1)) return false;
    return TIFFFieldPassCount(TIFFFindField(tiff, tag, TIFF_ANY)) ? TIFFSetField(tiff, tag, (uint32_t)count, values)
                                                                  : TIFFSetField(tiff, tag, values);
}

bool tiff_set_text(TIFF *tiff, uint32_t tag, const char *string) {
    return !string || tiff_set_array(tiff, tag, TIFF_ASCII, strlen(string) + 1, string);
}

fv_status read_carried_tags(TIFF *tiff, const carried_tag tags[], size_t count, fv_description *description) {
    for (const carried_tag *row = tags; row < tags + count; row++) {
        uint32_t length;
        const char *values = tiff_array(tiff, row->tag, row->type, &length);
        if (!values) continue;
        const size_t size =
            row->type == TIFF_ASCII ? strnlen(values, length) : (size_t)TIFFDataWidth(row->type) * length;
        FV_TRY(fv_metadata_set(description, row->key, values, size));
    }
    return FV_OK;
}

bool write_carried_tags(TIFF *tiff, const carried_tag tags[], size_t count, const fv_description *description) {
    for (const carried_tag *row = tags; row < tags + count; row++) {
        const fv_metadata *item = fv_metadata_find(description, row->key);
        const size_t length = item ? item->size / (size_t)TIFFDataWidth(row->type) + (row->type == TIFF_ASCII) : 0;
        if (item && !tiff_set_array(tiff, row->tag, row->type, length, item->data)) return false;
    }
    return true;
}

uint16_t tiff_sample_format(fv_dtype dtype) {
    if (FV_TYPE(dtype) & FV_FLOAT_TYPES) return SAMPLEFORMAT_IEEEFP;
    return FV_TYPE(dtype) & FV_SIGNED_TYPES ? SAMPLEFORMAT_INT : SAMPLEFORMAT_UINT;
}
