/* TIFF input: finds the pages, what they stand for and their levels, and reads a chunk from the page that has it. */
#include "common/units.h"
#include "exif.h"
#include "geo.h"
#include "stack.h"
#include "tiff.h"

#include <fovea/platform.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { CHUNK_BYTES = 1 << 18, LONG_STRIP_BYTES = 4 << 20, HAMAMATSU_TAG = 65420 };

#define WRONG_COUNT "its description has %" PRId64 " planes, but the file has %" PRId64

/* Offsets of directories. */
typedef struct directories {
    uint64_t *offsets;
    int64_t count;
} directories;

typedef struct reader {
    tiff_file base;
    const fv_read_request *request;
    fv_description shape; /* the axes and the no-data value, without metadata */
    int descriptor;
    const char *mode;
    directories pages, overviews, masks;
    stack planes;
    page_layout layout; /* that all planes must have */
    page_decoder own, mask, neighbour;
    int neighbour_descriptor;
    char neighbour_path[FV_PATH_SIZE];
    page_decoder *current; /* that is at the plane last read */
    int64_t current_index;
    uint64_t raw_offset; /* of a stack with one directory */
} reader;

static fv_status add_directory(directories *list, uint64_t offset) {
    if (!(list->count & (list->count - 1))) {
        uint64_t *offsets = reallocarray(list->offsets, (size_t)fv_max(1, 2 * list->count), sizeof *offsets);
        if (!offsets) return fv_out_of_memory();
        list->offsets = offsets;
    }
    list->offsets[list->count++] = offset;
    return FV_OK;
}

/* Thumbnails, masks and the smaller levels of a pyramid are not pages. */
static fv_status list_directories(reader *self) {
    TIFF *tiff = self->own.stream.tiff;
    for (;;) {
        const uint32_t kind = tiff_long(tiff, TIFFTAG_SUBFILETYPE);
        directories *list = kind & FILETYPE_MASK           ? &self->masks
                            : kind & FILETYPE_REDUCEDIMAGE ? &self->overviews
                                                           : &self->pages;
        FV_TRY(add_directory(list, TIFFCurrentDirOffset(tiff)));
        if (TIFFLastDirectory(tiff)) break;
        FV_TRY(tiff_check(&self->own.stream, TIFFReadDirectory(tiff)));
    }
    FV_REQUIRE(self->pages.count, "the file holds only thumbnails");
    if (self->pages.count > 1) self->overviews.count = self->masks.count = 0;
    return FV_OK;
}

/* At the last directory. What lies last in a file is that directory, one of its tags, or its last block. */
static uint64_t find_end(const tiff_stream *stream) {
    TIFF *tiff = stream->tiff;
    const uint32_t last = (TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff)) - 1;
    const uint64_t end = TIFFGetStrileOffset(tiff, last) + TIFFGetStrileByteCount(tiff, last);
    return end > stream->furthest ? end : stream->furthest;
}

static bool is_slide(TIFF *tiff) {
    uint32_t size;
    const char *source = tiff_text(tiff, TIFFTAG_IMAGEDESCRIPTION), *software = tiff_text(tiff, TIFFTAG_SOFTWARE);
    const char *xmp = tiff_array(tiff, TIFFTAG_XMLPACKET, TIFF_BYTE, &size);
    return TIFFFindField(tiff, HAMAMATSU_TAG, TIFF_ANY) ||
           (TIFFIsTiled(tiff) &&
            (starts_with(source, "Aperio") || starts_with(software, "Philips") || starts_with(software, "MedScan") ||
             (source && !is_ome(source) && strstr(source, "leica-microsystems.com/scn")) ||
             (xmp && memmem(xmp, size, "<iScan", 6))));
}

/* ---- Planes ---- */

static void close_neighbour(reader *self) {
    page_close(&self->neighbour);
    if (self->neighbour_descriptor >= 0) fv_close_descriptor(self->neighbour_descriptor);
    self->neighbour_descriptor = -1;
    *self->neighbour_path = 0;
}

