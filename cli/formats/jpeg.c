/* JPEG input, through libjpeg, whose error handler must not return. */
#include "file.h"
#include "text/progress.h"

#include <errno.h>
#include <jpeglib.h>
#include <setjmp.h>

#include <jerror.h> /* after jpeglib.h, which it needs */

enum { EXIF_MARKER = JPEG_APP0 + 1, EXIF_ORIENTATION_TAG = 0x112, EXIF_ENTRY_BYTES = 12 };

typedef struct decoder {
    data_file *file;
    FILE *stream;
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    jmp_buf on_error;
    JSAMPLE *row;
} decoder;

static void fail(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    fv_set_error("%s", jpeg->err->msg_code == JWRN_JPEG_EOF ? "the file is truncated" : message);
    longjmp(((decoder *)jpeg->client_data)->on_error, 1);
}

/* libjpeg only warns of lost pixels, and fills them with grey. The warnings let through here lose none. */
static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                          code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) fail(jpeg);
}

/* Exif holds a TIFF header and directory. What lies past its end reads as 0. */
static uint64_t exif_number(const JOCTET *tiff, uint64_t size, uint64_t offset, unsigned bytes) {
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes && offset + bytes <= size; i++)
        value = value << 8 | tiff[offset + (tiff[0] == 'M' ? i : bytes - 1 - i)];
    return value;
}

static int find_orientation(jpeg_saved_marker_ptr marker) {
    static const char header[6] = "Exif";
    for (; marker; marker = marker->next) {
        if (marker->data_length < sizeof header || memcmp(marker->data, header, sizeof header) != 0) continue;
        const JOCTET *tiff = marker->data + sizeof header;
        const uint64_t size = marker->data_length - sizeof header, directory = exif_number(tiff, size, 4, 4);
        for (uint64_t i = 0; i < exif_number(tiff, size, directory, 2); i++) {
            const uint64_t entry = directory + 2 + i * EXIF_ENTRY_BYTES;
            if (exif_number(tiff, size, entry, 2) == EXIF_ORIENTATION_TAG)
                return (int)exif_number(tiff, size, entry + 8, 2);
        }
    }
    return 0;
}

static fv_shape shape_of(const struct jpeg_decompress_struct *jpeg) {
    return image_shape(1, jpeg->image_height, jpeg->image_width,
                       jpeg->out_color_space == JCS_CMYK ? 3 : jpeg->num_components);
}

static fv_status describe(decoder *self) {
    data_file *file = self->file;
    file->dtype = FV_U8;
    file->shape = shape_of(&self->jpeg);
    file->orientation = find_orientation(self->jpeg.marker_list);
    /* No row of a progressive file is complete before the last scan, so libjpeg holds every coefficient. */
    for (int i = 0; jpeg_has_multiple_scans(&self->jpeg) && i < self->jpeg.num_components; i++) {
        const jpeg_component_info *component = &self->jpeg.comp_info[i];
        file->decoder_bytes += sizeof(JBLOCK) * component->width_in_blocks * component->height_in_blocks;
    }
    return FV_OK;
}

/* In place. Adobe's files store the inks inverted. */
static void cmyk_to_rgb(JSAMPLE *row, size_t width, bool inverted) {
    const int flip = inverted ? 0 : MAXJSAMPLE;
    for (size_t x = 0; x < width; x++) {
        const int light = row[4 * x + 3] ^ flip;
        for (size_t c = 0; c < 3; c++)
            row[3 * x + c] = (JSAMPLE)(((row[4 * x + c] ^ flip) * light + MAXJSAMPLE / 2) / MAXJSAMPLE);
    }
}

static fv_status read_rows(decoder *self) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    const fv_shape shape = shape_of(jpeg);
    FV_REQUIRE(fv_shape_equal(&shape, &self->file->shape), "the file changed while it was read");
    jpeg_start_decompress(jpeg);
    self->row = allocate(jpeg->output_width, (size_t)jpeg->output_components);
    while (jpeg->output_scanline < jpeg->output_height) {
        const fv_region box = image_row(self->file, 0, 0, jpeg->output_scanline);
        jpeg_read_scanlines(jpeg, &self->row, 1);
        if (jpeg->out_color_space == JCS_CMYK) cmyk_to_rgb(self->row, jpeg->output_width, jpeg->saw_Adobe_marker);
        FV_TRY(file_write(self->file, &box, self->row));
        progress_show((double)jpeg->output_scanline / jpeg->output_height);
    }
    return FV_OK;
}

static fv_status guarded(decoder *self, fv_status (*step)(decoder *)) {
    if (setjmp(self->on_error)) return FV_ERROR_IO;
    jpeg_create_decompress(&self->jpeg);
    jpeg_stdio_src(&self->jpeg, self->stream);
    jpeg_save_markers(&self->jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(&self->jpeg, TRUE);
    return step(self);
}

static fv_status with_decoder(data_file *file, fv_status (*step)(decoder *)) {
    decoder self = {.file = file, .stream = fopen(file->path, "rb")};
    if (!self.stream) return fv_fail(FV_ERROR_IO, "%s", strerror(errno));
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.jpeg.client_data = &self;
    self.errors.error_exit = fail;
    self.errors.emit_message = on_message;
    const fv_status status = guarded(&self, step);
    jpeg_destroy_decompress(&self.jpeg);
    fclose(self.stream);
    free(self.row);
    return status;
}

static fv_status open_jpeg(data_file *file) { return with_decoder(file, describe); }
static fv_status decode_jpeg(data_file *file) { return with_decoder(file, read_rows); }

const file_format jpeg_format = {.is_image = true, .open = open_jpeg, .decode = decode_jpeg};
