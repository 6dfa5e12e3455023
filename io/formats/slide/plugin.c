/* Whole slides, from OpenSlide, as RGB on the slide's background. */
#include "common/text.h"
#include "common/units.h"

#include <fovea/file_format.h>
#include <math.h>
#include <openslide.h>
#include <stdlib.h>

enum { ROWS, COLUMNS, COLOURS = 3 };
enum { USUAL_SIDE = 512, LEAST_SIDE = 64, LONGEST_SIDE = 1024, OPENSLIDE_CACHE_BYTES = 32 << 20 };

typedef struct slide {
    openslide_t *file;
    int32_t level;
    uint32_t background;
    uint32_t pixels[LONGEST_SIDE * LONGEST_SIDE];
} slide;

static fv_status check(const slide *self) {
    const char *message = openslide_get_error(self->file);
    return message ? fv_fail(FV_ERROR_IO, "damaged or unsupported slide (%s)", message) : FV_OK;
}

static const char *property(const slide *self, const char *name) {
    return openslide_get_property_value(self->file, name);
}

/* The slide's own tiles, where they are of a handy size. */
static int64_t chunk_side(const slide *self, const char *which, int64_t extent) {
    char name[64];
    snprintf(name, sizeof name, "openslide.level[%d].tile-%s", self->level, which);
    const double side = real_of(property(self, name), 0);
    return fv_min(side >= LEAST_SIDE && side <= LONGEST_SIDE ? (int64_t)side : USUAL_SIDE, extent);
}

/* Most slides are TIFFs, which that plugin passes on. Others start as text or as a database, and go by their names. */
static bool recognises(const uint8_t *start, size_t size) {
    return size >= 2 && start[0] == start[1] && (start[0] == 'I' || start[0] == 'M');
}

static fv_status open_slide(const fv_read_request *request, fv_description *description, fv_access *access,
                            void **file) {
    slide *self = *file = calloc(1, sizeof *self);
    if (!self) return fv_out_of_memory();
    self->file = openslide_open(request->path);
    if (!self->file) return fv_fail(FV_ERROR_NOT_FOUND, "it is no slide that OpenSlide knows");
    FV_TRY(check(self));
    self->level = request->level;
    description->levels = openslide_get_level_count(self->file);
    FV_REQUIRE(self->level < description->levels, "there is no level %d: the slide has %d", self->level,
               description->levels);
    int64_t width, height;
    openslide_get_level_dimensions(self->file, self->level, &width, &height);
    fv_describe_axes(description, "YXC", FV_SHAPE(height, width, COLOURS));
    description->dtype = FV_U8;
    description->content = FV_PICTURE;
    description->white = UINT8_MAX;
    for (int axis = ROWS; axis <= COLUMNS; axis++) {
        const char *name = axis == ROWS ? OPENSLIDE_PROPERTY_NAME_MPP_Y : OPENSLIDE_PROPERTY_NAME_MPP_X;
        set_spacing(&description->axes[axis], real_of(property(self, name), 0), "micrometer");
        coarsen(&description->axes[axis], openslide_get_level_downsample(self->file, self->level));
    }
    const char *background = property(self, OPENSLIDE_PROPERTY_NAME_BACKGROUND_COLOR);
    self->background = background ? (uint32_t)strtoul(background, NULL, 16) : 0xFFFFFF;
    *access =
        (fv_access){.chunk = *FV_SHAPE(chunk_side(self, "height", height), chunk_side(self, "width", width), COLOURS),
                    .codec_bytes = OPENSLIDE_CACHE_BYTES};
    return check(self);
}

/* OpenSlide takes the place in pixels of the finest level, and gives premultiplied ARGB. */
static fv_status read_slide(void *file, const fv_region *box, void *dense) {
    slide *self = file;
    const fv_shape extents = fv_region_shape(box);
    const double factor = openslide_get_level_downsample(self->file, self->level);
    openslide_read_region(self->file, self->pixels, llround((double)box->spans[COLUMNS].begin * factor),
                          llround((double)box->spans[ROWS].begin * factor), self->level, extents.dims[COLUMNS],
                          extents.dims[ROWS]);
    uint8_t *sample = dense;
    for (int64_t i = 0; i < extents.dims[ROWS] * extents.dims[COLUMNS]; i++) {
        const uint32_t pixel = self->pixels[i], clear = UINT8_MAX - (pixel >> 24);
        for (int shift = 16; shift >= 0; shift -= 8)
            *sample++ = (uint8_t)((pixel >> shift) + ((self->background >> shift & 0xFF) * clear + 127) / UINT8_MAX);
    }
    return check(self);
}

static void close_slide(void *file) {
    slide *self = file;
    if (self->file) openslide_close(self->file);
    free(self);
}

#define SLIDE_FORMAT(...) FV_FORMAT(__VA_ARGS__, .open = open_slide, .read = read_slide, .close = close_slide)

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_format(
        registrar, SLIDE_FORMAT(.name = "slide", .extensions = ".svs .ndpi .scn .bif", .recognises = recognises)));
    return fv_register_format(registrar, SLIDE_FORMAT(.name = "slide-index", .extensions = ".mrxs .vms .vmu .svslide"));
}
