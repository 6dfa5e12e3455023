#include "formats/npy_header.h"

#include "formats/io.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, LENGTH_OFFSET = MAGIC_SIZE + 2, DATA_ALIGNMENT = 64, LONGEST_TEXT = 1 << 28 };

static const char *const type_codes[] = {
    [FV_F16] = "f2", [FV_F32] = "f4", [FV_F64] = "f8", [FV_I8] = "i1",  [FV_I16] = "i2", [FV_I32] = "i4",
    [FV_I64] = "i8", [FV_U8] = "u1",  [FV_U16] = "u2", [FV_U32] = "u4", [FV_U64] = "u8", [FV_BOOL] = "b1",
};

/* Passes over white space, and over `token` if that is next. */
static bool take(char **cursor, const char *token) {
    *cursor += strspn(*cursor, " \t\r\n");
    if (strncmp(*cursor, token, strlen(token)) != 0) return false;
    *cursor += strlen(token);
    return true;
}

static const char *take_string(char **cursor) {
    if (!take(cursor, "'") && !take(cursor, "\"")) return NULL;
    char *start = *cursor, *end = strchr(start, start[-1]);
    if (!end) return NULL;
    *end = '\0';
    *cursor = end + 1;
    return start;
}

static fv_status parse_type(char **cursor, fv_npy_header *header) {
    const char *text = take_string(cursor);
    if (!text) return fv_fail(FV_ERROR_UNSUPPORTED, "arrays of records are not supported");
    header->big_endian = text[0] == '>';
    const char *code = text + strspn(text, "<>|=");
    if (*code == 'U' || *code == 'S') {
        char *end = NULL;
        const unsigned long long length = strtoull(code + 1, &end, 10);
        FV_REQUIRE(!*end && length > 0 && length <= LONGEST_TEXT, "the length of its strings is damaged");
        header->dtype = FV_STRING;
        header->text_length = (size_t)length;
        header->character_size = *code == 'U' ? sizeof(uint32_t) : 1;
        return FV_OK;
    }
    for (size_t dtype = 0; dtype < FV_COUNT(type_codes); dtype++) {
        if (!type_codes[dtype] || strcmp(code, type_codes[dtype]) != 0) continue;
        header->dtype = (fv_dtype)dtype;
        return FV_OK;
    }
    return fv_fail(FV_ERROR_UNSUPPORTED, "the element type '%s' is not supported: save floats, integers, bools or str",
                   text);
}

static fv_status parse_order(char **cursor, fv_npy_header *header) {
    header->fortran_order = take(cursor, "True");
    FV_REQUIRE(header->fortran_order || take(cursor, "False"), "the header's 'fortran_order' is damaged");
    return FV_OK;
}

static fv_status parse_shape(char **cursor, fv_shape *shape) {
    FV_REQUIRE(take(cursor, "("), "the header's shape is damaged");
    for (shape->rank = 0; !take(cursor, ")"); shape->rank++) {
        FV_REQUIRE(shape->rank < FV_MAX_RANK, "the array has more than %d axes", FV_MAX_RANK);
        const char *start = *cursor;
        errno = 0;
        shape->dims[shape->rank] = strtoll(start, cursor, 10);
        FV_REQUIRE(*cursor != start && errno == 0, "the header's shape is damaged");
        take(cursor, "L"); /* Python 2 wrote it */
        take(cursor, ",");
    }
    return FV_OK;
}

static fv_status parse_entry(char **cursor, fv_npy_header *header) {
    const char *key = take_string(cursor);
    FV_REQUIRE(key && take(cursor, ":"), "the header is damaged");
    if (strcmp(key, "descr") == 0) return parse_type(cursor, header);
    if (strcmp(key, "fortran_order") == 0) return parse_order(cursor, header);
    FV_REQUIRE(strcmp(key, "shape") == 0, "the header has the unknown key '%s'", key);
    return parse_shape(cursor, &header->shape);
}

static fv_status parse_dictionary(char *cursor, fv_npy_header *header) {
    FV_REQUIRE(take(&cursor, "{"), "the header is damaged");
    while (!take(&cursor, "}")) {
        FV_TRY(parse_entry(&cursor, header));
        take(&cursor, ",");
    }
    FV_REQUIRE(header->dtype != FV_NO_DTYPE && header->shape.rank >= 0, "the header lacks a type or a shape");
    return FV_OK;
}

fv_status fv_npy_parse_header(char *start, size_t size, fv_npy_header *header) {
    if (size < MAGIC_SIZE || memcmp(start, magic, MAGIC_SIZE) != 0) {
        const char *kind = size ? fv_recognize_file(start, size) : "empty";
        return fv_fail(FV_ERROR_INVALID, "not an .npy file%s%s", kind ? ": it is " : "", kind ? kind : "");
    }
    uint32_t length = 0;
    FV_REQUIRE(size >= LENGTH_OFFSET + sizeof length, "the file is truncated");
    const int version = (unsigned char)start[MAGIC_SIZE];
    if (version < 1 || version > 3) return fv_fail(FV_ERROR_UNSUPPORTED, ".npy format %d is not supported", version);

    const size_t text_offset = LENGTH_OFFSET + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    memcpy(&length, start + LENGTH_OFFSET, text_offset - LENGTH_OFFSET);
    FV_REQUIRE(length <= FV_NPY_HEADER_LIMIT - text_offset, "the header is longer than %d bytes", FV_NPY_HEADER_LIMIT);
    *header = (fv_npy_header){.shape.rank = -1, .size = text_offset + length};
    FV_REQUIRE(header->size <= size, "the file is truncated");
    start[header->size] = '\0';
    return parse_dictionary(start + text_offset, header);
}

void fv_npy_print_header(fv_npy_header *header, char text[FV_NPY_HEADER_LIMIT]) {
    const fv_shape *shape = &header->shape;
    const size_t text_offset = LENGTH_OFFSET + sizeof(uint16_t);
    char *end = text + text_offset;
    end += sprintf(end, "{'descr': '%c", fv_dtype_size(header->dtype) == 1 ? '|' : '<');
    end += header->dtype == FV_STRING ? sprintf(end, "U%zu", header->text_length)
                                      : sprintf(end, "%s", type_codes[header->dtype]);
    end += sprintf(end, "', 'fortran_order': False, 'shape': (");
    for (int64_t axis = 0; axis < shape->rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
    end += sprintf(end, "%s), }", shape->rank == 1 ? "," : "");
    while ((end - text + 1) % DATA_ALIGNMENT != 0) *end++ = ' ';
    *end++ = '\n';

    const uint16_t length = (uint16_t)((size_t)(end - text) - text_offset);
    memcpy(text, magic, MAGIC_SIZE);
    text[MAGIC_SIZE] = 1;
    text[MAGIC_SIZE + 1] = 0;
    memcpy(text + LENGTH_OFFSET, &length, sizeof length);
    header->size = text_offset + length;
}
