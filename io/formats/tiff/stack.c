#include "stack.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

static fv_axis_kind kind_of(int letter) {
    switch (toupper(letter)) {
    case 'C': return FV_AXIS_CHANNEL;
    case 'Z': return FV_AXIS_Z;
    case 'T': return FV_AXIS_TIME;
    default: return FV_AXIS_PAGE;
    }
}

fv_status stack_set_extent(stack *self, fv_axis_kind kind, double extent) {
    FV_REQUIRE(extent >= 1 && extent <= INT32_MAX && extent == floor(extent),
               "its description gives an axis the extent %g", extent);
    self->extents[kind] = (int64_t)extent;
    return FV_OK;
}

fv_status stack_set_order(stack *self, const char *letters) {
    self->count = 1;
    for (const char *letter = letters; *letter; letter++) {
        const fv_axis_kind kind = kind_of((uint8_t)*letter);
        FV_REQUIRE(!self->strides[kind] && self->extents[kind], "its description orders the axes as '%s'", letters);
        self->strides[kind] = self->count;
        self->count *= self->extents[kind];
        FV_REQUIRE(self->count <= INT32_MAX, "its description has over %d planes", INT32_MAX);
    }
    return FV_OK;
}

/* The axes before those of a page. Unnamed ones merge into one of pages, if they are neighbours. */
static bool read_leading_axes(stack *self, const json_t *shape, const char *names, int64_t page_elements) {
    char order[AXIS_KINDS] = "";
    size_t place = json_array_size(shape), count = 0;
    if (names && strlen(names) != place) return false;
    double elements = 1;
    while (place && elements < (double)page_elements) elements *= json_number_value(json_array_get(shape, --place));
    while (place--) {
        const fv_axis_kind kind = kind_of(names ? (uint8_t)names[place] : 0);
        const bool merges = kind == FV_AXIS_PAGE && count && order[count - 1] == 'P';
        const double extent = json_number_value(json_array_get(shape, place));
        if (extent == 1) continue;
        if (self->extents[kind] && !merges) return false;
        if (stack_set_extent(self, kind, merges ? extent * (double)self->extents[kind] : extent)) return false;
        if (!merges) order[count++] = "?XYZCTP"[kind];
    }
    return elements == (double)page_elements && stack_set_order(self, order) == FV_OK;
}

fv_status read_shaped(stack *self, const char *source, const page_layout *layout, int64_t pages) {
    json_t *root = starts_with(source, "{") ? json_loads(source, 0, NULL) : NULL;
    const bool is_truncated = pages == 1 && json_is_true(json_object_get(root, "truncated"));
    const double elements = (double)layout->width * layout->height * layout->samples;
    stack found = *self;
    const bool fits =
        elements < 0x1p53 && read_leading_axes(&found, json_object_get(root, "shape"),
                                               json_string_value(json_object_get(root, "axes")), (int64_t)elements);
    json_decref(root);
    FV_REQUIRE(fits || !is_truncated, "it has one directory for a stack, whose shape does not match it");
    if (root && fits && (found.count == pages || is_truncated)) *self = found;
    return FV_OK;
}