static fv_status find_in_neighbour(reader *self, const stack_plane *plane, uint64_t *directory) {
    const char *own = self->request->path;
    tiff_stream *stream = &self->neighbour.stream;
    const size_t folder = fv_folder_length(own);
    if (!stream->tiff || strcmp(self->neighbour_path + folder, plane->file) != 0) {
        uint64_t size;
        int descriptor;
        close_neighbour(self);
        snprintf(self->neighbour_path, sizeof self->neighbour_path, "%.*s%s", (int)folder, own, plane->file);
        FV_TRY(fv_open_regular(self->neighbour_path, &descriptor, &size));
        self->neighbour_descriptor = descriptor;
        FV_TRY(tiff_open(stream, descriptor, self->neighbour_path, self->mode));
    }
    self->neighbour.directory = 0;
    FV_REQUIRE(TIFFSetDirectory(stream->tiff, (tdir_t)plane->page), "'%s' lacks page %" PRId64, plane->file,
               plane->page + 1);
    *directory = TIFFCurrentDirOffset(stream->tiff);
    return FV_OK;
}

/* The smaller levels of the current page: those below its directory, or else those after it. */
static directories levels_of(const reader *self, const page_decoder *decoder) {
    uint16_t count = 0;
    uint64_t *offsets = NULL;
    TIFFGetField(decoder->stream.tiff, TIFFTAG_SUBIFD, &count, &offsets);
    return count ? (directories){offsets, count} : self->overviews;
}

static fv_status select_plane(reader *self, int64_t index, int level, page_decoder **chosen) {
    const stack_plane plane =
        self->planes.planes ? self->planes.planes[index] : (stack_plane){NULL, self->raw_offset ? 0 : index};
    page_decoder *decoder = *chosen = plane.file ? &self->neighbour : &self->own;
    uint64_t directory = plane.file ? 0 : self->pages.offsets[plane.page];
    if (plane.file) FV_TRY(find_in_neighbour(self, &plane, &directory));
    FV_TRY(page_select(decoder, directory));
    const page_layout *layout = &decoder->layout;
    if (self->raw_offset)
        decoder->raw_offset = self->raw_offset + (uint64_t)index * (layout->planar ? layout->samples : 1) *
                                                     layout->height * layout->row_bytes;
    if (!level) return FV_OK;
    const directories levels = levels_of(self, decoder);
    FV_REQUIRE(level <= levels.count, "page %" PRId64 " lacks level %d", plane.page + 1, level);
    return page_select(decoder, levels.offsets[level - 1]);
}

static fv_status require_alike(const reader *self, const page_layout *layout, int64_t index) {
    const page_layout *first = &self->layout;
    FV_REQUIRE(layout->width == first->width && layout->height == first->height && layout->dtype == first->dtype &&
                   layout->channels == first->channels && layout->planar == first->planar,
               "page %" PRId64 " differs from the first in size, channels or type, so they make no volume", index + 1);
    return FV_OK;
}

/* ImageJ and tifffile write only the first directory of a large stack, whose planes follow one another. */
static fv_status find_raw_planes(reader *self) {
    const page_layout *layout = &self->own.layout;
    const int64_t count = self->planes.count;
    FV_REQUIRE(self->pages.count == 1 && !layout->tiled && layout->compression == COMPRESSION_NONE, WRONG_COUNT, count,
               self->pages.count);
    self->raw_offset = TIFFGetStrileOffset(self->own.stream.tiff, 0);
    const double bytes =
        (double)count * (layout->planar ? layout->samples : 1) * layout->height * (double)layout->row_bytes;
    FV_REQUIRE(self->raw_offset && (double)self->raw_offset + bytes <= (double)self->own.stream.size,
               "the file is damaged: it ends before the last of its %" PRId64 " planes", count);
    return FV_OK;
}

static void read_resolution(TIFF *tiff, bool needs_unit, stack *planes) {
    const uint16_t code = tiff_short(tiff, TIFFTAG_RESOLUTIONUNIT, needs_unit ? RESUNIT_INCH : RESUNIT_NONE);
    const char *name = code == RESUNIT_INCH ? "inch" : code == RESUNIT_CENTIMETER ? "centimeter" : NULL;
    float across, down;
    if ((needs_unit && !name) || !TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &across)) return;
    if (!TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &down)) down = across;
    set_spacing(&planes->axes[FV_AXIS_X], 1 / (double)across, name);
    set_spacing(&planes->axes[FV_AXIS_Y], 1 / (double)down, name);
}

