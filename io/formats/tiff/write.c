/* TIFF output. libtiff writes one directory at a time, but chunks come in any order. So the blocks of a file with
 * several are compressed into a spool, itself a TIFF with a strip for each, and copied to their places at the end. */
#include "common/deflate.h"
#include "common/units.h"
#include "exif.h"
#include "geo.h"
#include "stack.h"
#include "tiff.h"

#include <fovea/platform.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <zstd.h>

enum { TIME, DEPTH, ROW, COLUMN, CHANNEL }; /* the places of the axes */
enum { TILE_SIDE = 256, TILE_UNIT = 16, MOST_TILE_BYTES = 4 << 20, STRIP_BYTES = 1 << 18, MOST_LEVELS = 32 };
enum { LARGE_PIXEL_BYTES = 8, PYRAMID_FROM = 4096, PAGE_OVERHEAD = 1 << 10 };

typedef struct level_grid {
    int64_t width, height, across, down;
    int64_t first_block; /* in the spool, where the blocks of each of its pages follow */
} level_grid;

typedef struct writer {
    tiff_file base;
    const fv_description *description;
    tiff_dialect dialect;
    uint16_t compression;
    bool is_rgb;
    int64_t samples, pages, block_width, block_height, blocks;
    int level_count;
    level_grid levels[MOST_LEVELS];
    tiff_stream output, spool;
    fv_draft *draft; /* of the spool, if there is one */
    uint8_t *block, *differences, *coded;
    ZSTD_CCtx *zstd;
} writer;

tiff_dialect choose_dialect(const fv_description *description) {
    const char *source = metadata_text(description, DIALECT_KEY);
    if (is_georeferenced(description) || !(FV_TYPE(description->dtype) & OME_TYPES)) return TIFF_PLAIN;
    if (starts_with(source, "imagej") && FV_TYPE(description->dtype) & IMAGEJ_TYPES) return TIFF_IMAGEJ;
    const bool has_more = description->axes[DEPTH].spacing || description->shape.dims[TIME] > 1;
    return source || has_more ? TIFF_OME : TIFF_PLAIN;
}

/* ---- Layout ---- */

static fv_status choose_compression(const char *name, uint16_t *compression) {
    static const struct {
        const char *name;
        uint16_t code;
    } codecs[] = {{"deflate", COMPRESSION_ADOBE_DEFLATE},
                  {"lzw", COMPRESSION_LZW},
                  {"zstd", COMPRESSION_ZSTD},
                  {"none", COMPRESSION_NONE}};
    for (size_t i = 0; i < FV_COUNT(codecs); i++) {
        *compression = codecs[i].code;
        if ((!name || !strcmp(name, codecs[i].name)) && TIFFIsCODECConfigured(*compression)) return FV_OK;
    }
    return fv_fail(FV_ERROR_INVALID, "the compression of a TIFF is deflate, lzw, zstd or none, not '%s'", name);
}

static bool has_colours(const writer *self) {
    const fv_description *description = self->description;
    const int64_t colours = description->shape.dims[CHANNEL] - description->has_alpha;
    const char *source = metadata_text(description, COLOURS_KEY);
    if (self->dialect == TIFF_IMAGEJ && (description->dtype != FV_U8 || description->has_alpha)) return false;
    const bool has_planes = self->dialect == TIFF_OME || self->dialect == TIFF_IMAGEJ;
    if (colours < 3 || (colours > 3 && has_planes)) return false;
    if (source) return starts_with(source, "rgb");
    return colours == 3 && (description->content == FV_PICTURE || (!has_planes && !is_georeferenced(description)));
}

static size_t pixel_bytes(const writer *self) {
    return (size_t)self->samples * fv_dtype_size(self->description->dtype);
}
static size_t block_bytes(const writer *self) {
    return (size_t)(self->block_width * self->block_height) * pixel_bytes(self);
}

/* A row of tiles waits in memory, so those of large pixels are smaller. ImageJ opens no tiles. */
static void choose_blocks(writer *self, int64_t width, int64_t height) {
    int64_t side = pixel_bytes(self) > LARGE_PIXEL_BYTES ? TILE_SIDE / 2 : TILE_SIDE;
    while (side > TILE_UNIT && (size_t)(side * side) * pixel_bytes(self) > MOST_TILE_BYTES) side /= 2;
    self->block_width = fv_min(side, fv_ceil_div(width, TILE_UNIT) * TILE_UNIT);
    self->block_height = fv_min(side, fv_ceil_div(height, TILE_UNIT) * TILE_UNIT);
    if (self->dialect != TIFF_IMAGEJ) return;
    self->block_width = width;
    self->block_height = fv_min(height, fv_ceil_div(STRIP_BYTES, fv_max(width * (int64_t)pixel_bytes(self), 1)));
}

