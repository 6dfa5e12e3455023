#include "codec.h"

static bool recognises(const uint8_t *start, size_t size) { return size >= 4 && png_sig_cmp(start, 0, 4) == 0; }

FV_PLUGIN(registrar) {
    return fv_register_format(registrar,
                              FV_FORMAT(.name = "png", .extensions = ".png", .recognises = recognises,
                                        .flags = PHOTO_FLAGS | FV_FORMAT_ALPHA, .open = open_png, .read = read_png,
                                        .axes = "YXC", .types = FV_TYPE(FV_U8) | FV_TYPE(FV_U16), .create = create_png,
                                        .write = write_png, .close = close_png));
}
