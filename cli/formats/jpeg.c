/* JPEG input, through libjpeg, whose error handler must not return. */
#include "file.h"
#include "pixels.h"
#include "text/progress.h"
#include "text/text.h"

#include <errno.h>
#include <jpeglib.h>
#include <setjmp.h>

#include <jerror.h> /* after jpeglib.h, which it needs */

enum { EXIF_MARKER = JPEG_APP0 + 1 };
/* A scan of a few bytes can cost a pass over the whole image. Encoders write about ten. */
enum { MOST_SCANS = 500 };

typedef struct decoder {
    data_file *file;
    FILE *stream;
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf on_error;
    bool is_decoding, skipped_bytes;
    JSAMPLE *row;
} decoder;

static void fail(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    fv_set_error("%s", jpeg->err->msg_code == JWRN_JPEG_EOF ? "the file is truncated" : message);
    longjmp(((decoder *)jpeg->client_data)->on_error, 1);
}

/* libjpeg only warns of lost pixels, and fills them with grey. The warnings let through here prove no loss, though
 * bytes left over after a scan may be either a camera's padding or a sign that decoding went astray. */
static void on_message(j_common_ptr jpeg, int level) {
    decoder *self = jpeg->client_data;
    const int code = jpeg->err->msg_code;
    if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL) return;
    if (code != JWRN_EXTRANEOUS_DATA) fail(jpeg);
    if (self->is_decoding) self->skipped_bytes = true;
}

static void limit_scans(j_common_ptr jpeg) {
    decoder *self = jpeg->client_data;
    if (self->jpeg.input_scan_number <= MOST_SCANS) return;
    fv_set_error("it has over %d scans", MOST_SCANS);
    longjmp(self->on_error, 1);
}

static int find_orientation(jpeg_saved_marker_ptr marker) {
    static const char header[6] = "Exif";
    for (; marker; marker = marker->next)
        if (marker->data_length >= sizeof header && memcmp(marker->data, header, sizeof header) == 0)
            return exif_orientation(marker->data + sizeof header, marker->data_length - sizeof header);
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

static fv_status read_rows(decoder *self) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    const fv_shape shape = shape_of(jpeg);
    FV_REQUIRE(fv_shape_equal(&shape, &self->file->shape), "the file changed while it was read");
    self->is_decoding = true;
    jpeg_start_decompress(jpeg);
    self->row = allocate(jpeg->output_width, (size_t)jpeg->output_components);
    while (jpeg->output_scanline < jpeg->output_height) {
        const fv_region box = image_row(self->file, 0, 0, jpeg->output_scanline);
        jpeg_read_scanlines(jpeg, &self->row, 1);
        if (jpeg->out_color_space == JCS_CMYK) /* Adobe's files store the inks inverted */
            cmyk_to_rgb(self->row, FV_U8, jpeg->output_width, jpeg->saw_Adobe_marker);
        FV_TRY(file_write(self->file, &box, self->row));
        progress_show((double)jpeg->output_scanline / jpeg->output_height);
    }
    jpeg_finish_decompress(jpeg);
    if (self->skipped_bytes) notice("%s may be damaged: some bytes of its pixels were left over", self->file->path);
    return FV_OK;
}

/* All that changes before a longjmp() lies in the caller's `self`, so nothing need be volatile. */
static fv_status guarded(decoder *self, fv_status (*step)(decoder *)) {
    if (setjmp(self->on_error)) return FV_ERROR_IO;
    jpeg_create_decompress(&self->jpeg);
    self->jpeg.progress = &self->progress;
    jpeg_stdio_src(&self->jpeg, self->stream);
    jpeg_save_markers(&self->jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(&self->jpeg, TRUE);
    return step(self);
}

static fv_status with_decoder(data_file *file, fv_status (*step)(decoder *)) {
    decoder self = {.file = file, .stream = fopen(file->source, "rb")};
    if (!self.stream) return fv_fail(FV_ERROR_IO, "%s", strerror(errno));
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.jpeg.client_data = &self;
    self.errors.error_exit = fail;
    self.errors.emit_message = on_message;
    self.progress.progress_monitor = limit_scans;
    const fv_status status = guarded(&self, step);
    jpeg_destroy_decompress(&self.jpeg);
    fclose(self.stream);
    free(self.row);
    return status;
}

static fv_status open_jpeg(data_file *file) { return with_decoder(file, describe); }
static fv_status decode_jpeg(data_file *file) { return with_decoder(file, read_rows); }

const file_format jpeg_format = {.is_image = true, .open = open_jpeg, .decode = decode_jpeg};
