/* WebP, through libwebp, which codes only whole images. An output is lossless unless it is given a quality. */
#include "common/photo.h"

#include <webp/decode.h>
#include <webp/encode.h>
#include <webp/mux.h>

/* Estimates, beside the image itself. */
enum { DECODING_BYTES_A_PIXEL = 4, ENCODING_BYTES_A_PIXEL = 32 };
/* Of 9. More takes far longer than a network does, for a few percent. */
enum { LOSSLESS_EFFORT = 1 };

static const struct { const char *key, *chunk; } metadata[] = {{"icc", "ICCP"}, {"exif", "EXIF"}, {"xmp", "XMP "}};

typedef struct webp_file {
    WebPData whole;
    WebPMux *parts;
    fv_shape shape;
    const fv_write_request *request;
    WebPPicture picture;
    WebPMemoryWriter coded;
} webp_file;

static void close_webp(void *opened) {
    webp_file *file = opened;
    WebPMuxDelete(file->parts);
    WebPPictureFree(&file->picture);
    WebPMemoryWriterClear(&file->coded);
    if (file->request)
        WebPDataClear(&file->whole);
    else
        free((void *)file->whole.bytes);
    free(file);
}

static uint64_t pixels_of(const fv_shape *shape) { return (uint64_t)fv_shape_product(shape, 0, PHOTO_CHANNELS); }

/* ---- Reading ---- */

static bool recognises(const uint8_t *start, size_t size) {
    return size >= 12 && memcmp(start, "RIFF", 4) == 0 && memcmp(start + 8, "WEBP", 4) == 0;
}

static fv_status load(const char *path, WebPData *whole) {
    int descriptor = -1;
    uint64_t size = 0;
    FV_TRY(fv_open_regular(path, &descriptor, &size));
    *whole = (WebPData){malloc(size), size};
    const fv_status status =
        whole->bytes ? fv_read_at(descriptor, path, (void *)whole->bytes, size, 0) : fv_out_of_memory();
    fv_close_descriptor(descriptor);
    return status;
}

static fv_status open_webp(const fv_read_request *request, fv_description *description, fv_access *access,
                           void **opened) {
    webp_file *file = *opened = calloc(1, sizeof *file);
    if (!file) return fv_out_of_memory();
    FV_TRY(load(request->path, &file->whole));
    const uint8_t *bytes = file->whole.bytes;
    FV_REQUIRE(recognises(bytes, file->whole.size), "the file changed while it was read");
    const size_t end = 8 + (bytes[4] | bytes[5] << 8 | bytes[6] << 16 | (size_t)bytes[7] << 24);
    FV_REQUIRE(end >= file->whole.size || !recognises(bytes + end, file->whole.size - end), FV_SEVERAL_FRAMES);
    if (end < file->whole.size) file->whole.size = end;
    WebPBitstreamFeatures features;
    file->parts = WebPMuxCreate(&file->whole, false);
    FV_REQUIRE(file->parts && WebPGetFeatures(bytes, file->whole.size, &features) == VP8_STATUS_OK,
               "the file is truncated or damaged");
    FV_REQUIRE(!features.has_animation, "it is animated; pipe its frames through ffmpeg");
    photo_describe(description, FV_U8, features.height, features.width, 3 + features.has_alpha);
    for (size_t i = 0; i < FV_COUNT(metadata); i++) {
        WebPData item;
        if (WebPMuxGetChunk(file->parts, metadata[i].chunk, &item) != WEBP_MUX_OK) continue;
        FV_TRY(strcmp(metadata[i].key, "exif") == 0
                   ? photo_set_exif(description, item.bytes, item.size)
                   : fv_metadata_set(description, metadata[i].key, item.bytes, item.size));
    }
    file->shape = access->chunk = description->shape;
    access->codec_bytes = file->whole.size + DECODING_BYTES_A_PIXEL * pixels_of(&file->shape);
    return FV_OK;
}

