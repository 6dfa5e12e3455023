#include "page.h"

#include "common/pixels.h"

#include <fovea/platform.h>
#include <stdlib.h>
#include <string.h>

enum { RELEASE_BYTES = 4 << 20 };
/* The most that a codec keeps for each pixel of a row: the fax codecs' lists of runs. */
enum { CODEC_BYTES_A_COLUMN = 16 };

/* ---- Layout ---- */

/* Depths that are not whole bytes widen to 8 or 16 bits. */
static fv_status find_type(TIFF *tiff, page_layout *layout) {
    uint16_t format = tiff_short(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    if (format == SAMPLEFORMAT_VOID) format = SAMPLEFORMAT_UINT;
    const bool widens = format == SAMPLEFORMAT_UINT && layout->bits >= 1 && layout->bits < 16;
    const size_t bits = !widens ? layout->bits : layout->bits <= 8 ? 8 : 16;
    for (layout->dtype = FV_F32; layout->dtype <= FV_U64; layout->dtype++)
        if (FV_TYPE(layout->dtype) & FV_ALL_TYPES && 8 * fv_dtype_size(layout->dtype) == bits &&
            tiff_sample_format(layout->dtype) == format)
            return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "samples of %d bits in TIFF format %d are not supported", layout->bits,
                   format);
}

static fv_status find_palette(TIFF *tiff, page_layout *layout) {
    FV_REQUIRE(layout->dtype == FV_U8 && layout->samples == 1 &&
                   TIFFGetField(tiff, TIFFTAG_COLORMAP, &layout->palette[0], &layout->palette[1], &layout->palette[2]),
               "the palette is missing or not supported");
    layout->channels = 3;
    /* A palette should have 16 bits a colour, but some programs write 8. */
    for (size_t i = 0; i < (size_t)3 << layout->bits; i++)
        if (layout->palette[i % 3][i / 3] > UINT8_MAX) layout->palette_shift = 8;
    return FV_OK;
}

static fv_status find_alpha(TIFF *tiff, page_layout *layout) {
    uint16_t count = 0, *kinds = NULL;
    if (layout->samples == 1 || !TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) || !count) return FV_OK;
    layout->has_alpha = kinds[count - 1] != EXTRASAMPLE_UNSPECIFIED;
    layout->premultiplied = count == 1 && kinds[0] == EXTRASAMPLE_ASSOCALPHA && layout->bits % 8 == 0 &&
                            (layout->dtype == FV_U8 || layout->dtype == FV_U16);
    FV_REQUIRE(!layout->premultiplied || !layout->planar, "premultiplied alpha in separate planes is not supported");
    return FV_OK;
}

static fv_status find_colours(TIFF *tiff, bool measures, page_layout *layout) {
    const bool is_short = layout->dtype == FV_U8 || layout->dtype == FV_U16;
    layout->channels = layout->samples;
    layout->stretches = layout->bits < 8 && !measures;
    switch (layout->photometric) {
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_MASK:
    case PHOTOMETRIC_RGB: return FV_OK;
    case PHOTOMETRIC_MINISWHITE:
        layout->inverts = !measures;
        FV_REQUIRE(measures || is_short, "white-is-zero samples must have at most 16 bits");
        return FV_OK;
    case PHOTOMETRIC_PALETTE: return measures || layout->bits > 8 ? FV_OK : find_palette(tiff, layout);
    case PHOTOMETRIC_SEPARATED:
        FV_REQUIRE(is_short && layout->bits % 8 == 0 && layout->samples == 4 && !layout->planar && !layout->has_alpha &&
                       tiff_short(tiff, TIFFTAG_INKSET, INKSET_CMYK) == INKSET_CMYK,
                   "of inks, only interleaved CMYK without alpha is supported: save the image as RGB");
        layout->channels = 3;
        return FV_OK;
    case PHOTOMETRIC_YCBCR:
        FV_REQUIRE(layout->compression == COMPRESSION_JPEG && !layout->planar &&
                       TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB),
                   "YCbCr is supported only with JPEG compression: save the image as RGB");
        return FV_OK;
    default:
        return fv_fail(FV_ERROR_UNSUPPORTED, "TIFF colour space %d is not supported: save the image as RGB or grey",
                       layout->photometric);
    }
}

