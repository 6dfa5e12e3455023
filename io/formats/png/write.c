#include "codec.h"

#include <math.h>
#include <zlib.h>

static void write_bytes(png_structp png, png_bytep bytes, size_t count) {
    codec *pass = png_get_io_ptr(png);
    if (fv_write_at(pass->descriptor, "", bytes, count, pass->position) != FV_OK) png_error(png, strerror(errno));
    pass->position += count;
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

static fv_status write_header(codec *pass, png_file *file, void *argument) {
    static const int colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    const fv_description *description = argument;
    const int64_t *extents = file->shape.dims;
    png_set_write_fn(pass->png, pass, write_bytes, flush_nothing);
    png_set_IHDR(pass->png, pass->info, (png_uint_32)extents[PHOTO_COLUMNS], (png_uint_32)extents[PHOTO_ROWS],
                 8 * (int)fv_dtype_size(description->dtype), colour_types[extents[PHOTO_CHANNELS] - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    put_metadata(pass, description);
    /* Searching filters and matches would take longer than the network does, and gains little on photographs. */
    png_set_filter(pass->png, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
    png_set_compression_strategy(pass->png, Z_RLE);
    png_set_compression_buffer_size(pass->png, 1 << 18);
    png_write_info(pass->png, pass->info);
    codec_use_host_order(pass);
    return FV_OK;
}

fv_status create_png(const fv_write_request *request, const fv_description *description, fv_access *access,
                     void **made) {
    FV_TRY(photo_check(request, description, 4, PNG_UINT_31_MAX));
    png_file *file = *made = calloc(1, sizeof *file);
    if (!file) return fv_out_of_memory();
    *file = (png_file){
        true, {{.descriptor = request->descriptor}}, description->shape, photo_row_bytes(description), NULL, NULL};
    *access = photo_rows(description);
    return codec_run(file->passes, file, write_header, (void *)description);
}

static fv_status write_row(codec *pass, png_file *file, void *row) {
    (void)file;
    png_write_row(pass->png, row);
    return FV_OK;
}

fv_status write_png(void *made, int level, const fv_region *box, const void *dense) {
    (void)level;
    png_file *file = made;
    png_bytep row = (png_bytep)dense;
    for (int64_t y = box->spans[PHOTO_ROWS].begin; y < box->spans[PHOTO_ROWS].end; y++, row += file->row_bytes)
        FV_TRY(codec_run(file->passes, file, write_row, row));
    return FV_OK;
}

static fv_status write_end(codec *pass, png_file *file, void *unused) {
    (void)file, (void)unused;
    png_write_end(pass->png, NULL);
    return FV_OK;
}

fv_status finish_png(void *made) { return codec_run(((png_file *)made)->passes, made, write_end, NULL); }