static fv_status read_stack(reader *self, fv_description *description) {
    TIFF *tiff = self->own.stream.tiff;
    stack *planes = &self->planes;
    const char *path = self->request->path, *source = tiff_text(tiff, TIFFTAG_IMAGEDESCRIPTION);
    if (is_ome(source))
        return read_ome(planes, source, path + fv_folder_length(path), self->request->series, self->pages.count,
                        description);
    read_resolution(tiff, !is_imagej(source), planes);
    if (is_imagej(source)) {
        FV_TRY(read_imagej(planes, source, description));
        if (planes->count >= self->pages.count) return FV_OK;
        FV_REQUIRE(planes->count == 1, WRONG_COUNT, planes->count, self->pages.count);
        memset(planes->strides, 0, sizeof planes->strides);
    } else {
        FV_TRY(read_shaped(planes, source, &self->own.layout, self->pages.count));
        if (planes->count) return FV_OK;
        if (!starts_with(source, "{")) FV_TRY(set_metadata_text(description, "tiff.description", source));
    }
    FV_TRY(stack_set_extent(planes, FV_AXIS_PAGE, (double)self->pages.count));
    return stack_set_order(planes, "P");
}

/* ---- The description ---- */

/* GDAL keeps a mask for each level. It becomes no-data in reals, and alpha in integers, which have no value to spare.
 */
static fv_status find_mask(reader *self, fv_description *description) {
    if (!self->masks.count || self->planes.count > 1 || self->layout.has_alpha) return FV_OK;
    FV_TRY(tiff_open(&self->mask.stream, self->descriptor, self->request->path, self->mode));
    for (int64_t i = 0; i < self->masks.count; i++) {
        FV_TRY(page_select(&self->mask, self->masks.offsets[i]));
        const page_layout *mask = &self->mask.layout;
        if (mask->width != self->layout.width || mask->height != self->layout.height) continue;
        FV_REQUIRE(mask->channels == 1 && mask->dtype == FV_U8, "a mask for each band is not supported");
        description->has_alpha = !(FV_TYPE(description->dtype) & FV_FLOAT_TYPES) && !description->has_no_data;
        if (!description->has_alpha && !description->has_no_data) description->no_data = NAN;
        description->has_no_data = !description->has_alpha;
        return FV_OK;
    }
    page_close(&self->mask);
    return FV_OK;
}

static bool interleaves(const reader *self) { return self->layout.channels > 1 && !self->layout.planar; }

/* In each plane, with the alpha that a mask becomes. */
static int64_t samples_of(const reader *self, const fv_description *description) {
    return self->layout.channels + (description->has_alpha && self->mask.directory);
}

static void add_axis(const reader *self, fv_axis_kind kind, int64_t extent, int64_t chunk, fv_description *description,
                     fv_access *access) {
    const int64_t place = description->shape.rank++;
    description->shape.dims[place] = extent;
    description->axes[place] = self->planes.axes[kind];
    description->axes[place].kind = kind;
    access->chunk.dims[access->chunk.rank++] = fv_min(chunk, extent);
}

static bool has_long_strips(const page_layout *layout) {
    return !layout->tiled && layout->block_height * layout->row_bytes > LONG_STRIP_BYTES;
}

static void describe_axes(const reader *self, fv_description *description, fv_access *access) {
    static const fv_axis_kind outer[] = {FV_AXIS_PAGE, FV_AXIS_TIME, FV_AXIS_Z};
    const page_layout *layout = &self->layout;
    const int64_t *extents = self->planes.extents, samples = samples_of(self, description);
    const int64_t channels = fv_max(extents[FV_AXIS_CHANNEL], 1) * samples;
    const int64_t least = has_long_strips(layout) ? 1 : layout->block_height;
    const int64_t rows = layout->tiled ? least : fv_ceil_div(CHUNK_BYTES, least * (int64_t)layout->row_bytes) * least;
    for (size_t i = 0; i < FV_COUNT(outer); i++)
        if (extents[outer[i]] > 1) add_axis(self, outer[i], extents[outer[i]], 1, description, access);
    if (!interleaves(self)) add_axis(self, FV_AXIS_CHANNEL, channels, 1, description, access);
    add_axis(self, FV_AXIS_Y, layout->height, rows, description, access);
    add_axis(self, FV_AXIS_X, layout->width, layout->block_width, description, access);
    if (interleaves(self)) add_axis(self, FV_AXIS_CHANNEL, channels, samples, description, access);
    access->in_order = has_long_strips(layout) && layout->compression != COMPRESSION_NONE;
    access->codec_bytes = layout->decoder_bytes + self->mask.layout.decoder_bytes;
}

