#include "onnx/skim.h"

#include <string.h>

enum { VARINT, FIXED64, DELIMITED, FIXED32 = 5, TYPE_BITS = 3 };
enum { LENGTH_BYTES = 5 }; /* any length can be padded to so many, and so be written before it is known */
enum { RAW_OFFSET = 1000, RAW_LENGTH = 1001, WORD_BYTES = 8 };

/* The fields that lead from a model to its graph, an initializer, and the bytes of that. */
static const uint64_t route[] = {7, 5, 9};

typedef struct skimming {
    const uint8_t *start;
    const fv_mapping *file;
    uint8_t *copy;
    size_t room, length;
    bool found;
} skimming;

static bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        const uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

/* Leaves `*at` where the field's contents start; a varint has none. */
static bool read_header(const uint8_t **at, const uint8_t *end, uint64_t *tag, uint64_t *bytes) {
    if (!read_varint(at, end, tag)) return false;
    const uint64_t type = *tag % (1 << TYPE_BITS);
    if ((type == VARINT || type == DELIMITED) && !read_varint(at, end, bytes)) return false;
    if (type != DELIMITED) *bytes = type == FIXED64 ? 8 : type == FIXED32 ? 4 : 0;
    return (type <= DELIMITED || type == FIXED32) && *bytes <= (uint64_t)(end - *at);
}

static void put_at(const skimming *job, size_t place, const void *data, size_t bytes) {
    if (job->copy && place + bytes <= job->room) memcpy(job->copy + place, data, bytes);
}

static void put(skimming *job, const void *data, size_t bytes) {
    put_at(job, job->length, data, bytes);
    job->length += bytes;
}

static void put_varint_at(const skimming *job, size_t place, uint64_t value, size_t bytes) {
    for (size_t i = 0; i < bytes; i++, value >>= 7)
        put_at(job, place + i, &(uint8_t){(uint8_t)((value & 0x7f) | (i + 1 < bytes ? 0x80 : 0))}, 1);
}

static void put_word(skimming *job, uint64_t field, uint64_t value) {
    put_varint_at(job, job->length, field << TYPE_BITS | FIXED64, 2);
    job->length += 2;
    put(job, &value, WORD_BYTES);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the route is long */
static bool skim(skimming *job, const uint8_t *at, const uint8_t *end, size_t depth) {
    for (uint64_t tag = 0, bytes = 0; at < end; at += bytes) {
        const uint8_t *field = at;
        if (!read_header(&at, end, &tag, &bytes)) return false;
        const bool large = bytes >= FV_LEAST_MAPPED;
        if (!large || tag != (route[depth] << TYPE_BITS | DELIMITED)) {
            put(job, field, (size_t)(at - field) + bytes);
        } else if (depth + 1 == FV_COUNT(route)) {
            put_word(job, RAW_OFFSET, (uint64_t)(at - job->start));
            put_word(job, RAW_LENGTH, bytes);
            job->found = true;
        } else {
            put(job, &(uint8_t){(uint8_t)tag}, 1);
            const size_t contents = job->length += LENGTH_BYTES;
            if (!skim(job, at, at + bytes, depth + 1)) return false;
            put_varint_at(job, contents - LENGTH_BYTES, job->length - contents, LENGTH_BYTES);
        }
        if (large && job->file) fv_mapping_drop(job->file, at, bytes);
    }
    return true;
}

size_t fv_onnx_skim(const ProtobufCBinaryData *model, const fv_mapping *file, uint8_t *copy, size_t room) {
    skimming job = {model->data, file, .room = room};
    job.copy = copy;
    return skim(&job, model->data, model->data + model->len, 0) && job.found ? job.length : 0;
}