static fv_status read_webp(void *opened, const fv_region *box, void *dense) {
    (void)box;
    const webp_file *file = opened;
    const int64_t channels = file->shape.dims[PHOTO_CHANNELS], row = file->shape.dims[PHOTO_COLUMNS] * channels;
    FV_REQUIRE((channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(file->whole.bytes, file->whole.size, dense,
                                                                        (size_t)fv_shape_count(&file->shape), (int)row),
               "the file is damaged");
    return FV_OK;
}

/* ---- Writing ---- */

static fv_status create_webp(const fv_write_request *request, const fv_description *description, fv_access *access,
                             void **made) {
    FV_TRY(photo_check(request, description, 4, WEBP_MAX_DIMENSION));
    FV_REQUIRE(description->content != FV_LABELS || !request->quality, "--quality would change the labels");
    webp_file *file = *made = calloc(1, sizeof *file);
    if (!file) return fv_out_of_memory();
    file->request = request;
    file->shape = description->shape;
    if (!WebPPictureInit(&file->picture) || !(file->parts = WebPMuxNew())) return fv_out_of_memory();
    for (size_t i = 0; i < FV_COUNT(metadata); i++) {
        const fv_metadata *item = fv_metadata_find(description, metadata[i].key);
        /* Grey is written as colour, which a grey profile does not describe. */
        if (!item || (strcmp(item->key, "icc") == 0 && file->shape.dims[PHOTO_CHANNELS] < 3)) continue;
        if (WebPMuxSetChunk(file->parts, metadata[i].chunk, &(WebPData){item->data, item->size}, true) != WEBP_MUX_OK)
            return fv_out_of_memory();
    }
    access->codec_bytes = ENCODING_BYTES_A_PIXEL * pixels_of(&file->shape);
    access->chunk = photo_rows(description).chunk;
    return FV_OK;
}

static fv_status write_webp(void *made, int level, const fv_region *box, const void *dense) {
    (void)level;
    webp_file *file = made;
    WebPPicture *picture = &file->picture;
    const int64_t channels = file->shape.dims[PHOTO_CHANNELS], step = channels >= 3;
    picture->use_argb = true;
    picture->height = (int)file->shape.dims[PHOTO_ROWS];
    picture->width = (int)file->shape.dims[PHOTO_COLUMNS];
    if (!picture->argb && !WebPPictureAlloc(picture)) return fv_out_of_memory();
    const uint8_t *pixel = dense;
    for (int64_t y = box->spans[PHOTO_ROWS].begin; y < box->spans[PHOTO_ROWS].end; y++)
        for (int64_t x = 0; x < picture->width; x++, pixel += channels)
            picture->argb[y * picture->argb_stride + x] =
                (uint32_t)(channels % 2 ? UINT8_MAX : pixel[channels - 1]) << 24 |
                (uint32_t)(pixel[0] << 16 | pixel[step] << 8 | pixel[2 * step]);
    return FV_OK;
}

static fv_status finish_webp(void *made) {
    webp_file *file = made;
    const int quality = file->request->quality;
    WebPConfig config;
    if (!WebPConfigPreset(&config, WEBP_PRESET_DEFAULT, (float)quality) ||
        (!quality && !WebPConfigLosslessPreset(&config, LOSSLESS_EFFORT)))
        return fv_fail(FV_ERROR_UNSUPPORTED, "libwebp is not the one that Fovea was built with");
    config.exact = true; /* colours under transparent pixels stay */
    file->picture.writer = WebPMemoryWrite;
    file->picture.custom_ptr = &file->coded;
    if (!WebPEncode(&config, &file->picture))
        return fv_fail(FV_ERROR_IO, "libwebp cannot encode it, with error %d", (int)file->picture.error_code);
    WebPPictureFree(&file->picture);
    if (WebPMuxSetImage(file->parts, &(WebPData){file->coded.mem, file->coded.size}, false) != WEBP_MUX_OK ||
        WebPMuxAssemble(file->parts, &file->whole) != WEBP_MUX_OK)
        return fv_out_of_memory();
    return fv_write_at(file->request->descriptor, file->request->path, file->whole.bytes, file->whole.size, 0);
}

FV_PLUGIN(registrar) {
    return fv_register_format(registrar,
                              FV_FORMAT(.name = "webp", .extensions = ".webp", .recognises = recognises,
                                        .flags = PHOTO_FLAGS | FV_FORMAT_ALPHA, .open = open_webp, .read = read_webp,
                                        .axes = "YXC", .types = FV_TYPE(FV_U8), .create = create_webp,
                                        .write = write_webp, .finish = finish_webp, .close = close_webp));
}