/* Other codecs than these unpack a whole strip to give a row of it. */
static bool decodes_by_rows(const page_layout *layout) {
    static const uint16_t codecs[] = {COMPRESSION_NONE,          COMPRESSION_CCITTRLE, COMPRESSION_CCITTFAX3,
                                      COMPRESSION_CCITTFAX4,     COMPRESSION_LZW,      COMPRESSION_JPEG,
                                      COMPRESSION_ADOBE_DEFLATE, COMPRESSION_DEFLATE,  COMPRESSION_PACKBITS,
                                      COMPRESSION_LZMA,          COMPRESSION_ZSTD};
    for (size_t i = 0; i < FV_COUNT(codecs); i++)
        if (layout->compression == codecs[i]) return true;
    return false;
}

static size_t converted_row_bytes(const page_layout *layout) {
    return layout->block_width * (size_t)fv_max(layout->channels, layout->samples) * fv_dtype_size(layout->dtype);
}

static fv_status measure_blocks(const tiff_stream *stream, page_layout *layout) {
    TIFF *tiff = stream->tiff;
    layout->block_width = layout->tiled ? tiff_long(tiff, TIFFTAG_TILEWIDTH) : layout->width;
    layout->block_height = layout->tiled ? tiff_long(tiff, TIFFTAG_TILELENGTH)
                                         : (uint32_t)fv_min(tiff_long(tiff, TIFFTAG_ROWSPERSTRIP), layout->height);
    layout->row_bytes = layout->tiled ? TIFFTileRowSize64(tiff) : TIFFScanlineSize64(tiff);
    const uint64_t unit = layout->tiled ? TIFFTileSize64(tiff) : layout->row_bytes;
    FV_TRY(tiff_check(stream, layout->width && layout->height && layout->block_height && layout->row_bytes && unit));
    FV_REQUIRE(unit < INT32_MAX, "a %s of over 2 GiB is not supported", layout->tiled ? "tile" : "row");
    const uint64_t packed = layout->tiled || decodes_by_rows(layout) ? unit : TIFFStripSize64(tiff);
    layout->decoder_bytes =
        unit + packed + converted_row_bytes(layout) + (uint64_t)CODEC_BYTES_A_COLUMN * layout->block_width;
    return FV_OK;
}

