/* Each pass of an interlaced file has a reader of its own, so that whole rows come in order and none is held. */
#include "codec.h"

static void read_bytes(png_structp png, png_bytep bytes, size_t count) {
    codec *pass = png_get_io_ptr(png);
    if (count > pass->size - pass->position) png_error(png, "the file is truncated");
    if (fv_read_at(pass->descriptor, "", bytes, count, pass->position) != FV_OK) png_error(png, strerror(errno));
    pass->position += count;
}

/* Comments stay as they are stored: libpng would unpack and keep gigabytes of them. */
static void read_header(codec *pass, bool keeps_metadata) {
    static const png_byte known[] = "eXIf\0iCCP\0pHYs", raw[] = "acTL\0gAMA\0cHRM\0sRGB\0cICP\0tEXt\0zTXt\0iTXt";
    png_set_read_fn(pass->png, pass, read_bytes);
    png_set_compression_buffer_size(pass->png, 1 << 16);
    png_set_keep_unknown_chunks(pass->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    if (keeps_metadata) {
        png_set_keep_unknown_chunks(pass->png, PNG_HANDLE_CHUNK_AS_DEFAULT, known, sizeof known / 5);
        png_set_keep_unknown_chunks(pass->png, PNG_HANDLE_CHUNK_ALWAYS, raw, sizeof raw / 5);
    }
    png_read_info(pass->png, pass->info);
}

static bool starts_with(const png_unknown_chunk *chunk, const char *prefix, size_t size) {
    return chunk->size >= size && memcmp(chunk->data, prefix, size) == 0;
}

/* XMP is an international text with no compression and no language. "Raw profiles" would say what no longer holds. */
static const char xmp_prefix[] = XMP_KEYWORD "\0\0\0\0", stale_prefix[] = "Raw profile";

static const char *key_of(const png_unknown_chunk *chunk) {
    if (strcmp((const char *)chunk->name, "acTL") == 0) return "";
    if (chunk->name[2] != 'X') return COLOURS_KEY;
    const bool is_special =
        starts_with(chunk, XMP_KEYWORD, sizeof XMP_KEYWORD) || starts_with(chunk, stale_prefix, strlen(stale_prefix));
    return is_special ? "" : TEXT_KEY;
}

static fv_status join_chunks(const png_unknown_chunk *chunks, int count, const char *key, fv_description *description) {
    size_t size = 0;
    for (int i = 0; i < count; i++) size += strcmp(key_of(&chunks[i]), key) == 0 ? 8 + chunks[i].size : 0;
    if (!size) return FV_OK;
    png_bytep joined = malloc(size), end = joined;
    if (!joined) return fv_out_of_memory();
    for (const png_unknown_chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        if (strcmp(key_of(chunk), key) != 0) continue;
        png_save_uint_32(end, (png_uint_32)chunk->size);
        memcpy(end + 4, chunk->name, 4);
        if (chunk->size) memcpy(end + 8, chunk->data, chunk->size);
        end += 8 + chunk->size;
    }
    const fv_status status = fv_metadata_set(description, key, joined, size);
    free(joined);
    return status;
}

static fv_status take_raw_chunks(const codec *pass, const fv_read_request *request, fv_description *description) {
    png_unknown_chunkp chunks = NULL;
    const int count = png_get_unknown_chunks(pass->png, pass->info, &chunks);
    for (int i = 0; i < count; i++) {
        const png_unknown_chunk *chunk = &chunks[i];
        if (strcmp((const char *)chunk->name, "acTL") == 0 && chunk->size >= 4 && png_get_uint_32(chunk->data) > 1)
            request->notice(request, "it is animated, and only its first frame is read");
        if (starts_with(chunk, xmp_prefix, sizeof xmp_prefix))
            FV_TRY(
                fv_metadata_set(description, "xmp", chunk->data + sizeof xmp_prefix, chunk->size - sizeof xmp_prefix));
    }
    FV_TRY(join_chunks(chunks, count, COLOURS_KEY, description));
    return join_chunks(chunks, count, TEXT_KEY, description);
}

static fv_status take_metadata(const codec *pass, fv_description *description) {
    png_bytep bytes = NULL;
    png_charp name = NULL;
    png_uint_32 size = 0, across = 0, down = 0;
    int kind = 0;
    if (png_get_eXIf_1(pass->png, pass->info, &size, &bytes)) FV_TRY(photo_set_exif(description, bytes, size));
    if (png_get_iCCP(pass->png, pass->info, &name, &kind, &bytes, &size))
        FV_TRY(fv_metadata_set(description, "icc", bytes, size));
    if (png_get_pHYs(pass->png, pass->info, &across, &down, &kind) && kind == PNG_RESOLUTION_METER) {
        photo_set_density(description, FV_AXIS_X, across * METRES_AN_INCH);
        photo_set_density(description, FV_AXIS_Y, down * METRES_AN_INCH);
    }
    return FV_OK;
}

static bool is_interlaced(const png_file *file) {
    return png_get_interlace_type(file->passes->png, file->passes->info);
}

/* Palettes, transparent colours and depths below 8 will be expanded. Asking libpng for the outcome would make it
 * allocate its rows, whose size has not been checked yet. */
static fv_status describe(codec *pass, png_file *file, void *description) {
    read_header(pass, true);
    const int colour = png_get_color_type(pass->png, pass->info);
    const bool has_alpha = (colour & PNG_COLOR_MASK_ALPHA) || png_get_valid(pass->png, pass->info, PNG_INFO_tRNS);
    photo_describe(description, png_get_bit_depth(pass->png, pass->info) == 16 ? FV_U16 : FV_U8,
                   png_get_image_height(pass->png, pass->info), png_get_image_width(pass->png, pass->info),
                   (colour & PNG_COLOR_MASK_COLOR ? 3 : 1) + has_alpha);
    FV_TRY(take_raw_chunks(pass, file->request, description));
    return take_metadata(pass, description);
}

fv_status open_png(const fv_read_request *request, fv_description *description, fv_access *access, void **opened) {
    png_file *file = *opened = calloc(1, sizeof *file);
    if (!file) return fv_out_of_memory();
    codec *first = file->passes;
    file->request = request;
    first->descriptor = -1;
    FV_TRY(fv_open_regular(request->path, &first->descriptor, &first->size));
    FV_TRY(codec_run(first, file, describe, description));
    file->shape = description->shape;
    file->row_bytes = photo_row_bytes(description);
    *access = photo_rows(description);
    access->codec_bytes = (1 + 2 * (is_interlaced(file) ? FV_COUNT(file->passes) : 1)) * file->row_bytes;
    return FV_OK;
}

static int64_t columns_in(const png_file *file, int number) {
    return PNG_PASS_COLS(file->shape.dims[PHOTO_COLUMNS], number);
}

/* Passes over the rows of the passes before its own. */
static fv_status start_pass(codec *pass, png_file *file, void *unused) {
    (void)unused;
    const int own = (int)(pass - file->passes);
    if (own) read_header(pass, false);
    png_set_expand(pass->png);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(pass->png);
    png_read_update_info(pass->png, pass->info);
    FV_REQUIRE(png_get_rowbytes(pass->png, pass->info) == file->row_bytes, "the file changed while it was read");
    for (int number = 0; number < own; number++)
        for (int64_t left = PNG_PASS_ROWS(file->shape.dims[PHOTO_ROWS], number); left && columns_in(file, number);
             left--)
            png_read_row(pass->png, NULL, NULL);
    return FV_OK;
}

static fv_status start_passes(png_file *file) {
    file->row = malloc(file->row_bytes);
    if (!file->row) return fv_out_of_memory();
    for (size_t i = 0; i < (is_interlaced(file) ? FV_COUNT(file->passes) : 1); i++) {
        file->passes[i].descriptor = file->passes->descriptor;
        file->passes[i].size = file->passes->size;
        FV_TRY(codec_run(&file->passes[i], file, start_pass, NULL));
    }
    return FV_OK;
}

static fv_status read_row(codec *pass, png_file *file, void *row) {
    (void)file;
    png_read_row(pass->png, row, NULL);
    return FV_OK;
}

static fv_status read_interlaced_row(png_file *file, int64_t y, png_bytep row) {
    const size_t pixel = file->row_bytes / (size_t)file->shape.dims[PHOTO_COLUMNS];
    for (int number = 0; number < PNG_INTERLACE_ADAM7_PASSES; number++) {
        if (!PNG_ROW_IN_INTERLACE_PASS(y, number) || !columns_in(file, number)) continue;
        FV_TRY(codec_run(&file->passes[number], file, read_row, file->row));
        for (size_t x = 0; x < (size_t)columns_in(file, number); x++)
            memcpy(row + PNG_COL_FROM_PASS_COL(x, number) * pixel, file->row + x * pixel, pixel);
    }
    return FV_OK;
}

static fv_status read_end(codec *pass, png_file *file, void *unused) {
    (void)file, (void)unused;
    png_read_end(pass->png, NULL);
    return FV_OK;
}

/* All pixels are there, so what is wrong with the rest does not matter. */
static fv_status refuse_more_frames(png_file *file) {
    codec *last = &file->passes[is_interlaced(file) ? PNG_INTERLACE_ADAM7_PASSES - 1 : 0];
    png_byte start[8];
    FV_REQUIRE(codec_run(last, file, read_end, NULL) != FV_OK ||
                   fv_read_at(last->descriptor, "", start, sizeof start, last->position) != FV_OK ||
                   png_sig_cmp(start, 0, sizeof start) != 0,
               FV_SEVERAL_FRAMES);
    return FV_OK;
}

fv_status read_png(void *opened, const fv_region *box, void *dense) {
    png_file *file = opened;
    const fv_span rows = box->spans[PHOTO_ROWS];
    png_bytep row = dense;
    if (!rows.begin) FV_TRY(start_passes(file));
    for (int64_t y = rows.begin; y < rows.end; y++, row += file->row_bytes)
        FV_TRY(is_interlaced(file) ? read_interlaced_row(file, y, row) : codec_run(file->passes, file, read_row, row));
    return rows.end == file->shape.dims[PHOTO_ROWS] ? refuse_more_frames(file) : FV_OK;
}
