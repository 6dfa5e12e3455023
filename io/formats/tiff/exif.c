#include "exif.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_DIRECTORY_AT = 4, HEADER_BYTES = 8 };

static const uint32_t text_tags[] = {TIFFTAG_MAKE, TIFFTAG_MODEL, TIFFTAG_DATETIME, TIFFTAG_ARTIST, TIFFTAG_COPYRIGHT};

static const struct {
    uint32_t tag;
    int (*read)(TIFF *, toff_t), (*create)(TIFF *);
} branches[] = {{TIFFTAG_EXIFIFD, TIFFReadEXIFDirectory, TIFFCreateEXIFDirectory},
                {TIFFTAG_GPSIFD, TIFFReadGPSDirectory, TIFFCreateGPSDirectory}};

enum { BRANCHES = FV_COUNT(branches) };

static void copy_number(TIFF *from, TIFF *to, const TIFFField *field) {
    const uint32_t tag = TIFFFieldTag(field);
    const TIFFDataType type = TIFFFieldDataType(field);
    const int size = TIFFFieldSetGetSize(field);
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        float f32;
        double f64;
    } value;
    if (!TIFFGetField(from, tag, &value)) return;
    if (type == TIFF_RATIONAL || type == TIFF_SRATIONAL)
        TIFFSetField(to, tag, size == sizeof(float) ? (double)value.f32 : value.f64);
    else if (size <= (int)sizeof value.u32)
        TIFFSetField(to, tag, size == 1 ? value.u8 : size == 2 ? value.u16 : value.u32);
}

static void copy_field(TIFF *from, TIFF *to, uint32_t tag) {
    const TIFFField *field = TIFFFindField(from, tag, TIFF_ANY);
    if (!field || TIFFFieldIsAnonymous(field) || tag == EXIFTAG_MAKERNOTE || tag == EXIFTAG_PIXELXDIMENSION ||
        tag == EXIFTAG_PIXELYDIMENSION)
        return;
    const TIFFDataType type = TIFFFieldDataType(field);
    uint32_t count;
    const void *values;
    if (TIFFFieldPassCount(field) || type == TIFF_ASCII) {
        values = tiff_array(from, tag, type, &count);
        tiff_set_array(to, tag, type, count, values);
    } else if (TIFFFieldReadCount(field) == 1) {
        copy_number(from, to, field);
    } else if (TIFFGetField(from, tag, &values)) {
        TIFFSetField(to, tag, values);
    }
}

/* Each offset is replaced by that of the copy, or by 0. */
static fv_status copy_branches(TIFF *from, const tiff_stream *to, uint64_t offsets[BRANCHES]) {
    for (int i = 0; i < BRANCHES; i++) {
        if (offsets[i] && !branches[i].read(from, offsets[i])) offsets[i] = 0;
        if (!offsets[i]) continue;
        TIFFFreeDirectory(to->tiff);
        branches[i].create(to->tiff);
        for (int entry = 0; entry < TIFFGetTagListCount(from); entry++)
            copy_field(from, to->tiff, TIFFGetTagListEntry(from, entry));
        FV_TRY(tiff_check(to, TIFFWriteCustomDirectory(to->tiff, &offsets[i])));
    }
    TIFFFreeDirectory(to->tiff);
    return FV_OK;
}

static bool copy_texts(TIFF *from, TIFF *to) {
    for (size_t i = 0; i < FV_COUNT(text_tags); i++)
        if (!tiff_set_text(to, text_tags[i], tiff_text(from, text_tags[i]))) return false;
    return true;
}

/* The first directory of a block has no image, so libtiff takes it as a custom one, whose tags it does not know. */
static fv_status fill_block(const tiff_stream *stream, const tiff_stream *block, uint64_t offsets[BRANCHES]) {
    uint64_t page = TIFFCurrentDirOffset(stream->tiff), first = 0;
    FV_TRY(copy_branches(stream->tiff, block, offsets));
    FV_TRY(tiff_check(stream, TIFFSetSubDirectory(stream->tiff, page)));
    TIFFCreateEXIFDirectory(block->tiff);
    bool is_set = copy_texts(stream->tiff, block->tiff);
    for (int i = 0; i < BRANCHES; i++)
        is_set &=
            tiff_set_array(block->tiff, branches[i].tag, TIFF_LONG, offsets[i] != 0, &(uint32_t){(uint32_t)offsets[i]});
    FV_TRY(tiff_check(block, is_set && TIFFWriteCustomDirectory(block->tiff, &first)));
    memcpy(block->memory->data + FIRST_DIRECTORY_AT, &(uint32_t){(uint32_t)first}, sizeof(uint32_t));
    return FV_OK;
}

fv_status read_exif(const tiff_stream *stream, fv_description *description) {
    uint64_t offsets[BRANCHES] = {0};
    bool has_any = false;
    for (int i = 0; i < BRANCHES; i++) has_any |= TIFFGetField(stream->tiff, branches[i].tag, &offsets[i]);
    for (size_t i = 0; i < FV_COUNT(text_tags); i++) has_any |= tiff_text(stream->tiff, text_tags[i]) != NULL;
    if (!has_any) return FV_OK;
    text memory = {0};
    tiff_stream block;
    fv_status status = tiff_open_memory(&block, &memory, "w");
    if (status == FV_OK) status = fill_block(stream, &block, offsets);
    tiff_close(&block);
    if (status == FV_OK) status = fv_metadata_set(description, "exif", memory.data, memory.size);
    free(memory.data);
    return status;
}

static fv_status empty_block(const tiff_stream *block, const tiff_stream *stream, bool in_full) {
    uint32_t first, count;
    memcpy(&first, block->memory->data + FIRST_DIRECTORY_AT, sizeof first);
    if (TIFFIsByteSwapped(block->tiff)) TIFFSwabLong(&first);
    TIFFCreateDirectory(block->tiff); /* having read only a header, libtiff has no methods for tags yet */
    if (!TIFFReadEXIFDirectory(block->tiff, first)) return FV_OK;
    uint64_t offsets[BRANCHES] = {0};
    for (int i = 0; i < BRANCHES && in_full; i++) {
        const uint32_t *offset = tiff_array(block->tiff, branches[i].tag, TIFF_LONG, &count);
        if (offset) offsets[i] = *offset;
    }
    FV_TRY(copy_branches(block->tiff, stream, offsets));
    TIFFCreateDirectory(stream->tiff);
    bool is_set = !TIFFReadEXIFDirectory(block->tiff, first) || copy_texts(block->tiff, stream->tiff);
    for (int i = 0; i < BRANCHES; i++) is_set &= !offsets[i] || TIFFSetField(stream->tiff, branches[i].tag, offsets[i]);
    return tiff_check(stream, is_set);
}

fv_status write_exif(const tiff_stream *stream, const fv_description *description, bool in_full) {
    const fv_metadata *item = fv_metadata_find(description, "exif");
    if (!item || item->size < HEADER_BYTES) return FV_OK;
    text memory = {.data = (char *)item->data, .size = item->size};
    tiff_stream block;
    const fv_status status = tiff_open_memory(&block, &memory, "rh") ? FV_OK : empty_block(&block, stream, in_full);
    tiff_close(&block);
    return status;
}