static void choose_levels(writer *self, int64_t width, int64_t height) {
    const bool has_pyramid =
        self->dialect == TIFF_COG || (self->dialect == TIFF_OME && fv_max(width, height) > PYRAMID_FROM);
    for (;; width = fv_ceil_div(width, 2), height = fv_ceil_div(height, 2)) {
        level_grid *level = &self->levels[self->level_count++];
        *level = (level_grid){width, height, fv_ceil_div(width, self->block_width),
                              fv_ceil_div(height, self->block_height), self->blocks};
        self->blocks += self->pages * level->across * level->down;
        if (!has_pyramid || fv_max(width, height) <= TILE_SIDE) return;
    }
}

static fv_status lay_out(writer *self) {
    const int64_t *extents = self->description->shape.dims;
    FV_REQUIRE(fv_shape_count(&self->description->shape), "a TIFF cannot be empty");
    FV_REQUIRE(fv_max(extents[ROW], extents[COLUMN]) <= INT32_MAX && extents[CHANNEL] <= UINT16_MAX,
               "a TIFF has at most %d pixels a side and %d channels", INT32_MAX, UINT16_MAX);
    self->is_rgb = has_colours(self);
    self->samples = self->is_rgb || self->dialect == TIFF_PLAIN || self->dialect == TIFF_COG ? extents[CHANNEL] : 1;
    self->pages = extents[TIME] * extents[DEPTH] * extents[CHANNEL] / self->samples;
    FV_REQUIRE(self->dialect != TIFF_COG || self->pages == 1, "a COG has one page, not %" PRId64, self->pages);
    choose_blocks(self, extents[COLUMN], extents[ROW]);
    choose_levels(self, extents[COLUMN], extents[ROW]);
    FV_REQUIRE(self->pages <= UINT16_MAX && self->blocks * self->block_height <= UINT32_MAX,
               "%" PRId64 " pages in %" PRId64 " blocks are too many for a TIFF: write .ome.zarr", self->pages,
               self->blocks);
    return FV_OK;
}

/* ---- Tags ---- */

/* The predictor for reals is left out, because tifffile needs another package for it. */
static bool predicts(const writer *self) {
    const fv_dtype dtype = self->description->dtype;
    return self->compression != COMPRESSION_NONE && FV_TYPE(dtype) & FV_INTEGER_TYPES && fv_dtype_size(dtype) <= 2 &&
           self->description->content != FV_LABELS;
}

static bool set_coding(const writer *self, TIFF *tiff) {
    const fv_dtype dtype = self->description->dtype;
    return TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)self->samples) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * (int)fv_dtype_size(dtype)) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, tiff_sample_format(dtype)) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, self->is_rgb ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK) &&
           TIFFSetField(tiff, TIFFTAG_COMPRESSION, self->compression) &&
           (!predicts(self) || TIFFSetField(tiff, TIFFTAG_PREDICTOR, PREDICTOR_HORIZONTAL)) &&
           (self->compression != COMPRESSION_ADOBE_DEFLATE || TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1)) &&
           (self->compression != COMPRESSION_ZSTD || TIFFSetField(tiff, TIFFTAG_ZSTD_LEVEL, 3));
}

static bool set_size(const writer *self, TIFF *tiff, int64_t width, int64_t height, bool tiled) {
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)height) &&
           TIFFSetField(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, (uint32_t)self->block_height) &&
           (!tiled || TIFFSetField(tiff, TIFFTAG_TILEWIDTH, (uint32_t)self->block_width));
}

static bool set_extra_samples(const writer *self, TIFF *tiff) {
    const int count = (int)self->samples - (self->is_rgb ? 3 : 1);
    if (!count) return true;
    uint16_t *kinds = calloc((size_t)count, sizeof *kinds);
    if (kinds && self->description->has_alpha) kinds[count - 1] = EXTRASAMPLE_UNASSALPHA;
    const bool is_set = kinds && TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, count, kinds);
    free(kinds);
    return is_set;
}

