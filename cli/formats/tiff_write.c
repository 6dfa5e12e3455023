/* TIFF output: uncompressed strips, a page for each slice of a volume, and BigTIFF where 4 GiB would not do. */
#include "text/progress.h"
#include "tiff_stream.h"

enum { STRIP_BYTES = 1 << 18, MOST_TAG_BYTES = 1 << 10 };

static bool describe_page(TIFF *tiff, const data_file *file) {
    const int64_t *extents = file->shape.dims;
    const int channels = (int)extents[IMAGE_SAMPLE];
    const bool is_colour = channels == 3 || channels == 4;
    const int extra_count = channels - (is_colour ? 3 : 1);
    uint16_t *extras = allocate((size_t)extra_count + 1, sizeof *extras);
    if (channels == 4 && (file->dtype == FV_U8 || file->dtype == FV_U16)) extras[0] = EXTRASAMPLE_UNASSALPHA;
    const bool described =
        TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)extents[IMAGE_COLUMN]) &&
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)extents[IMAGE_ROW]) &&
        TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, channels) &&
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * (int)fv_dtype_size(file->dtype)) &&
        TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, tiff_sample_format(file->dtype)) &&
        TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, is_colour ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK) &&
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)fv_ceil_div(STRIP_BYTES, (int64_t)image_row_bytes(file))) &&
        (!extra_count || TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, extra_count, extras));
    free(extras);
    return described;
}

static fv_status write_pages(const tiff_stream *stream, const data_file *file, void *row) {
    const int64_t pages = file->shape.dims[IMAGE_PAGE], height = file->shape.dims[IMAGE_ROW];
    for (int64_t page = 0; page < pages; page++) {
        FV_TRY(tiff_check(stream, describe_page(stream->tiff, file)));
        for (int64_t y = 0; y < height; y++) {
            const fv_region box = image_row(file, 0, page, y);
            FV_TRY(file_read(file, &box, row));
            FV_TRY(tiff_check(stream, TIFFWriteScanline(stream->tiff, row, (uint32_t)y, 0) == 1));
            progress_show((double)(page * height + y) / (double)(pages * height));
        }
        FV_TRY(tiff_check(stream, TIFFWriteDirectory(stream->tiff)));
    }
    return FV_OK;
}

static bool needs_big_offsets(const data_file *file) {
    const int64_t page_overhead = MOST_TAG_BYTES + 8 * (file->shape.dims[IMAGE_ROW] + file->shape.dims[IMAGE_SAMPLE]);
    return file_bytes(file) + (uint64_t)(file->shape.dims[IMAGE_PAGE] * page_overhead) > UINT32_MAX;
}

fv_status encode_tiff(data_file *file) {
    tiff_stream stream;
    void *row = allocate(image_row_bytes(file), 1);
    fv_status status = tiff_open(&stream, fv_draft_descriptor(file->draft), needs_big_offsets(file) ? "w8" : "w");
    if (status == FV_OK) status = write_pages(&stream, file, row);
    tiff_close(&stream);
    free(row);
    return status;
}
