/* Cutting strings into pieces. Each is cut twice: once to size the output, and once to fill it. */
#include "text.h"

#define SPACES " \t\n\v\f\r"

fv_status pieces_add(pieces *found, const char *start, size_t length) {
    if (found->row) FV_TRY(text_hold(found->call, start, length, &found->row[found->count]));
    found->count++;
    return FV_OK;
}

fv_status pieces_output(const fv_call *call, fv_status (*cut)(pieces *found, const char *text), const char *padding,
                        int64_t counts[]) {
    fv_shape shape = *fv_input_shape(fv_call_node(call), 0);
    const int64_t strings = fv_shape_count(&shape);
    int64_t width = 0;
    for (int64_t i = 0; i < strings; i++) {
        pieces found = {call};
        FV_TRY(cut(&found, read_text(fv_call_input(call, 0), i)));
        width = fv_max(width, found.count);
        if (counts) counts[i] = found.count;
    }
    void *output = NULL;
    shape.dims[shape.rank++] = width;
    FV_TRY(fv_call_allocate_output(call, 0, FV_STRING, &shape, &output));
    FV_TRY(text_hold(call, padding, strlen(padding), &padding));
    for (int64_t i = 0; width && i < strings; i++) {
        pieces found = {call, (const char **)output + i * width};
        FV_TRY(cut(&found, read_text(fv_call_input(call, 0), i)));
        while (found.count < width) found.row[found.count++] = padding;
    }
    return FV_OK;
}

static fv_status cut_at_spaces(pieces *found, const char *text) {
    const fv_string_split_attrs *attrs = fv_node_attrs(fv_call_node(found->call));
    for (size_t length = 0; *(text += strspn(text, SPACES)); text += length) {
        length = found->count == attrs->maxsplit ? strlen(text) : strcspn(text, SPACES);
        while (strchr(SPACES, text[length - 1])) length--;
        FV_TRY(pieces_add(found, text, length));
    }
    return FV_OK;
}

/* An empty string has no pieces, as in ONNX Runtime. */
static fv_status cut_at_delimiters(pieces *found, const char *text) {
    const fv_string_split_attrs *attrs = fv_node_attrs(fv_call_node(found->call));
    if (!*text) return FV_OK;
    for (const char *end = NULL; found->count != attrs->maxsplit && (end = strstr(text, attrs->delimiter));
         text = end + strlen(attrs->delimiter))
        FV_TRY(pieces_add(found, text, (size_t)(end - text)));
    return pieces_add(found, text, strlen(text));
}

static fv_status split(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const char *delimiter = ((const fv_string_split_attrs *)fv_node_attrs(node))->delimiter;
    void *counts = NULL;
    FV_TRY(fv_call_allocate_output(call, 1, FV_I64, fv_input_shape(node, 0), &counts));
    return pieces_output(call, delimiter && *delimiter ? cut_at_delimiters : cut_at_spaces, "", counts);
}

KERNELS(split, {.op = "StringSplit", .run = split});
