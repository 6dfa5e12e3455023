/* TIFF and its dialects, from libtiff. One reader serves them all. */
#include "tiff.h"

static bool recognises(const uint8_t *start, size_t size) {
    static const char marks[][4] = {{'I', 'I', 42, 0}, {'M', 'M', 0, 42}, {'I', 'I', 43, 0}, {'M', 'M', 0, 43}};
    for (size_t i = 0; i < FV_COUNT(marks); i++)
        if (size >= sizeof *marks && !memcmp(start, marks[i], sizeof *marks)) return true;
    return false;
}

#define CREATOR(name, dialect)                                                                                         \
    static fv_status name(const fv_write_request *request, const fv_description *description, fv_access *access,       \
                          void **file) {                                                                               \
        return create_tiff(dialect, request, description, access, file);                                               \
    }

CREATOR(create_any, choose_dialect(description))
CREATOR(create_cog, TIFF_COG)
CREATOR(create_ome, TIFF_OME)
CREATOR(create_imagej, TIFF_IMAGEJ)

static void close_file(void *file) { ((tiff_file *)file)->close(file); }

#define TIFF_FORMAT(...)                                                                                               \
    FV_FORMAT(__VA_ARGS__, .recognises = recognises, .open = open_tiff, .read = read_tiff, .axes = "TZYXC",            \
              .write = write_tiff, .finish = finish_tiff, .close = close_file)

FV_PLUGIN(registrar) {
    const uint64_t types = PLAIN_TYPES; /* few programs read half floats */
    const uint64_t flags = FV_FORMAT_NO_DATA | FV_FORMAT_ALPHA | FV_FORMAT_PICTURES;
    FV_TRY(fv_register_format(registrar, TIFF_FORMAT(.name = "tiff", .extensions = ".tif .tiff", .flags = flags,
                                                     .types = types, .create = create_any)));
    FV_TRY(fv_register_format(registrar, TIFF_FORMAT(.name = "cog", .extensions = ".cog.tif .cog.tiff", .flags = flags,
                                                     .types = types, .create = create_cog)));
    FV_TRY(fv_register_format(registrar, TIFF_FORMAT(.name = "ome-tiff", .extensions = ".ome.tif .ome.tiff",
                                                     .flags = flags, .types = OME_TYPES, .create = create_ome)));
    return fv_register_format(registrar,
                              TIFF_FORMAT(.name = "imagej", .extensions = "", .flags = flags & ~FV_FORMAT_ALPHA,
                                          .types = IMAGEJ_TYPES, .create = create_imagej));
}
