/* TIFF input: strips or tiles, interleaved or planar, with each page a slice of a volume. */
#include "pixels.h"
#include "text/progress.h"
#include "tiff_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { RELEASE_BYTES = 4 << 20 };
/* The most that a codec keeps for each pixel of a row: the fax codecs' lists of runs. */
enum { CODEC_BYTES_A_COLUMN = 16 };

/* How a page is stored, and what it becomes. */
typedef struct page_layout {
    uint32_t width, height, block_width, block_height; /* a block is a tile, or one row of a strip */
    uint16_t bits, samples, photometric, orientation;
    bool planar, premultiplied;
    const uint16_t *palette[3];
    int palette_shift;
    uint64_t block_bytes, pixel_bytes; /* of a block: as stored, and as converted */
    uint64_t decoder_bytes;
    fv_dtype dtype;
    fv_shape shape;
} page_layout;

typedef struct reader {
    data_file *file;
    tiff_stream stream;
    page_layout layout;
    int64_t page;
    uint8_t *block, *pixels; /* as stored, and as converted */
    uint64_t done_bytes, released_bytes;
} reader;

static uint16_t short_field(TIFF *tiff, uint32_t tag, uint16_t absent) {
    uint16_t value;
    return TIFFGetField(tiff, tag, &value) ? value : absent;
}

static uint32_t long_field(TIFF *tiff, uint32_t tag) {
    uint32_t value;
    return TIFFGetFieldDefaulted(tiff, tag, &value) ? value : 0;
}

/* Depths that are not whole bytes widen to 8 or 16 bits. */
static fv_status find_type(TIFF *tiff, page_layout *layout) {
    uint16_t format = short_field(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    if (format == SAMPLEFORMAT_VOID) format = SAMPLEFORMAT_UINT;
    const bool widens = format == SAMPLEFORMAT_UINT && layout->bits >= 1 && layout->bits < 16;
    const size_t bits = !widens ? layout->bits : layout->bits <= 8 ? 8 : 16;
    for (layout->dtype = FV_F32; layout->dtype <= FV_U64; layout->dtype++)
        if (bits && 8 * fv_dtype_size(layout->dtype) == bits && tiff_sample_format(layout->dtype) == format)
            return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "samples of %d bits in TIFF format %d are not supported", layout->bits,
                   format);
}

/* A palette should have 16 bits a colour, but some programs write 8. */
static int find_palette_shift(const page_layout *layout) {
    for (size_t i = 0; i < (size_t)3 << layout->bits; i++)
        if (layout->palette[i % 3][i / 3] > UINT8_MAX) return 8;
    return 0;
}

static bool is_premultiplied(TIFF *tiff, const page_layout *layout) {
    uint16_t count = 0, *kinds = NULL;
    return layout->samples > 1 && TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count == 1 &&
           kinds[0] == EXTRASAMPLE_ASSOCALPHA;
}

static fv_status find_colours(TIFF *tiff, page_layout *layout) {
    const bool is_jpeg = short_field(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_JPEG;
    const bool is_short = layout->dtype == FV_U8 || layout->dtype == FV_U16;
    layout->premultiplied = is_short && is_premultiplied(tiff, layout);
    FV_REQUIRE(!layout->premultiplied || !layout->planar, "premultiplied alpha in separate planes is not supported");
    switch (layout->photometric) {
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_RGB: return FV_OK;
    case PHOTOMETRIC_MINISWHITE: FV_REQUIRE(is_short, "white-is-zero samples must have at most 16 bits"); return FV_OK;
    case PHOTOMETRIC_PALETTE:
        FV_REQUIRE(
            is_short && layout->samples == 1 &&
                TIFFGetField(tiff, TIFFTAG_COLORMAP, &layout->palette[0], &layout->palette[1], &layout->palette[2]),
            "the palette is missing or not supported");
        layout->palette_shift = find_palette_shift(layout);
        layout->dtype = FV_U8;
        return FV_OK;
    case PHOTOMETRIC_SEPARATED:
        FV_REQUIRE(is_short && layout->samples == 4 && !layout->planar && !layout->premultiplied &&
                       short_field(tiff, TIFFTAG_INKSET, INKSET_CMYK) == INKSET_CMYK,
                   "of inks, only interleaved CMYK without alpha is supported: save the image as RGB");
        return FV_OK;
    case PHOTOMETRIC_YCBCR:
        FV_REQUIRE(is_jpeg && !layout->planar && TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB),
                   "YCbCr is supported only with JPEG compression: save the image as RGB");
        return FV_OK;
    default:
        return fv_fail(FV_ERROR_UNSUPPORTED, "TIFF colour space %d is not supported: save the image as RGB or grey",
                       layout->photometric);
    }
}

