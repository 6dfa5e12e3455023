/* JPEG, through libjpeg, whose error handler must not return. */
#include "common/photo.h"

#include <jpeglib.h>
#include <math.h>
#include <setjmp.h>

#include <jerror.h> /* after jpeglib.h, which it needs */

enum { EXIF_MARKER = JPEG_APP0 + 1, PROFILE_MARKER = JPEG_APP0 + 2, MOST_MARKER_BYTES = 65533 };
enum { PER_INCH = 1, PER_CENTIMETRE = 2 };
/* A scan of a few bytes can cost a pass over the whole image. Encoders write about ten. */
enum { MOST_SCANS = 500 };
/* From this quality on, colour keeps its full resolution. */
enum { USUAL_QUALITY = 95, SHARP_QUALITY = 90 };

/* What the markers of metadata start with. Several pictures in one file are a photograph and its previews. */
static const char exif_prefix[6] = "Exif", xmp_prefix[] = "http://ns.adobe.com/xap/1.0/", previews_prefix[] = "MPF";

typedef struct jpeg_file {
    union {
        struct jpeg_common_struct common;
        struct jpeg_decompress_struct decoder;
        struct jpeg_compress_struct encoder;
    };
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    struct jpeg_destination_mgr destination;
    jmp_buf on_error;

    const fv_read_request *source;
    FILE *stream;
    bool is_decoding, skipped_bytes, has_previews;
    JSAMPLE *inks; /* a row of CMYK */

    const fv_write_request *target;
    uint64_t position;
    JOCTET buffer[1 << 16];
} jpeg_file;

typedef struct rows {
    fv_span span;
    JSAMPLE *samples;
} rows;

static void fail(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    fv_set_error("%s", jpeg->err->msg_code == JWRN_JPEG_EOF ? "the file is truncated" : message);
    longjmp(((jpeg_file *)jpeg)->on_error, 1);
}

/* libjpeg only warns of lost pixels, and fills them with grey. The warnings let through here prove no loss, though
 * bytes left over after a scan may be either a camera's padding or a sign that decoding went astray. */
static void on_message(j_common_ptr jpeg, int level) {
    jpeg_file *file = (jpeg_file *)jpeg;
    const int code = jpeg->err->msg_code;
    if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
        code == JWRN_BOGUS_ICC)
        return;
    if (code != JWRN_EXTRANEOUS_DATA) fail(jpeg);
    if (file->is_decoding) file->skipped_bytes = true;
}

/* All that changes before a longjmp() lies behind the arguments, so nothing need be volatile. */
static fv_status guarded(jpeg_file *file, fv_status (*step)(jpeg_file *, void *), void *argument) {
    if (setjmp(file->on_error)) return FV_ERROR_IO;
    return step(file, argument);
}

static fv_status allocate(void **opened) {
    jpeg_file *file = *opened = calloc(1, sizeof *file);
    if (!file) return fv_out_of_memory();
    file->common.err = jpeg_std_error(&file->errors);
    file->errors.error_exit = fail;
    file->errors.emit_message = on_message;
    return FV_OK;
}

static void close_jpeg(void *opened) {
    jpeg_file *file = opened;
    jpeg_destroy(&file->common);
    if (file->stream) fclose(file->stream);
    free(file->inks);
    free(file);
}

/* ---- Reading ---- */

static bool recognises(const uint8_t *start, size_t size) { return size >= 3 && memcmp(start, "\xFF\xD8\xFF", 3) == 0; }

static void limit_scans(j_common_ptr jpeg) {
    jpeg_file *file = (jpeg_file *)jpeg;
    if (file->decoder.input_scan_number <= MOST_SCANS) return;
    fv_set_error("it has over %d scans", MOST_SCANS);
    longjmp(file->on_error, 1);
}

static bool starts_with(jpeg_saved_marker_ptr marker, const char *prefix, size_t size) {
    return marker->data_length >= size && memcmp(marker->data, prefix, size) == 0;
}

static fv_status take_metadata(jpeg_file *file, fv_description *description) {
    struct jpeg_decompress_struct *jpeg = &file->decoder;
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        file->has_previews |= starts_with(marker, previews_prefix, sizeof previews_prefix);
        if (starts_with(marker, exif_prefix, sizeof exif_prefix) && !fv_metadata_find(description, "exif"))
            FV_TRY(photo_set_exif(description, marker->data, marker->data_length));
        if (starts_with(marker, xmp_prefix, sizeof xmp_prefix))
            FV_TRY(fv_metadata_set(description, "xmp", marker->data + sizeof xmp_prefix,
                                   marker->data_length - sizeof xmp_prefix));
    }
    const double units_an_inch = jpeg->density_unit == PER_INCH ? 1 : jpeg->density_unit == PER_CENTIMETRE ? 2.54 : 0;
    photo_set_density(description, FV_AXIS_X, jpeg->X_density * units_an_inch);
    photo_set_density(description, FV_AXIS_Y, jpeg->Y_density * units_an_inch);
    JOCTET *profile = NULL;
    unsigned size = 0;
    if (jpeg->out_color_space == JCS_CMYK || !jpeg_read_icc_profile(jpeg, &profile, &size)) return FV_OK;
    const fv_status status = fv_metadata_set(description, "icc", profile, size);
    free(profile);
    return status;
}