static fv_status read_layout(page_decoder *self) {
    TIFF *tiff = self->stream.tiff;
    page_layout *layout = &self->layout;
    *layout = (page_layout){
        .width = tiff_long(tiff, TIFFTAG_IMAGEWIDTH),
        .height = tiff_long(tiff, TIFFTAG_IMAGELENGTH),
        .bits = tiff_short(tiff, TIFFTAG_BITSPERSAMPLE, 1),
        .samples = tiff_short(tiff, TIFFTAG_SAMPLESPERPIXEL, 1),
        .photometric = tiff_short(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK),
        .compression = tiff_short(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE),
        .tiled = TIFFIsTiled(tiff),
    };
    layout->planar = layout->samples > 1 && tiff_short(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    FV_REQUIRE(tiff_long(tiff, TIFFTAG_IMAGEDEPTH) <= 1, "a volume in one page is not supported: save a page a slice");
    if (!TIFFIsCODECConfigured(layout->compression))
        return fv_fail(FV_ERROR_UNSUPPORTED, "libtiff has no codec for compression %d", layout->compression);
    FV_TRY(find_type(tiff, layout));
    FV_TRY(find_alpha(tiff, layout));
    FV_TRY(find_colours(tiff, self->measures, layout));
    return measure_blocks(&self->stream, layout);
}

static void forget_page(page_decoder *self) {
    free(self->block);
    free(self->pixels);
    self->block = self->pixels = NULL;
    self->directory = 0;
    self->next_strip = UINT32_MAX;
}

fv_status page_select(page_decoder *self, uint64_t directory) {
    TIFF *tiff = self->stream.tiff;
    if (directory && directory == self->directory && directory == TIFFCurrentDirOffset(tiff)) return FV_OK;
    forget_page(self);
    FV_TRY(tiff_check(&self->stream, directory && TIFFSetSubDirectory(tiff, directory)));
    FV_TRY(read_layout(self));
    self->directory = directory;
    return FV_OK;
}

void page_close(page_decoder *self) {
    forget_page(self);
    tiff_close(&self->stream);
}

/* ---- Pixels ---- */

static uint32_t sample_at(const uint8_t *row, size_t index, unsigned bits) {
    if (bits == 8) return row[index];
    if (bits == 16) return ((const uint16_t *)row)[index];
    uint32_t value = 0;
    for (size_t bit = index * bits; bit < (index + 1) * bits; bit++)
        value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

/* Returns the row itself if it needs nothing. Of white-is-zero samples only the first is inverted, not an alpha. */
static const uint8_t *convert_row(const page_layout *layout, uint16_t plane, const uint8_t *row, uint8_t *pixels) {
    const size_t size = fv_dtype_size(layout->dtype), interleaved = layout->planar ? 1 : layout->samples;
    const size_t count = layout->block_width * interleaved;
    const bool inverts = layout->inverts && plane == 0, has_inks = layout->photometric == PHOTOMETRIC_SEPARATED;
    if (layout->palette[0]) {
        for (size_t i = 0; i < 3 * count; i++)
            pixels[i] = (uint8_t)(layout->palette[i % 3][sample_at(row, i / 3, layout->bits)] >> layout->palette_shift);
    } else if (inverts || layout->bits != 8 * size) {
        const uint32_t white = (1U << layout->bits) - 1;
        for (size_t i = 0; i < count; i++) {
            uint32_t value = sample_at(row, i, layout->bits);
            if (inverts && i % interleaved == 0) value = white - value;
            if (layout->stretches) value = (value * UINT8_MAX + white / 2) / white;
            fv_store_integer(pixels, layout->dtype, (int64_t)i, value);
        }
    } else if (has_inks || layout->premultiplied) {
        memcpy(pixels, row, count * size);
    } else {
        return row;
    }
    if (has_inks) cmyk_to_rgb(pixels, layout->dtype, layout->block_width, false);
    if (layout->premultiplied) divide_by_alpha(pixels, layout->dtype, layout->block_width, layout->samples);
    return pixels;
}

/* Stores row `y` of the block that starts at column `left`. NULL is a row of a block that was left out. */
static void store_row(page_decoder *self, const page_box *box, int64_t y, int64_t left, const uint8_t *row) {
    const page_layout *layout = &self->layout;
    const int64_t channels = layout->planar ? 1 : layout->channels;
    for (int64_t i = 0; !row && i < channels * layout->block_width; i++)
        fv_store_real(self->pixels, layout->dtype, i, box->fill);
    const size_t bytes = (size_t)channels * fv_dtype_size(layout->dtype);
    const int64_t first = fv_max(left, box->columns.begin), width = box->columns.end - box->columns.begin;
    const size_t count = (size_t)(fv_min(left + layout->block_width, box->columns.end) - first);
    const uint8_t *from = row ? convert_row(layout, box->plane, row, self->pixels) : self->pixels;
    from += (size_t)(first - left) * bytes;
    uint8_t *to = box->dense + (size_t)((y - box->rows.begin) * width + first - box->columns.begin) * box->pixel_bytes;
    if (bytes == box->pixel_bytes)
        memcpy(to, from, count * bytes);
    else
        for (size_t x = 0; x < count; x++) memcpy(to + x * box->pixel_bytes, from + x * bytes, bytes);
}

static bool is_left_out(TIFF *tiff, uint32_t block) {
    int failed = false;
    return !TIFFGetStrileByteCountWithErr(tiff, block, &failed) && !failed &&
           !TIFFGetStrileOffsetWithErr(tiff, block, &failed) && !failed;
}

static fv_status read_tile(page_decoder *self, const page_box *box, int64_t top, int64_t left) {
    const page_layout *layout = &self->layout;
    TIFF *tiff = self->stream.tiff;
    const uint32_t tile = TIFFComputeTile(tiff, (uint32_t)left, (uint32_t)top, 0, box->plane);
    const bool is_stored = !is_left_out(tiff, tile);
    if (is_stored) FV_TRY(tiff_check(&self->stream, TIFFReadEncodedTile(tiff, tile, self->block, -1) > 0));
    for (int64_t y = fv_max(top, box->rows.begin); y < fv_min(top + layout->block_height, box->rows.end); y++)
        store_row(self, box, y, left, is_stored ? self->block + (size_t)(y - top) * layout->row_bytes : NULL);
    return FV_OK;
}

static fv_status read_raw_row(page_decoder *self, uint16_t plane, uint32_t y) {
    const page_layout *layout = &self->layout;
    const tiff_stream *stream = &self->stream;
    const uint64_t offset = self->raw_offset + ((uint64_t)plane * layout->height + y) * layout->row_bytes;
    FV_TRY(fv_read_at(stream->descriptor, stream->path, self->block, layout->row_bytes, offset));
    if (TIFFIsByteSwapped(stream->tiff) && layout->bits % 8 == 0)
        swap_bytes(self->block, layout->row_bytes, fv_dtype_size(layout->dtype));
    return FV_OK;
}

/* A codec cannot skip, so the rows before this one in its strip are decoded too, unless they just were. */
static fv_status decode_row(page_decoder *self, uint16_t plane, uint32_t strip, uint32_t y) {
    const bool goes_on = strip == self->next_strip && y >= self->next_row;
    const uint32_t start = goes_on ? self->next_row : y - y % self->layout.block_height;
    self->next_strip = UINT32_MAX;
    for (uint32_t row = self->layout.compression == COMPRESSION_NONE ? y : start; row <= y; row++) {
        FV_TRY(tiff_check(&self->stream, TIFFReadScanline(self->stream.tiff, self->block, row, plane) > 0));
        self->bytes_since_release += self->layout.row_bytes;
        if (self->stream.mapping && self->bytes_since_release > RELEASE_BYTES) {
            fv_drop_pages(self->stream.mapping, self->stream.size);
            self->bytes_since_release = 0;
        }
    }
    self->next_strip = strip;
    self->next_row = y + 1;
    return FV_OK;
}

static fv_status read_row(page_decoder *self, const page_box *box, uint32_t y) {
    const uint32_t strip = TIFFComputeStrip(self->stream.tiff, y, box->plane);
    const bool is_stored = !is_left_out(self->stream.tiff, strip);
    if (is_stored)
        FV_TRY(self->raw_offset ? read_raw_row(self, box->plane, y) : decode_row(self, box->plane, strip, y));
    store_row(self, box, y, 0, is_stored ? self->block : NULL);
    return FV_OK;
}

fv_status page_read(page_decoder *self, const page_box *box) {
    const page_layout *layout = &self->layout;
    if (!self->block) self->block = calloc(1, layout->tiled ? TIFFTileSize64(self->stream.tiff) : layout->row_bytes);
    if (!self->pixels) self->pixels = malloc(converted_row_bytes(layout));
    if (!self->block || !self->pixels) return fv_out_of_memory();
    const int64_t height = layout->tiled ? layout->block_height : 1, width = layout->block_width;
    for (int64_t top = box->rows.begin / height * height; top < box->rows.end; top += height)
        for (int64_t left = box->columns.begin / width * width; left < box->columns.end; left += width)
            FV_TRY(layout->tiled ? read_tile(self, box, top, left) : read_row(self, box, (uint32_t)top));
    return FV_OK;
}