/* Other codecs than these unpack a whole strip to give a row of it. */
static bool decodes_by_rows(TIFF *tiff) {
    static const uint16_t codecs[] = {COMPRESSION_NONE,          COMPRESSION_CCITTRLE, COMPRESSION_CCITTFAX3,
                                      COMPRESSION_CCITTFAX4,     COMPRESSION_LZW,      COMPRESSION_JPEG,
                                      COMPRESSION_ADOBE_DEFLATE, COMPRESSION_DEFLATE,  COMPRESSION_PACKBITS,
                                      COMPRESSION_LZMA,          COMPRESSION_ZSTD};
    for (size_t i = 0; i < FV_COUNT(codecs); i++)
        if (short_field(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) == codecs[i]) return true;
    return false;
}

static fv_status measure_blocks(const tiff_stream *stream, page_layout *layout) {
    TIFF *tiff = stream->tiff;
    const bool tiled = TIFFIsTiled(tiff);
    layout->block_width = tiled ? long_field(tiff, TIFFTAG_TILEWIDTH) : layout->width;
    layout->block_height = tiled ? long_field(tiff, TIFFTAG_TILELENGTH) : 1;
    layout->block_bytes = tiled ? TIFFTileSize64(tiff) : TIFFScanlineSize64(tiff);
    FV_TRY(tiff_check(stream, layout->width && layout->height && layout->block_bytes));
    FV_REQUIRE(layout->block_bytes < INT32_MAX, "a %s of over 2 GiB is not supported", tiled ? "tile" : "row");
    const int64_t channels = fv_max(layout->shape.dims[IMAGE_SAMPLE], layout->planar ? 1 : layout->samples);
    layout->pixel_bytes =
        (uint64_t)layout->block_width * layout->block_height * (uint64_t)channels * fv_dtype_size(layout->dtype);
    const uint64_t unpacked = tiled || decodes_by_rows(tiff) ? layout->block_bytes : TIFFStripSize64(tiff);
    layout->decoder_bytes =
        layout->block_bytes + layout->pixel_bytes + unpacked + (uint64_t)CODEC_BYTES_A_COLUMN * layout->block_width;
    return FV_OK;
}

static fv_status read_layout(const tiff_stream *stream, page_layout *layout) {
    TIFF *tiff = stream->tiff;
    *layout = (page_layout){
        .width = long_field(tiff, TIFFTAG_IMAGEWIDTH),
        .height = long_field(tiff, TIFFTAG_IMAGELENGTH),
        .bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE, 1),
        .samples = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1),
        .photometric = short_field(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK),
        .orientation = short_field(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT),
    };
    layout->planar = layout->samples > 1 && short_field(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    FV_REQUIRE(long_field(tiff, TIFFTAG_IMAGEDEPTH) <= 1, "a volume in one page is not supported: save a page a slice");
    FV_TRY(find_type(tiff, layout));
    FV_TRY(find_colours(tiff, layout));
    layout->shape = image_shape(1, layout->height, layout->width, 1);
    const bool becomes_rgb = layout->palette[0] || layout->photometric == PHOTOMETRIC_SEPARATED;
    layout->shape.dims[layout->planar ? IMAGE_PLANE : IMAGE_SAMPLE] = becomes_rgb ? 3 : layout->samples;
    return measure_blocks(stream, layout);
}

/* Thumbnails, masks and the smaller levels of a pyramid are not pages. */
static fv_status visit_pages(reader *self, fv_status (*visit)(reader *)) {
    TIFF *tiff = self->stream.tiff;
    for (;;) {
        if (!(long_field(tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK))) {
            FV_TRY(read_layout(&self->stream, &self->layout));
            FV_TRY(visit(self));
            self->page++;
        }
        tiff_release_pages(&self->stream);
        if (TIFFLastDirectory(tiff)) break;
        FV_TRY(tiff_check(&self->stream, TIFFReadDirectory(tiff)));
    }
    FV_REQUIRE(self->page, "the file holds only thumbnails");
    return FV_OK;
}

static fv_status require_like_first(const reader *self) {
    fv_shape first = self->file->shape;
    first.dims[IMAGE_PAGE] = 1;
    FV_REQUIRE(fv_shape_equal(&first, &self->layout.shape) && self->file->dtype == self->layout.dtype,
               "page %" PRId64 " differs from the first in size, channels or type, so they make no volume",
               self->page + 1);
    return FV_OK;
}

static fv_status count_page(reader *self) {
    data_file *file = self->file;
    if (self->page == 0) {
        file->dtype = self->layout.dtype;
        file->shape = self->layout.shape;
        file->orientation = self->layout.orientation;
    }
    file->shape.dims[IMAGE_PAGE] = self->page + 1;
    if (self->layout.decoder_bytes > file->decoder_bytes) file->decoder_bytes = self->layout.decoder_bytes;
    return require_like_first(self);
}