static fv_status read_header(jpeg_file *file, void *description) {
    struct jpeg_decompress_struct *jpeg = &file->decoder;
    jpeg_create_decompress(jpeg);
    file->progress.progress_monitor = limit_scans;
    jpeg->progress = &file->progress;
    jpeg_stdio_src(jpeg, file->stream);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_save_markers(jpeg, PROFILE_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    const int channels = jpeg->out_color_space == JCS_CMYK ? 3 : jpeg->num_components;
    FV_REQUIRE(channels == 1 || channels == 3, "it has %d components, which are no known colours", channels);
    photo_describe(description, FV_U8, jpeg->image_height, jpeg->image_width, channels);
    return take_metadata(file, description);
}

static fv_status open_jpeg(const fv_read_request *request, fv_description *description, fv_access *access,
                           void **opened) {
    FV_TRY(allocate(opened));
    jpeg_file *file = *opened;
    file->source = request;
    if (!(file->stream = fv_open_stream(request->path, "r"))) return fv_fail_io("open", request->path);
    FV_TRY(guarded(file, read_header, description));
    *access = photo_rows(description);
    /* No row of a progressive file is complete before the last scan, so libjpeg holds every coefficient. */
    for (int i = 0; jpeg_has_multiple_scans(&file->decoder) && i < file->decoder.num_components; i++) {
        const jpeg_component_info *component = &file->decoder.comp_info[i];
        access->codec_bytes += sizeof(JBLOCK) * component->width_in_blocks * component->height_in_blocks;
    }
    return FV_OK;
}

/* Without a profile. Adobe's files store the inks inverted. */
static void mix_inks(const jpeg_file *file, JSAMPLE *colours) {
    const unsigned flip = file->decoder.saw_Adobe_marker ? 0 : MAXJSAMPLE;
    const JSAMPLE *inks = file->inks;
    for (JDIMENSION x = 0; x < file->decoder.output_width; x++, inks += 4)
        for (int c = 0; c < 3; c++) *colours++ = (JSAMPLE)(((inks[c] ^ flip) * (inks[3] ^ flip) + 127) / MAXJSAMPLE);
}

static bool is_followed_by_a_frame(const jpeg_file *file) {
    const struct jpeg_source_mgr *rest = file->decoder.src;
    uint8_t start[3];
    const size_t held = (size_t)fv_min(sizeof start, (int64_t)rest->bytes_in_buffer);
    memcpy(start, rest->next_input_byte, held);
    return recognises(start, held + fread(start + held, 1, sizeof start - held, file->stream));
}

static fv_status read_rows(jpeg_file *file, void *argument) {
    const rows *wanted = argument;
    struct jpeg_decompress_struct *jpeg = &file->decoder;
    const bool has_inks = jpeg->out_color_space == JCS_CMYK;
    file->is_decoding = true;
    if (!wanted->span.begin) jpeg_start_decompress(jpeg);
    if (has_inks && !file->inks && !(file->inks = calloc(jpeg->output_width, 4))) return fv_out_of_memory();
    for (JSAMPLE *row = wanted->samples; jpeg->output_scanline < wanted->span.end;
         row += (size_t)jpeg->output_width * (has_inks ? 3 : jpeg->output_components)) {
        jpeg_read_scanlines(jpeg, has_inks ? &file->inks : &row, 1);
        if (has_inks) mix_inks(file, row);
    }
    if (jpeg->output_scanline < jpeg->output_height) return FV_OK;
    jpeg_finish_decompress(jpeg);
    if (file->skipped_bytes)
        file->source->notice(file->source, "it may be damaged: some bytes of its pixels were left over");
    FV_REQUIRE(file->has_previews || !is_followed_by_a_frame(file), FV_SEVERAL_FRAMES);
    return FV_OK;
}

static fv_status read_jpeg(void *opened, const fv_region *box, void *dense) {
    return guarded(opened, read_rows, &(rows){box->spans[PHOTO_ROWS], dense});
}

/* ---- Writing ---- */

static void write_buffer(jpeg_file *file, size_t count) {
    if (fv_write_at(file->target->descriptor, file->target->path, file->buffer, count, file->position) != FV_OK)
        longjmp(file->on_error, 1);
    file->position += count;
    file->destination.next_output_byte = file->buffer;
    file->destination.free_in_buffer = sizeof file->buffer;
}

static void start_buffer(j_compress_ptr jpeg) { write_buffer((jpeg_file *)jpeg, 0); }

static boolean empty_buffer(j_compress_ptr jpeg) {
    write_buffer((jpeg_file *)jpeg, sizeof((jpeg_file *)jpeg)->buffer);
    return TRUE;
}

static void end_buffer(j_compress_ptr jpeg) {
    write_buffer((jpeg_file *)jpeg, sizeof((jpeg_file *)jpeg)->buffer - jpeg->dest->free_in_buffer);
}

static fv_status write_marker(j_compress_ptr jpeg, const char *prefix, size_t size, const fv_metadata *item) {
    if (!item) return FV_OK;
    FV_REQUIRE(size + item->size <= MOST_MARKER_BYTES,
               "its %s has %zu bytes, more than a JPEG holds; use .png or .tif, or give --no-metadata", item->key,
               item->size);
    jpeg_write_m_header(jpeg, EXIF_MARKER, (unsigned)(size + item->size));
    for (size_t i = 0; i < size; i++) jpeg_write_m_byte(jpeg, prefix[i]);
    for (size_t i = 0; i < item->size; i++) jpeg_write_m_byte(jpeg, ((const uint8_t *)item->data)[i]);
    return FV_OK;
}

static fv_status write_header(jpeg_file *file, void *argument) {
    const fv_description *description = argument;
    struct jpeg_compress_struct *jpeg = &file->encoder;
    const int quality = file->target->quality ? file->target->quality : USUAL_QUALITY;
    jpeg_create_compress(jpeg);
    file->destination = (struct jpeg_destination_mgr){NULL, 0, start_buffer, empty_buffer, end_buffer};
    jpeg->dest = &file->destination;
    jpeg->image_height = (JDIMENSION)description->shape.dims[PHOTO_ROWS];
    jpeg->image_width = (JDIMENSION)description->shape.dims[PHOTO_COLUMNS];
    jpeg->input_components = (int)description->shape.dims[PHOTO_CHANNELS];
    jpeg->in_color_space = jpeg->input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    if (quality >= SHARP_QUALITY) jpeg->comp_info->h_samp_factor = jpeg->comp_info->v_samp_factor = 1;
    const double across = round(photo_density(description, FV_AXIS_X)),
                 down = round(photo_density(description, FV_AXIS_Y));
    if (fmin(across, down) >= 1 && fmax(across, down) <= UINT16_MAX) {
        jpeg->density_unit = PER_INCH;
        jpeg->X_density = (UINT16)across;
        jpeg->Y_density = (UINT16)down;
    }
    jpeg_start_compress(jpeg, TRUE);
    FV_TRY(write_marker(jpeg, exif_prefix, sizeof exif_prefix, fv_metadata_find(description, "exif")));
    FV_TRY(write_marker(jpeg, xmp_prefix, sizeof xmp_prefix, fv_metadata_find(description, "xmp")));
    const fv_metadata *profile = fv_metadata_find(description, "icc");
    if (profile && profile->size) jpeg_write_icc_profile(jpeg, profile->data, (unsigned)profile->size);
    return FV_OK;
}

static fv_status create_jpeg(const fv_write_request *request, const fv_description *description, fv_access *access,
                             void **made) {
    FV_TRY(photo_check(request, description, 3, JPEG_MAX_DIMENSION));
    FV_REQUIRE(description->shape.dims[PHOTO_CHANNELS] != 2, "a JPEG has 1 or 3 channels, not 2; use .png or .tif");
    FV_REQUIRE(description->content != FV_LABELS, "a JPEG would change the labels; use .png or .tif");
    FV_TRY(allocate(made));
    ((jpeg_file *)*made)->target = request;
    *access = photo_rows(description);
    return guarded(*made, write_header, (void *)description);
}

static fv_status write_rows(jpeg_file *file, void *argument) {
    const rows *given = argument;
    struct jpeg_compress_struct *jpeg = &file->encoder;
    for (JSAMPLE *row = given->samples; jpeg->next_scanline < given->span.end;
         row += (size_t)jpeg->image_width * jpeg->input_components)
        jpeg_write_scanlines(jpeg, &row, 1);
    if (jpeg->next_scanline == jpeg->image_height) jpeg_finish_compress(jpeg);
    return FV_OK;
}

static fv_status write_jpeg(void *made, int level, const fv_region *box, const void *dense) {
    (void)level;
    return guarded(made, write_rows, &(rows){box->spans[PHOTO_ROWS], (JSAMPLE *)dense});
}

FV_PLUGIN(registrar) {
    return fv_register_format(registrar, FV_FORMAT(.name = "jpeg", .extensions = ".jpg .jpeg", .recognises = recognises,
                                                   .flags = PHOTO_FLAGS, .open = open_jpeg, .read = read_jpeg,
                                                   .axes = "YXC", .types = FV_TYPE(FV_U8), .create = create_jpeg,
                                                   .write = write_jpeg, .close = close_jpeg));
}
