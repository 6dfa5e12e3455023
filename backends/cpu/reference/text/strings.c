/* Elementwise operators on strings. */
#include "../math/lanes.h"
#include "text.h"

#include <errno.h>
#include <fovea/platform.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_NUMBER = 32 };

fv_status text_hold(const fv_call *call, const char *start, size_t length, const char **text) {
    void *memory = NULL;
    FV_TRY(fv_call_hold(call, length + 1, &memory));
    ((char *)memory)[length] = '\0';
    *text = memcpy(memory, start, length);
    return FV_OK;
}

/* ---- Cast ---- */

/* As ONNX Runtime does it. */
static void print_number(element_ref number, char text[LONGEST_NUMBER]) {
    const double real = fv_load_real(number.data, number.dtype, number.index);
    const int64_t integer = fv_load_integer(number.data, number.dtype, number.index);
    if (lane_kind_of(number.dtype) == INTEGER)
        snprintf(text, LONGEST_NUMBER, "%" PRId64, integer);
    else if (lane_kind_of(number.dtype) == NATURAL)
        snprintf(text, LONGEST_NUMBER, "%" PRIu64, (uint64_t)integer);
    else if (!isfinite(real))
        snprintf(text, LONGEST_NUMBER, "%s", isnan(real) ? "NaN" : real < 0 ? "-INF" : "INF");
    else
        snprintf(text, LONGEST_NUMBER, "%.8g", real);
    char *comma = strchr(text, ','); /* of the program's locale */
    if (comma) *comma = '.';
}

static bool took_all(const char *text, const char *end) { return end != text && !end[strspn(end, " \t\r\n")]; }

/* An integer is read as such, since a double would round a long one. */
static fv_status parse_number(const char *text, void *target, fv_dtype dtype, int64_t index) {
    char *end = NULL;
    errno = 0;
    const int64_t integer = dtype == FV_U64 ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
    if (lane_kind_of(dtype) != REAL && !errno && took_all(text, end)) {
        fv_store_integer(target, dtype, index, integer);
        return FV_OK;
    }
    lane real = {.real = fv_read_real(text, &end)};
    FV_REQUIRE(took_all(text, end), "'%.80s' is not a number", text);
    lanes_saturate(&real, dtype, 1);
    fv_store_real(target, dtype, index, real.real);
    return FV_OK;
}

fv_status text_convert(const fv_call *call, element_ref source, void *target, fv_dtype dtype, int64_t index) {
    char printed[LONGEST_NUMBER];
    const char *text = printed;
    if (source.dtype == FV_STRING) {
        text = read_text(source.data, source.index);
    } else if (dtype == FV_STRING) {
        print_number(source, printed);
    } else {
        lane value;
        const lane_kind kind = lane_kind_of(source.dtype);
        lanes_load(&value, kind, (strand){(void *)source.data, source.dtype, source.index}, 1);
        lanes_store(&value, kind, (strand){target, dtype, index}, 1);
        return FV_OK;
    }
    if (dtype != FV_STRING) return parse_number(text, target, dtype, index);
    return text_hold(call, text, strlen(text), (const char **)target + index);
}

static fv_status supports_cast(const fv_node *node) {
    const bool strings = fv_input_dtype(node, 0) == FV_STRING || fv_output_dtype(node, 0) == FV_STRING;
    return strings ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "it is for strings");
}

static fv_status cast(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    element_ref source = {fv_call_input(call, 0), fv_input_dtype(node, 0)};
    for (const int64_t count = fv_call_output_elements(call, 0); source.index < count; source.index++)
        FV_TRY(text_convert(call, source, fv_call_output(call, 0), fv_output_dtype(node, 0), source.index));
    return FV_OK;
}

/* ---- Pairs ---- */

typedef fv_status (*pair_fn)(const fv_call *call, const char *left, const char *right, int64_t index);

static fv_status each_pair(const fv_call *call, pair_fn combine) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_output_shape(node, 0);
    int64_t strides[2][FV_MAX_RANK], index = 0;
    for (int i = 0; i < 2; i++) fv_broadcast_strides(fv_input_shape(node, i), shape, strides[i]);
    const void *left = fv_call_input(call, 0), *right = fv_call_input(call, 1);
    walk path = walk_over(shape, 1, 2, (const int64_t *[]){strides[0], strides[1]});
    do FV_TRY(combine(call, read_text(left, path.offsets[0]), read_text(right, path.offsets[1]), index++));
    while (walk_next(&path));
    return FV_OK;
}

static fv_status compare(const fv_call *call, const char *left, const char *right, int64_t index) {
    ((uint8_t *)fv_call_output(call, 0))[index] = strcmp(left, right) == 0;
    return FV_OK;
}

static fv_status join(const fv_call *call, const char *left, const char *right, int64_t index) {
    const size_t first = strlen(left), second = strlen(right) + 1;
    void *text = NULL;
    FV_TRY(fv_call_hold(call, first + second, &text));
    memcpy((char *)text + first, right, second);
    ((const char **)fv_call_output(call, 0))[index] = memcpy(text, left, first);
    return FV_OK;
}

static fv_status equal(const fv_call *call) { return each_pair(call, compare); }
static fv_status concat(const fv_call *call) { return each_pair(call, join); }

/* clang-format off */
KERNELS(strings,
    {.op = "Cast", .supports = supports_cast, .run = cast},
    {.op = "Equal", .types = FV_TYPE(FV_STRING), .run = equal},
    {.op = "StringConcat", .run = concat});
/* clang-format on */
