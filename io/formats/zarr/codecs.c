#include "codecs.h"

#include "common/text.h"

#include <blosc.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

enum { GZIP_WINDOW = MAX_WBITS + 16, EITHER_HEADER_WINDOW = MAX_WBITS + 32, ZLIB_MEMORY_LEVEL = 8 };

uint64_t load_little(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    while (size--) value = value << 8 | bytes[size];
    return value;
}

void store_little(uint8_t *bytes, size_t size, uint64_t value) {
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)(value >> 8 * i);
}

uint32_t crc32c(const uint8_t *bytes, size_t size) {
    uint32_t table[256], sum = UINT32_MAX;
    for (uint32_t i = 0; i < FV_COUNT(table); i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0x82F63B78 : 0);
    }
    for (size_t i = 0; i < size; i++) sum = sum >> 8 ^ table[(sum ^ bytes[i]) & 0xFF];
    return ~sum;
}

static bool check_sum(const buffer *from, buffer *to) {
    if (from->size < CHECKSUM_BYTES) return false;
    to->size = from->size - CHECKSUM_BYTES;
    memcpy(to->data, from->data, to->size);
    return crc32c(to->data, to->size) == load_little(from->data + to->size, CHECKSUM_BYTES);
}

static bool decode_blosc(const buffer *from, buffer *to) {
    return blosc_cbuffer_validate(from->data, from->size, &to->size) == 0 && to->size <= to->capacity &&
           blosc_decompress_ctx(from->data, to->data, to->capacity, 1) == (int)to->size;
}

static bool encode_blosc(const buffer *from, size_t element_size, buffer *to) {
    const int size = blosc_compress_ctx(COMPRESSION_LEVEL, BLOSC_SHUFFLE, element_size, from->size, from->data,
                                        to->data, to->capacity, BLOSC_CODEC, BLOSC_BLOCK_BYTES, 1);
    to->size = (size_t)size;
    return size > 0;
}

static bool decode_zstd(const buffer *from, buffer *to) {
    to->size = ZSTD_decompress(to->data, to->capacity, from->data, from->size);
    return !ZSTD_isError(to->size);
}

static bool encode_zstd(const buffer *from, size_t element_size, buffer *to) {
    (void)element_size;
    to->size = ZSTD_compress(to->data, to->capacity, from->data, from->size, COMPRESSION_LEVEL);
    return !ZSTD_isError(to->size);
}

static z_stream stream_between(const buffer *from, const buffer *to) {
    return (z_stream){
        .next_in = from->data, .avail_in = (uInt)from->size, .next_out = to->data, .avail_out = (uInt)to->capacity};
}

static bool decode_gzip(const buffer *from, buffer *to) {
    z_stream stream = stream_between(from, to);
    const bool ended =
        inflateInit2(&stream, EITHER_HEADER_WINDOW) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
    to->size = stream.total_out;
    inflateEnd(&stream);
    return ended;
}

static bool encode_gzip(const buffer *from, size_t element_size, buffer *to) {
    (void)element_size;
    z_stream stream = stream_between(from, to);
    const bool ended = deflateInit2(&stream, COMPRESSION_LEVEL, Z_DEFLATED, GZIP_WINDOW, ZLIB_MEMORY_LEVEL,
                                    Z_DEFAULT_STRATEGY) == Z_OK &&
                       deflate(&stream, Z_FINISH) == Z_STREAM_END;
    to->size = stream.total_out;
    deflateEnd(&stream);
    return ended;
}

fv_status find_codec(const char *name, const codec **found) {
    static const codec codecs[] = {{"blosc", decode_blosc, encode_blosc},
                                   {"zstd", decode_zstd, encode_zstd},
                                   {"gzip", decode_gzip, encode_gzip},
                                   {"zlib", decode_gzip, NULL},
                                   {"crc32c", check_sum, NULL}};
    if (starts_with(name, "numcodecs.")) name = strchr(name, '.') + 1;
    for (*found = codecs; name && *found < codecs + FV_COUNT(codecs); ++*found)
        if (!strcmp(name, (*found)->name)) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "the codec '%s' is not supported: save the array with blosc, zstd or gzip",
                   name ? name : "");
}