/* The bands of a scene are never converted into one another or made up, even if they are tagged as colours. */
static fv_status describe_values(const reader *self, fv_description *description) {
    const page_layout *layout = &self->layout;
    const bool is_rgb = layout->palette[0] || (layout->photometric != PHOTOMETRIC_PALETTE &&
                                               layout->photometric > PHOTOMETRIC_MINISWHITE && layout->channels >= 3);
    const int64_t colours = fv_axis_extent(description, FV_AXIS_CHANNEL) - description->has_alpha;
    const bool is_picture = colours == 1 || (colours == 3 && is_rgb && !is_georeferenced(description));
    const bool has_classes = layout->photometric == PHOTOMETRIC_PALETTE && is_georeferenced(description);
    const bool is_narrow = layout->bits % 8 && !layout->stretches && !layout->palette[0];
    description->content = has_classes ? FV_LABELS : is_picture ? FV_PICTURE : FV_MEASUREMENTS;
    description->bits = is_narrow ? layout->bits : 0;
    if (!has_classes && !description->slope)
        description->white = is_narrow ? (1 << layout->bits) - 1 : white_of(layout->dtype);
    if (layout->photometric == PHOTOMETRIC_SEPARATED) FV_TRY(fv_metadata_set(description, "icc", NULL, 0));
    return set_metadata_text(description, COLOURS_KEY,
                             is_rgb && self->planes.extents[FV_AXIS_CHANNEL] <= 1 ? "rgb" : "bands");
}

static fv_status choose_level(reader *self, fv_description *description) {
    page_decoder *decoder;
    FV_TRY(select_plane(self, 0, 0, &decoder));
    description->levels = 1 + (int32_t)levels_of(self, decoder).count;
    const page_layout full = decoder->layout;
    if (self->request->level < description->levels) FV_TRY(select_plane(self, 0, self->request->level, &decoder));
    self->layout = decoder->layout;
    const double across = (double)full.width / self->layout.width, down = (double)full.height / self->layout.height;
    coarsen(&self->planes.axes[FV_AXIS_X], across);
    coarsen(&self->planes.axes[FV_AXIS_Y], down);
    coarsen_georeferencing(description, across, down);
    description->dtype = self->layout.dtype;
    description->has_alpha = self->layout.has_alpha && self->planes.extents[FV_AXIS_CHANNEL] <= 1;
    return FV_OK;
}

static fv_status read_first_page(reader *self, fv_description *description) {
    const tiff_stream *stream = &self->own.stream;
    FV_TRY(tiff_check(stream, TIFFSetSubDirectory(stream->tiff, self->pages.offsets[0])));
    FV_TRY(read_georeferencing(stream->tiff, self->request->path, description));
    const char *source = tiff_text(stream->tiff, TIFFTAG_IMAGEDESCRIPTION);
    self->own.measures = self->neighbour.measures =
        is_ome(source) || is_imagej(source) || is_georeferenced(description);
    FV_TRY(page_select(&self->own, self->pages.offsets[0]));
    description->dtype = self->own.layout.dtype;
    if (!is_georeferenced(description)) description->orientation = tiff_short(stream->tiff, TIFFTAG_ORIENTATION, 0);
    FV_TRY(read_carried_tags(stream->tiff, common_tags, FV_COUNT(common_tags), description));
    FV_TRY(read_gdal_tags(stream->tiff, self->request, description));
    FV_TRY(read_stack(self, description));
    if (!self->planes.planes && self->planes.count > self->pages.count) FV_TRY(find_raw_planes(self));
    self->own.directory = 0;
    return read_exif(stream, description);
}

/* libtiff would copy a whole strip to decode a row of it, and a strip can be the whole image. So such a file is read
 * from a mapping, whose pages are dropped as it goes. */
static fv_status map_long_strips(reader *self) {
    if (!has_long_strips(&self->layout) || self->raw_offset) return FV_OK;
    self->mode = "rO";
    close_neighbour(self);
    page_close(&self->own);
    return tiff_open(&self->own.stream, self->descriptor, self->request->path, self->mode);
}

/* Pages that only follow one another are checked before the work, since nothing says that they belong together. */
static fv_status check_pages(reader *self, fv_access *access) {
    for (int64_t i = 1; i < self->planes.extents[FV_AXIS_PAGE] && !self->raw_offset && !self->request->level; i++) {
        page_decoder *decoder;
        FV_TRY(select_plane(self, i, 0, &decoder));
        FV_TRY(require_alike(self, &decoder->layout, i));
        if (decoder->layout.decoder_bytes > access->codec_bytes) access->codec_bytes = decoder->layout.decoder_bytes;
    }
    return FV_OK;
}