/* ImageJ names the unit in its description. */
static bool set_resolution(const writer *self, TIFF *tiff) {
    const fv_axis *x = &self->description->axes[COLUMN], *y = &self->description->axes[ROW];
    const bool is_bare = self->dialect == TIFF_IMAGEJ, in_inches = !strcmp(x->unit, "inch");
    const double across = x->spacing * (is_bare ? 1 : factor_to(x, in_inches ? "inch" : "centimeter"));
    const double down = y->spacing * (is_bare ? 1 : factor_to(y, in_inches ? "inch" : "centimeter"));
    return !across || !down ||
           (TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 1 / across) && TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 1 / down) &&
            TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT,
                         is_bare     ? RESUNIT_NONE
                         : in_inches ? RESUNIT_INCH
                                     : RESUNIT_CENTIMETER));
}

static fv_status set_metadata(const writer *self) {
    const fv_description *description = self->description;
    TIFF *tiff = self->output.tiff;
    text document = {0};
    if (self->dialect == TIFF_OME) write_ome(&document, description, self->samples);
    if (self->dialect == TIFF_IMAGEJ) write_imagej(&document, description, self->samples);
    const bool is_set = tiff_set_text(tiff, TIFFTAG_IMAGEDESCRIPTION,
                                      document.size ? document.data : metadata_text(description, "tiff.description"));
    free(document.data);
    FV_TRY(text_status(&document));
    FV_TRY(
        tiff_check(&self->output, is_set && write_carried_tags(tiff, common_tags, FV_COUNT(common_tags), description)));
    return document.size ? FV_OK : write_gdal_items(&self->output, description);
}

static fv_status start_directory(const writer *self, int64_t page, int level) {
    const tiff_stream *output = &self->output;
    TIFF *tiff = output->tiff;
    const level_grid *grid = &self->levels[level];
    const bool is_first = !page && !level, has_branches = !level && self->dialect == TIFF_OME && self->level_count > 1;
    if (is_first) FV_TRY(write_exif(output, self->description, self->dialect != TIFF_COG));
    FV_TRY(tiff_check(output, set_size(self, tiff, grid->width, grid->height, self->dialect != TIFF_IMAGEJ) &&
                                  set_coding(self, tiff) && set_extra_samples(self, tiff) &&
                                  write_no_data(tiff, self->description)));
    if (level) return tiff_check(output, TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, FILETYPE_REDUCEDIMAGE));
    FV_TRY(tiff_check(output, set_resolution(self, tiff) &&
                                  (!has_branches || TIFFSetField(tiff, TIFFTAG_SUBIFD, self->level_count - 1,
                                                                 (uint64_t[MOST_LEVELS]){0}))));
    if (is_georeferenced(self->description)) FV_TRY(write_georeferencing(output, self->description));
    return is_first ? set_metadata(self) : FV_OK;
}

/* ---- Blocks ---- */

/* The choice comes before the sizes are known, and LZW can make noise half as large again. */
static const char *mode_of(const writer *self) {
    const double growth = self->compression == COMPRESSION_LZW ? 1.5 : 1.02;
    const double bytes = (double)self->blocks * ((double)block_bytes(self) * growth + 64);
    return bytes + (double)(self->pages * self->level_count * PAGE_OVERHEAD) + 0x1p26 > UINT32_MAX ? "w8" : "w";
}

static fv_status start_spool(writer *self, const char *path) {
    FV_TRY(fv_draft_create(path, &self->draft));
    FV_TRY(tiff_open(&self->spool, fv_draft_descriptor(self->draft), path, "w8"));
    TIFF *tiff = self->spool.tiff;
    return tiff_check(&self->spool, set_size(self, tiff, self->block_width, self->blocks * self->block_height, false) &&
                                        set_coding(self, tiff));
}

fv_status create_tiff(tiff_dialect dialect, const fv_write_request *request, const fv_description *description,
                      fv_access *access, void **file) {
    writer *self = *file = malloc(sizeof *self);
    if (!self) return fv_out_of_memory();
    *self = (writer){{close_tiff_writer}, description, .dialect = dialect};
    FV_TRY(choose_compression(request->compression, &self->compression));
    FV_TRY(lay_out(self));
    *access = (fv_access){.chunk = *FV_SHAPE(1, 1, self->block_height, self->block_width, self->samples),
                          .coarser_levels = self->level_count - 1,
                          .halved = 1 << ROW | 1 << COLUMN,
                          .codec_bytes = 5 * block_bytes(self) + 32 * (uint64_t)self->blocks};
    FV_TRY(tiff_open(&self->output, request->descriptor, request->path, mode_of(self)));
    self->output.tail.behind_bytes = request->behind_bytes;
    return self->pages > 1 || dialect == TIFF_COG || self->level_count > 1 ? start_spool(self, request->path)
                                                                           : start_directory(self, 0, 0);
}