static uint32_t sample_at(const uint8_t *row, size_t index, unsigned bits) {
    if (bits == 8) return row[index];
    if (bits == 16) return ((const uint16_t *)row)[index];
    uint32_t value = 0;
    for (size_t bit = index * bits; bit < (index + 1) * bits; bit++)
        value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

/* Converts `count` samples of a row. Of white-is-zero samples only the first channel is inverted, not an alpha. */
static void convert_row(const page_layout *layout, int64_t plane, const uint8_t *row, size_t count, uint8_t *pixels) {
    const size_t size = fv_dtype_size(layout->dtype), interleaved = layout->planar ? 1 : layout->samples;
    const bool inverts = layout->photometric == PHOTOMETRIC_MINISWHITE && plane == 0;
    if (layout->palette[0]) {
        for (size_t i = 0; i < 3 * count; i++)
            pixels[i] = (uint8_t)(layout->palette[i % 3][sample_at(row, i / 3, layout->bits)] >> layout->palette_shift);
    } else if (inverts || layout->bits != 8 * size) {
        const uint64_t stored_white = (1U << layout->bits) - 1, white = (1U << 8 * size) - 1;
        for (size_t i = 0; i < count; i++) {
            const uint64_t value = (sample_at(row, i, layout->bits) * white + stored_white / 2) / stored_white;
            fv_store_integer(pixels, layout->dtype, (int64_t)i,
                             (int64_t)(inverts && i % interleaved == 0 ? white - value : value));
        }
    } else {
        memcpy(pixels, row, count * size);
    }
    const int64_t columns = (int64_t)(count / interleaved);
    if (layout->photometric == PHOTOMETRIC_SEPARATED) cmyk_to_rgb(pixels, layout->dtype, columns, false);
    if (layout->premultiplied) divide_by_alpha(pixels, layout->dtype, columns, layout->samples);
}

static fv_status read_block(reader *self, int64_t plane, int64_t top, int64_t left) {
    const page_layout *layout = &self->layout;
    TIFF *tiff = self->stream.tiff;
    const tmsize_t outcome = TIFFIsTiled(tiff)
                                 ? TIFFReadTile(tiff, self->block, (uint32_t)left, (uint32_t)top, 0, (uint16_t)plane)
                                 : TIFFReadScanline(tiff, self->block, (uint32_t)top, (uint16_t)plane);
    FV_TRY(tiff_check(&self->stream, outcome > 0));

    const int64_t rows = fv_min(layout->block_height, layout->height - top);
    const int64_t columns = fv_min(layout->block_width, layout->width - left);
    const size_t row_bytes = (size_t)(columns * layout->shape.dims[IMAGE_SAMPLE]) * fv_dtype_size(layout->dtype);
    for (size_t y = 0; y < (size_t)rows; y++)
        convert_row(layout, plane, self->block + y * (layout->block_bytes / layout->block_height),
                    (size_t)columns * (layout->planar ? 1 : layout->samples), self->pixels + y * row_bytes);
    fv_region box = image_row(self->file, plane, self->page, top);
    box.spans[IMAGE_ROW].end = top + rows;
    box.spans[IMAGE_COLUMN] = (fv_span){left, left + columns};

    self->done_bytes += (size_t)rows * row_bytes;
    progress_show((double)self->done_bytes / (double)file_bytes(self->file));
    if (self->done_bytes - self->released_bytes > RELEASE_BYTES) {
        tiff_release_pages(&self->stream);
        self->released_bytes = self->done_bytes;
    }
    return file_write(self->file, &box, self->pixels);
}

static fv_status read_page(reader *self) {
    const page_layout *layout = &self->layout;
    FV_TRY(require_like_first(self));
    FV_REQUIRE(self->page < self->file->shape.dims[IMAGE_PAGE], "the file changed while it was read");
    free(self->block);
    free(self->pixels);
    self->block = allocate(layout->block_bytes, 1);
    self->pixels = allocate(layout->pixel_bytes, 1);
    for (int64_t plane = 0; plane < layout->shape.dims[IMAGE_PLANE]; plane++)
        for (int64_t top = 0; top < layout->height; top += layout->block_height)
            for (int64_t left = 0; left < layout->width; left += layout->block_width)
                FV_TRY(read_block(self, plane, top, left));
    return FV_OK;
}

static fv_status with_reader(data_file *file, fv_status (*visit)(reader *)) {
    const int descriptor = open(file->source, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return fv_fail(FV_ERROR_IO, "%s", strerror(errno));
    reader self = {.file = file};
    fv_status status = tiff_open(&self.stream, descriptor, "r");
    if (status == FV_OK) status = visit_pages(&self, visit);
    tiff_close(&self.stream);
    close(descriptor);
    free(self.block);
    free(self.pixels);
    return status;
}

fv_status open_tiff(data_file *file) { return with_reader(file, count_page); }
fv_status decode_tiff(data_file *file) { return with_reader(file, read_page); }
