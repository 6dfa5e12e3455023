#include "values.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

/* Each take_ function moves `*text` past what it accepts. */

static bool take_character(const char **text, char wanted) {
    if (tolower((unsigned char)**text) != wanted) return false;
    ++*text;
    return true;
}

static bool take_natural(const char **text, int64_t *value) {
    if (!isdigit((unsigned char)**text)) return false;
    char *end;
    errno = 0;
    *value = strtoll(*text, &end, 10);
    *text = end;
    return errno == 0;
}

fv_status parse_flag(const char *text, void *target) {
    (void)text;
    *(bool *)target = true;
    return FV_OK;
}

fv_status parse_text(const char *text, void *target) {
    FV_REQUIRE(*text, "a name");
    *(const char **)target = text;
    return FV_OK;
}

fv_status parse_item(const char *text, void *target) {
    text_list *list = target;
    return parse_text(text, &list->items[list->count++]);
}

fv_status parse_named_shape(const char *text, void *target) {
    const char *equals = strrchr(text, '=');
    fv_shape shape;
    FV_TRY(parse_shape(equals ? equals + 1 : text, &shape));
    return parse_item(text, target);
}

fv_status parse_count(const char *text, void *target) {
    int64_t *count = target;
    FV_REQUIRE(take_natural(&text, count) && !*text && *count > 0 && *count <= INT32_MAX, "a positive whole number");
    return FV_OK;
}

fv_status parse_natural(const char *text, void *target) {
    FV_REQUIRE(take_natural(&text, target) && !*text, "a whole number");
    return FV_OK;
}

fv_status parse_positive(const char *text, void *target) {
    double *value = target;
    char *end;
    *value = strtod(text, &end);
    FV_REQUIRE(!*end && isfinite(*value) && *value > 0, "a positive number");
    return FV_OK;
}

fv_status parse_shape(const char *text, void *target) {
    FV_REQUIRE(fv_parse_shape(text, 0, target) == FV_OK, "a shape such as 1x3x224x224");
    return FV_OK;
}

fv_status parse_extents(const char *text, void *target) {
    FV_REQUIRE(fv_parse_shape(text, 1, target) == FV_OK, "positive extents such as 256x256");
    return FV_OK;
}

fv_status parse_region(const char *text, void *target) {
    fv_region *region = target;
    *region = (fv_region){0};
    bool valid;
    do {
        fv_span *span = &region->spans[region->rank++];
        valid = take_natural(&text, &span->begin) && take_character(&text, ':') && take_natural(&text, &span->end);
    } while (valid && region->rank < FV_MAX_RANK && take_character(&text, ','));
    FV_REQUIRE(valid && !*text, "BEGIN:END for each axis, such as 0:1,0:3,10:12,10:12");
    return FV_OK;
}

fv_status parse_chosen_axis(const char *text, void *target) {
    chosen_axis *choice = target;
    *choice = (chosen_axis){.given = true};
    const bool negative = take_character(&text, '-');
    FV_REQUIRE(take_natural(&text, &choice->axis) && !*text, "the number of an axis");
    if (negative) choice->axis = -choice->axis;
    return FV_OK;
}
