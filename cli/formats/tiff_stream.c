#include "tiff_stream.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static tmsize_t read_bytes(thandle_t handle, void *bytes, tmsize_t count) {
    return read(((tiff_stream *)handle)->descriptor, bytes, (size_t)count);
}

static tmsize_t write_bytes(thandle_t handle, void *bytes, tmsize_t count) {
    tiff_stream *stream = handle;
    for (tmsize_t done = 0, written; done < count; done += written) {
        written = write(stream->descriptor, (char *)bytes + done, (size_t)(count - done));
        if (written > 0) continue;
        stream->write_error = written ? errno : ENOSPC;
        return -1;
    }
    return count;
}

static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    return (toff_t)lseek(((tiff_stream *)handle)->descriptor, (off_t)offset, origin);
}

static toff_t size_of(thandle_t handle) {
    struct stat facts;
    return fstat(((tiff_stream *)handle)->descriptor, &facts) == 0 ? (toff_t)facts.st_size : 0;
}

static int keep_open(thandle_t handle) {
    (void)handle;
    return 0;
}

static int map(thandle_t handle, void **start, toff_t *size) {
    tiff_stream *stream = handle;
    *size = size_of(handle);
    *start = mmap(NULL, *size, PROT_READ, MAP_SHARED, stream->descriptor, 0);
    if (*start == MAP_FAILED) return false;
    stream->mapping = *start;
    stream->size = *size;
    return true;
}

static void unmap(thandle_t handle, void *start, toff_t size) {
    (void)handle;
    munmap(start, size);
}

void tiff_release_pages(const tiff_stream *stream) {
    if (stream->mapping) madvise(stream->mapping, stream->size, MADV_DONTNEED);
}

/* libtiff's handlers are global, so what they find is too. */
static char message[256];
static bool lost_pixels;

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

/* These codecs report damage, often as a mere warning, and then make up the pixels and succeed. */
static bool is_lenient_codec(const char *module) {
    static const char *const modules[] = {"JPEGLib", "Fax3Decode", "Fax4Decode", "PackBitsDecode"};
    for (size_t i = 0; module && i < FV_COUNT(modules); i++)
        if (starts_with(module, modules[i])) return true;
    return false;
}

FV_PRINTF(2, 0) static void on_error(const char *module, const char *format, va_list values) {
    if (lost_pixels) return;
    vsnprintf(message, sizeof message, format, values);
    lost_pixels = is_lenient_codec(module);
}

/* An image whose palette cannot be read would be taken as grey. */
FV_PRINTF(2, 0) static void on_warning(const char *module, const char *format, va_list values) {
    char text[sizeof message];
    vsnprintf(text, sizeof text, format, values);
    const bool lost_palette = starts_with(text, "IO error") && strcasestr(text, "ColorMap");
    if (lost_pixels || !(is_lenient_codec(module) || lost_palette || starts_with(text, "Improper JPEG"))) return;
    memcpy(message, text, sizeof message);
    lost_pixels = true;
}

fv_status tiff_check(const tiff_stream *stream, bool succeeded) {
    if (stream->write_error) return fv_fail(FV_ERROR_IO, "%s", strerror(stream->write_error));
    return succeeded && !lost_pixels ? FV_OK : fv_fail(FV_ERROR_IO, "damaged or unsupported TIFF (%s)", message);
}

fv_status tiff_open(tiff_stream *stream, int descriptor, const char *mode) {
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(on_warning);
    snprintf(message, sizeof message, "no reason is given");
    lost_pixels = false;
    *stream = (tiff_stream){.descriptor = descriptor};
    stream->tiff = TIFFClientOpen("TIFF", mode, stream, read_bytes, write_bytes, seek, keep_open, size_of, map, unmap);
    return tiff_check(stream, stream->tiff != NULL);
}

void tiff_close(tiff_stream *stream) {
    if (stream->tiff) TIFFClose(stream->tiff);
}

uint16_t tiff_sample_format(fv_dtype dtype) {
    if (FV_TYPE(dtype) & FV_FLOAT_TYPES) return SAMPLEFORMAT_IEEEFP;
    return FV_TYPE(dtype) & FV_SIGNED_TYPES ? SAMPLEFORMAT_INT : SAMPLEFORMAT_UINT;
}
