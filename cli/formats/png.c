/* PNG, through libpng, which reports errors by longjmp(). */
#include "file.h"
#include "pixels.h"
#include "text/progress.h"

#include <errno.h>
#include <png.h>
#include <unistd.h>
#include <zlib.h>

typedef struct codec {
    data_file *file;
    FILE *stream;
    png_structp png;
    png_infop info;
    png_bytep row;
} codec;

static void on_error(png_structp png, png_const_charp message) {
    fv_set_error("%s", message);
    png_longjmp(png, 1);
}

/* Most warnings are about chunks that hold no pixels, or that libpng reads correctly all the same. */
static void on_warning(png_structp png, png_const_charp message) {
    static const char *const damage[] = {"tRNS: CRC error", "IDAT: incorrect data check"};
    for (size_t i = 0; i < FV_COUNT(damage); i++)
        if (strcmp(message, damage[i]) == 0) png_error(png, message);
}

static void read_bytes(png_structp png, png_bytep bytes, size_t count) {
    FILE *stream = png_get_io_ptr(png);
    if (fread(bytes, 1, count, stream) != count)
        png_error(png, ferror(stream) ? strerror(errno) : "the file is truncated");
}

static void write_bytes(png_structp png, png_bytep bytes, size_t count) {
    if (fwrite(bytes, 1, count, png_get_io_ptr(png)) != count) png_error(png, strerror(errno));
}

/* All that changes before a longjmp() lies in the caller's `self`, so nothing need be volatile. */
static fv_status guarded(codec *self, fv_status (*step)(codec *)) {
    self->info = self->png ? png_create_info_struct(self->png) : NULL;
    if (!self->info) return fv_out_of_memory();
    if (setjmp(png_jmpbuf(self->png))) return FV_ERROR_IO;
    png_set_user_limits(self->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* the format's; libpng's are a million */
    return step(self);
}

static void use_host_byte_order(png_structp png) {
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(png);
}

/* Of the optional chunks only transparency and Exif are read: libpng would unpack and keep gigabytes of comments. */
static void read_header(const codec *self) {
    png_set_read_fn(self->png, self->stream, read_bytes);
    png_set_keep_unknown_chunks(self->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(self->png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(self->png, self->info);
}

/* Palettes, transparent colours and depths below 8 will be expanded. Asking libpng for the outcome would make it
 * allocate its rows, whose size has not been checked yet. */
static fv_status describe(codec *self) {
    data_file *file = self->file;
    read_header(self);
    const int colour = png_get_color_type(self->png, self->info);
    const bool has_alpha = (colour & PNG_COLOR_MASK_ALPHA) || png_get_valid(self->png, self->info, PNG_INFO_tRNS);
    file->dtype = png_get_bit_depth(self->png, self->info) == 16 ? FV_U16 : FV_U8;
    file->shape =
        image_shape(1, png_get_image_height(self->png, self->info), png_get_image_width(self->png, self->info),
                    (colour & PNG_COLOR_MASK_COLOR ? 3 : 1) + has_alpha);
    file->decoder_bytes = 3 * image_row_bytes(file); /* libpng's two rows, and ours */
    png_bytep exif = NULL;
    png_uint_32 exif_size = 0;
    if (png_get_eXIf_1(self->png, self->info, &exif_size, &exif)) file->orientation = exif_orientation(exif, exif_size);
    return FV_OK;
}

/* Each interlace pass adds its pixels to the rows in the store. */
static fv_status read_rows(codec *self) {
    const data_file *file = self->file;
    read_header(self);
    png_set_expand(self->png);
    use_host_byte_order(self->png);
    const int passes = png_set_interlace_handling(self->png);
    png_read_update_info(self->png, self->info);
    const int64_t height = file->shape.dims[IMAGE_ROW];
    FV_REQUIRE(png_get_rowbytes(self->png, self->info) == image_row_bytes(file), "the file changed while it was read");
    self->row = allocate(image_row_bytes(file), 1);
    for (int pass = 0; pass < passes; pass++) {
        for (int64_t y = 0; y < height; y++) {
            const fv_region box = image_row(file, 0, 0, y);
            const bool has_pixels = passes == 1 || PNG_ROW_IN_INTERLACE_PASS(y, pass);
            if (has_pixels && pass > 0) FV_TRY(file_read(file, &box, self->row));
            png_read_row(self->png, self->row, NULL);
            if (has_pixels) FV_TRY(file_write(file, &box, self->row));
            progress_show((double)(pass * height + y) / (double)(passes * height));
        }
    }
    return FV_OK;
}

static fv_status with_reader(data_file *file, fv_status (*step)(codec *)) {
    codec self = {.file = file, .stream = fopen(file->source, "rb")};
    if (!self.stream) return fv_fail(FV_ERROR_IO, "%s", strerror(errno));
    self.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
    const fv_status status = guarded(&self, step);
    png_destroy_read_struct(&self.png, &self.info, NULL);
    fclose(self.stream);
    free(self.row);
    return status;
}

static fv_status open_png(data_file *file) { return with_reader(file, describe); }
static fv_status decode_png(data_file *file) { return with_reader(file, read_rows); }

static fv_status write_rows(codec *self) {
    static const int colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    const data_file *file = self->file;
    const int64_t *extents = file->shape.dims;
    png_set_write_fn(self->png, self->stream, write_bytes, NULL);
    png_set_IHDR(self->png, self->info, (png_uint_32)extents[IMAGE_COLUMN], (png_uint_32)extents[IMAGE_ROW],
                 8 * (int)fv_dtype_size(file->dtype), colour_types[extents[IMAGE_SAMPLE] - 1], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    /* Searching filters and matches would take longer than the network does, and gains little on photographs. */
    png_set_filter(self->png, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
    png_set_compression_strategy(self->png, Z_RLE);
    png_set_compression_buffer_size(self->png, 1 << 18);
    png_write_info(self->png, self->info);
    use_host_byte_order(self->png);

    self->row = allocate(image_row_bytes(file), 1);
    for (int64_t y = 0; y < extents[IMAGE_ROW]; y++) {
        const fv_region box = image_row(file, 0, 0, y);
        FV_TRY(file_read(file, &box, self->row));
        png_write_row(self->png, self->row);
        progress_show((double)y / (double)extents[IMAGE_ROW]);
    }
    png_write_end(self->png, NULL);
    return FV_OK;
}

static fv_status encode_png(data_file *file) {
    codec self = {.file = file, .stream = fdopen(dup(fv_draft_descriptor(file->draft)), "wb")};
    if (!self.stream) return fv_fail(FV_ERROR_IO, "%s", strerror(errno));
    self.png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
    fv_status status = guarded(&self, write_rows);
    png_destroy_write_struct(&self.png, &self.info);
    if (fclose(self.stream) != 0 && status == FV_OK) status = fv_fail(FV_ERROR_IO, "%s", strerror(errno));
    free(self.row);
    return status;
}

const file_format png_format = {
    .is_image = true,
    .types = FV_TYPE(FV_U8) | FV_TYPE(FV_U16),
    .most_channels = 4,
    .most_pages = 1,
    .longest_side = PNG_UINT_31_MAX,
    .open = open_png,
    .decode = decode_png,
    .encode = encode_png,
};