fv_status open_tiff(const fv_read_request *request, fv_description *description, fv_access *access, void **file) {
    int descriptor;
    uint64_t size;
    reader *self = *file = malloc(sizeof *self);
    if (!self) return fv_out_of_memory();
    *self = (reader){{close_tiff_reader}, request, .descriptor = -1, .neighbour_descriptor = -1, .mode = "rmO"};
    FV_TRY(fv_open_regular(request->path, &descriptor, &size));
    self->descriptor = descriptor;
    FV_TRY(tiff_open(&self->own.stream, descriptor, request->path, self->mode));
    if (is_slide(self->own.stream.tiff)) return fv_fail(FV_ERROR_NOT_FOUND, "it is a whole slide, for OpenSlide");
    FV_TRY(list_directories(self));
    access->stored_end = find_end(&self->own.stream);
    FV_TRY(read_first_page(self, description));
    FV_REQUIRE(self->planes.count, "there is no series %d: the file has %d", request->series, description->series);
    FV_TRY(choose_level(self, description));
    FV_TRY(find_mask(self, description));
    describe_axes(self, description, access);
    FV_TRY(describe_values(self, description));
    FV_TRY(check_pages(self, access));
    self->shape = *description;
    self->shape.metadata = NULL;
    return map_long_strips(self);
}

/* ---- Chunks ---- */

static fv_span span_of(const reader *self, const fv_region *box, fv_axis_kind kind) {
    const int place = fv_find_axis(&self->shape, kind);
    return place < 0 ? (fv_span){0, 1} : box->spans[place];
}

static fv_status apply_mask(reader *self, const page_box *box) {
    const fv_description *shape = &self->shape;
    const int64_t count = (box->rows.end - box->rows.begin) * (box->columns.end - box->columns.begin);
    const int64_t samples = (int64_t)(box->pixel_bytes / fv_dtype_size(shape->dtype));
    uint8_t *valid = malloc((size_t)count);
    if (!valid) return fv_out_of_memory();
    const fv_status status = page_read(&self->mask, &(page_box){box->rows, box->columns, .pixel_bytes = 1, valid});
    for (int64_t i = 0; i < count && status == FV_OK; i++) {
        if (shape->has_alpha)
            fv_store_real(box->dense, shape->dtype, (i + 1) * samples - 1, valid[i] ? fmax(shape->white, 1) : 0);
        for (int64_t c = 0; c < samples && !shape->has_alpha && !valid[i]; c++)
            fv_store_real(box->dense, shape->dtype, i * samples + c, shape->no_data);
    }
    free(valid);
    return status;
}

fv_status read_tiff(void *file, const fv_region *box, void *dense) {
    reader *self = file;
    const int64_t samples = samples_of(self, &self->shape), channel = span_of(self, box, FV_AXIS_CHANNEL).begin;
    int64_t index = 0;
    for (fv_axis_kind kind = FV_AXIS_Z; kind <= FV_AXIS_PAGE; kind++)
        index +=
            self->planes.strides[kind] * (kind == FV_AXIS_CHANNEL ? channel / samples : span_of(self, box, kind).begin);
    const page_box part = {
        .rows = span_of(self, box, FV_AXIS_Y),
        .columns = span_of(self, box, FV_AXIS_X),
        .plane = (uint16_t)(channel % samples),
        .fill = self->shape.has_no_data ? self->shape.no_data : 0,
        .pixel_bytes = (size_t)(interleaves(self) ? samples : 1) * fv_dtype_size(self->shape.dtype),
        .dense = dense,
    };
    const bool is_only_mask = part.plane == self->layout.channels;
    if (!is_only_mask) {
        if (!self->current || index != self->current_index) {
            page_decoder *decoder;
            self->current = NULL;
            FV_TRY(select_plane(self, index, self->request->level, &decoder));
            FV_TRY(require_alike(self, &decoder->layout, index));
            self->current = decoder;
            self->current_index = index;
        }
        FV_TRY(page_read(self->current, &part));
    }
    const bool is_masked = self->mask.directory && (!self->shape.has_alpha || interleaves(self) || is_only_mask);
    return is_masked ? apply_mask(self, &part) : FV_OK;
}

void close_tiff_reader(void *file) {
    reader *self = file;
    close_neighbour(self);
    page_close(&self->own);
    page_close(&self->mask);
    if (self->descriptor >= 0) fv_close_descriptor(self->descriptor);
    free(self->pages.offsets);
    free(self->overviews.offsets);
    free(self->masks.offsets);
    free(self->planes.planes);
    xml_free(self->planes.document);
    free(self);
}
