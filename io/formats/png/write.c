#include "codec.h"

#include <libdeflate.h>
#include <math.h>

enum { MOST_CHUNK_BYTES = 1 << 20 };

static void write_bytes(png_structp png, png_bytep bytes, size_t count) {
    if (appender_add(png_get_io_ptr(png), bytes, count) != FV_OK) png_longjmp(png, 1);
}

static void flush_nothing(png_structp png) { (void)png; }

static void put_metadata(const codec *pass, const fv_description *description) {
    const fv_metadata *icc = fv_metadata_find(description, "icc"), *exif = fv_metadata_find(description, "exif"),
                      *xmp = fv_metadata_find(description, "xmp");
    if (icc)
        png_set_iCCP(pass->png, pass->info, "ICC profile", PNG_COMPRESSION_TYPE_BASE, icc->data,
                     (png_uint_32)icc->size);
    if (exif) png_set_eXIf_1(pass->png, pass->info, (png_uint_32)exif->size, (png_bytep)exif->data);
    if (xmp) {
        const png_text text = {PNG_ITXT_COMPRESSION_NONE, XMP_KEYWORD, (png_charp)xmp->data, 0, xmp->size, "", ""};
        png_set_text(pass->png, pass->info, &text, 1);
    }
    const double across = round(photo_density(description, FV_AXIS_X) / METRES_AN_INCH);
    const double down = round(photo_density(description, FV_AXIS_Y) / METRES_AN_INCH);
    if (fmin(across, down) >= 1 && fmax(across, down) <= PNG_UINT_31_MAX)
        png_set_pHYs(pass->png, pass->info, (png_uint_32)across, (png_uint_32)down, PNG_RESOLUTION_METER);
}

static void put_raw_chunks(const codec *pass, const fv_metadata *joined) {
    for (size_t at = 0, size; joined && joined->size - at >= 8; at += 8 + size) {
        const png_byte *chunk = (const png_byte *)joined->data + at;
        if ((size = png_get_uint_32(chunk)) > joined->size - at - 8) return;
        png_write_chunk(pass->png, chunk + 4, chunk + 8, size);
    }
}

static fv_status write_header(codec *pass, png_file *file, void *argument) {
    static const int colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    const fv_description *description = argument;
    const int64_t *extents = file->shape.dims;
    png_set_write_fn(pass->png, &file->output, write_bytes, flush_nothing);
    png_set_IHDR(pass->png, pass->info, (png_uint_32)extents[PHOTO_COLUMNS], (png_uint_32)extents[PHOTO_ROWS],
                 8 * (int)fv_dtype_size(description->dtype), colour_types[extents[PHOTO_CHANNELS] - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    put_metadata(pass, description);
    png_write_info(pass->png, pass->info);
    if (description->content == FV_PICTURE) put_raw_chunks(pass, fv_metadata_find(description, COLOURS_KEY));
    put_raw_chunks(pass, fv_metadata_find(description, TEXT_KEY));
    return FV_OK;
}

fv_status create_png(const fv_write_request *request, const fv_description *description, fv_access *access,
                     void **made) {
    FV_TRY(photo_check(request, description, 4, PNG_UINT_31_MAX));
    png_file *file = *made = calloc(1, sizeof *file);
    if (!file) return fv_out_of_memory();
    *file = (png_file){true, .shape = description->shape, .row_bytes = photo_row_bytes(description),
                       .sample_bytes = fv_dtype_size(description->dtype),
                       .output = {request->descriptor, request->path, request->behind_bytes}};
    *access = photo_rows(description);
    const size_t chunk_bytes = (size_t)access->chunk.dims[PHOTO_ROWS] * (1 + file->row_bytes);
    file->row = calloc(file->row_bytes, 1);
    file->filtered = malloc(chunk_bytes);
    file->coded = malloc(deflate_bound(chunk_bytes));
    if (!file->row || !file->filtered || !file->coded) return fv_out_of_memory();
    return codec_run(file->passes, file, write_header, (void *)description);
}

/* Searching for each row's best filter would take longer than a small network does, and gains little on photographs. */
static void filter_row(const png_file *file, const png_byte *restrict row, const png_byte *restrict above,
                       png_byte *restrict filtered) {
    const size_t count = file->row_bytes;
    *filtered++ = PNG_FILTER_VALUE_UP;
    if (file->sample_bytes == 2 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        for (size_t i = 0; i < count; i++) filtered[i ^ 1] = (png_byte)(row[i] - above[i]);
    else
        for (size_t i = 0; i < count; i++) filtered[i] = (png_byte)(row[i] - above[i]);
}

/* libpng would take several times as long over the checksum. */
static fv_status put_chunk(appender *output, const char *name, const png_byte *bytes, size_t size) {
    png_byte start[8], checksum[4];
    png_save_uint_32(start, (png_uint_32)size);
    memcpy(start + 4, name, 4);
    png_save_uint_32(checksum, libdeflate_crc32(libdeflate_crc32(0, name, 4), bytes, size));
    FV_TRY(appender_add(output, start, sizeof start));
    FV_TRY(appender_add(output, bytes, size));
    return appender_add(output, checksum, sizeof checksum);
}

fv_status write_png(void *made, int level, const fv_region *box, const void *dense) {
    (void)level;
    png_file *file = made;
    const fv_span span = box->spans[PHOTO_ROWS];
    const png_byte *row = dense, *above = file->row;
    size_t size = 0;
    for (int64_t y = span.begin; y < span.end; y++, above = row, row += file->row_bytes, size += 1 + file->row_bytes)
        filter_row(file, row, above, file->filtered + size);
    memcpy(file->row, above, file->row_bytes);
    const bool is_last = span.end == file->shape.dims[PHOTO_ROWS];
    file->bits.checksum = libdeflate_adler32(span.begin ? file->bits.checksum : 1, file->filtered, size);
    const size_t coded = deflate_block(&file->bits, file->filtered, size, is_last, file->coded);
    for (size_t done = 0; done < coded; done += MOST_CHUNK_BYTES)
        FV_TRY(put_chunk(&file->output, "IDAT", file->coded + done,
                         (size_t)fv_min((int64_t)(coded - done), MOST_CHUNK_BYTES)));
    if (!is_last) return FV_OK;
    FV_TRY(put_chunk(&file->output, "IEND", file->coded, 0));
    return appender_flush(&file->output);
}