static void subtract_bytes(const uint8_t *restrict row, size_t step, size_t count, uint8_t *restrict differences) {
    for (size_t i = step; i < count; i++) differences[i] = (uint8_t)(row[i] - row[i - step]);
}

static void subtract_words(const uint16_t *restrict row, size_t step, size_t count, uint16_t *restrict differences) {
    for (size_t i = step; i < count; i++) differences[i] = (uint16_t)(row[i] - row[i - step]);
}

static const uint8_t *predict(const writer *self, const uint8_t *block, size_t size) {
    const size_t samples = (size_t)self->samples, count = (size_t)self->block_width * samples;
    const size_t row_bytes = (size_t)self->block_width * pixel_bytes(self);
    for (size_t at = 0; at < size; at += row_bytes) {
        memcpy(self->differences + at, block + at, pixel_bytes(self));
        if (row_bytes == count)
            subtract_bytes(block + at, samples, count, self->differences + at);
        else
            subtract_words((const uint16_t *)(block + at), samples, count, (uint16_t *)(self->differences + at));
    }
    return self->differences;
}

/* An image's differences have few matches, so a search for short or distant ones only takes time. */
static fv_status start_quick_codec(writer *self) {
    self->differences = malloc(block_bytes(self));
    self->coded = malloc(deflate_bound(block_bytes(self)));
    if (!self->differences || !self->coded) return fv_out_of_memory();
    if (self->compression != COMPRESSION_ZSTD) return FV_OK;
    if (!(self->zstd = ZSTD_createCCtx())) return fv_out_of_memory();
    ZSTD_CCtx_setParameter(self->zstd, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(self->zstd, ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(self->zstd, ZSTD_c_hashLog, 6);
    return FV_OK;
}

/* Labels have long matches, for which libtiff's own settings are worth their time. */
static bool codes_quickly(const writer *self) {
    return (self->compression == COMPRESSION_ADOBE_DEFLATE || self->compression == COMPRESSION_ZSTD) &&
           self->description->content != FV_LABELS;
}

static fv_status code_quickly(writer *self, const tiff_stream *stream, uint32_t index, const uint8_t *block,
                              size_t size) {
    if (!self->coded) FV_TRY(start_quick_codec(self));
    const uint8_t *bytes = predicts(self) ? predict(self, block, size) : block;
    const size_t coded = self->zstd ? ZSTD_compress2(self->zstd, self->coded, deflate_bound(size), bytes, size)
                                    : deflate_block(&(deflater){.checksum = libdeflate_adler32(1, bytes, size)}, bytes,
                                                    size, true, self->coded);
    if (ZSTD_isError(coded)) return fv_out_of_memory();
    return tiff_check(stream, (TIFFIsTiled(stream->tiff) ? TIFFWriteRawTile : TIFFWriteRawStrip)(
                                  stream->tiff, index, self->coded, (tmsize_t)coded) == (tmsize_t)coded);
}

fv_status write_tiff(void *file, int level, const fv_region *box, const void *dense) {
    writer *self = file;
    /* With room for a block that compression has made larger, when the spool is copied. */
    if (!self->block) self->block = malloc(2 * block_bytes(self) + PAGE_OVERHEAD);
    if (!self->block) return fv_out_of_memory();
    const level_grid *grid = &self->levels[level];
    const fv_span *spans = box->spans;
    const int64_t *extents = self->description->shape.dims, rows = spans[ROW].end - spans[ROW].begin;
    const int64_t page =
        ((spans[TIME].begin * extents[DEPTH] + spans[DEPTH].begin) * extents[CHANNEL] + spans[CHANNEL].begin) /
        self->samples;
    const int64_t row = page * grid->down + spans[ROW].begin / self->block_height;
    const uint32_t index = (uint32_t)(grid->first_block + row * grid->across + spans[COLUMN].begin / self->block_width);
    const int64_t columns = spans[COLUMN].end - spans[COLUMN].begin;
    const fv_shape *block = FV_SHAPE(self->dialect == TIFF_IMAGEJ ? rows : self->block_height, self->block_width);
    const tmsize_t size = fv_shape_count(block) * (tmsize_t)pixel_bytes(self);
    const tiff_stream *stream = self->draft ? &self->spool : &self->output;
    const bool is_whole = rows * columns == fv_shape_count(block);
    if (is_whole && codes_quickly(self)) return code_quickly(self, stream, index, dense, (size_t)size);
    if (!is_whole) memset(self->block, 0, (size_t)size);
    fv_region_write(self->block, block, pixel_bytes(self), FV_REGION({0, rows}, {0, columns}), dense);
    if (codes_quickly(self)) return code_quickly(self, stream, index, self->block, (size_t)size);
    return tiff_check(stream, (TIFFIsTiled(stream->tiff) ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(
                                  stream->tiff, index, self->block, size) == size);
}

/* In a COG each block has its size before it and its last bytes again after it, which save GDAL a request. */
static fv_status copy_block(writer *self, uint32_t from, uint32_t to) {
    TIFF *tiff = self->output.tiff;
    const uint64_t size = TIFFGetStrileByteCount(self->spool.tiff, from);
    FV_REQUIRE(size >= 1 && size <= 2 * block_bytes(self) + PAGE_OVERHEAD, "block %" PRIu32 " was not written", from);
    FV_TRY(fv_read_at(self->spool.descriptor, self->spool.path, self->block, size,
                      TIFFGetStrileOffset(self->spool.tiff, from)));
    const uint8_t leader[] = {(uint8_t)size, (uint8_t)(size >> 8), (uint8_t)(size >> 16), (uint8_t)(size >> 24)};
    if (self->dialect == TIFF_COG) FV_TRY(tiff_append(&self->output, leader, sizeof leader));
    FV_TRY(tiff_check(&self->output, (TIFFIsTiled(tiff) ? TIFFWriteRawTile : TIFFWriteRawStrip)(
                                         tiff, to, self->block, (tmsize_t)size) == (tmsize_t)size));
    return self->dialect == TIFF_COG ? tiff_append(&self->output, self->block + size - 4, 4) : FV_OK;
}

static fv_status copy_blocks(writer *self, int64_t page, int level) {
    const level_grid *grid = &self->levels[level];
    const int64_t count = grid->across * grid->down;
    for (int64_t i = 0; i < count; i++)
        FV_TRY(copy_block(self, (uint32_t)(grid->first_block + page * count + i), (uint32_t)i));
    return FV_OK;
}

/* All directories come first, then their tables of blocks, and then the levels from the smallest. */
static fv_status assemble_cog(writer *self) {
    static const char layout[] = "LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
                                 "BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n ";
    tiff_stream *output = &self->output;
    TIFF *tiff = output->tiff;
    char notice[256];
    snprintf(notice, sizeof notice, "GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s", (int)strlen(layout), layout);
    FV_TRY(tiff_append(output, notice, strlen(notice)));
    for (int level = 0; level < self->level_count; level++) {
        FV_TRY(start_directory(self, 0, level));
        FV_TRY(tiff_check(output, TIFFDeferStrileArrayWriting(tiff) && TIFFWriteCheck(tiff, true, "COG") &&
                                      TIFFWriteDirectory(tiff)));
    }
    for (int level = 0; level < self->level_count; level++)
        FV_TRY(tiff_check(output, TIFFSetDirectory(tiff, (tdir_t)level) && TIFFForceStrileArrayWriting(tiff)));
    for (int level = self->level_count; level--;) {
        FV_TRY(tiff_check(output, TIFFSetDirectory(tiff, (tdir_t)level)));
        FV_TRY(copy_blocks(self, 0, level));
        FV_TRY(tiff_check(output, TIFFFlush(tiff)));
    }
    return FV_OK;
}

static fv_status assemble_pages(writer *self) {
    for (int64_t page = 0; page < self->pages; page++)
        for (int level = 0; level < self->level_count; level++) {
            if (self->draft) FV_TRY(start_directory(self, page, level));
            if (self->draft) FV_TRY(copy_blocks(self, page, level));
            FV_TRY(tiff_check(&self->output, TIFFWriteDirectory(self->output.tiff)));
        }
    return FV_OK;
}

fv_status finish_tiff(void *file) {
    writer *self = file;
    FV_TRY(tiff_flush(&self->spool));
    FV_TRY(self->dialect == TIFF_COG ? assemble_cog(self) : assemble_pages(self));
    return tiff_flush(&self->output);
}

void close_tiff_writer(void *file) {
    writer *self = file;
    tiff_close(&self->output);
    tiff_close(&self->spool);
    fv_draft_destroy(self->draft);
    free(self->block);
    free(self->differences);
    free(self->coded);
    ZSTD_freeCCtx(self->zstd);
    free(self);
}
