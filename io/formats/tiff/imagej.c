/* ImageJ's description: lines of key=value. */
#include "common/units.h"
#include "stack.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
    fv_axis_kind kind;
    const char *extent, *spacing, *unit, *origin;
} keys[] = {
    {FV_AXIS_X, NULL, NULL, "unit", "xorigin"},           {FV_AXIS_Y, NULL, NULL, "yunit", "yorigin"},
    {FV_AXIS_CHANNEL, "channels", NULL, NULL, NULL},      {FV_AXIS_Z, "slices", "spacing", "zunit", "zorigin"},
    {FV_AXIS_TIME, "frames", "finterval", "tunit", NULL},
};

bool is_imagej(const char *source) { return starts_with(source, "ImageJ=") || starts_with(source, "SCIFIO="); }

/* Empty if it is absent. */
static fv_text value_of(const char *source, const char *key) {
    fv_text value = {""};
    for (const char *line = source; key && (line = strchr(line, '\n'));) {
        if (!starts_with(++line, key) || line[strlen(key)] != '=') continue;
        line += strlen(key) + 1;
        memcpy(value.text, line, (size_t)fv_min((int64_t)strcspn(line, "\r\n"), sizeof value.text - 1));
        break;
    }
    return value;
}

static double number_of(const char *source, const char *key, double absent) {
    return real_of(value_of(source, key).text, absent);
}

fv_status read_imagej(stack *self, const char *source, fv_description *description) {
    for (size_t i = 0; i < FV_COUNT(keys); i++) {
        fv_axis *axis = &self->axes[keys[i].kind];
        FV_TRY(stack_set_extent(self, keys[i].kind, number_of(source, keys[i].extent, 1)));
        if (!keys[i].unit) continue;
        fv_text name = value_of(source, keys[i].unit);
        if (!*name.text) name = keys[i].kind == FV_AXIS_TIME ? (fv_text){"sec"} : value_of(source, "unit");
        set_spacing(axis, fabs(number_of(source, keys[i].spacing, axis->spacing)), *name.text ? name.text : axis->unit);
        const double origin = number_of(source, keys[i].origin, 0) * axis->spacing;
        if (origin && isfinite(origin)) axis->origin = -origin;
    }
    /* A stack that says only how many images it has is depth to ImageJ, but may as well be a batch. */
    const bool is_flat =
        self->extents[FV_AXIS_CHANNEL] == 1 && self->extents[FV_AXIS_Z] == 1 && self->extents[FV_AXIS_TIME] == 1;
    FV_TRY(stack_set_extent(self, FV_AXIS_PAGE, is_flat ? number_of(source, "images", 1) : 1));
    fv_text order = value_of(source, "order");
    if (strlen(order.text) != 3) order = (fv_text){"CZT"};
    order.text[3] = 'P';
    FV_TRY(stack_set_order(self, order.text));
    /* Function 0 is a straight line. It is how ImageJ stores signed samples, and Hounsfield units. */
    if (number_of(source, "cf", -1) == 0) {
        description->slope = number_of(source, "c1", 1);
        description->intercept = number_of(source, "c0", 0);
    }
    return set_metadata_text(description, DIALECT_KEY, "imagej");
}

void write_imagej(text *document, const fv_description *description, int64_t samples) {
    const int64_t channels = fv_axis_extent(description, FV_AXIS_CHANNEL) / samples;
    const int64_t planes =
        channels * fv_axis_extent(description, FV_AXIS_Z) * fv_axis_extent(description, FV_AXIS_TIME);
    text_print(document, "ImageJ=1.11a\nimages=%" PRId64 "\nhyperstack=true\n%s", planes,
               channels > 1 ? "mode=composite\n" : "");
    for (size_t i = 0; i < FV_COUNT(keys); i++) {
        const fv_axis axis = axis_of(description, keys[i].kind);
        const int64_t extent = axis.kind == FV_AXIS_CHANNEL ? channels : fv_axis_extent(description, axis.kind);
        if (keys[i].extent && extent > 1) text_print(document, "%s=%" PRId64 "\n", keys[i].extent, extent);
        if (!keys[i].unit || !axis.spacing) continue;
        const unit *known = find_unit(axis.unit);
        if (known && (axis.kind == FV_AXIS_X || strcmp(axis.unit, axis_of(description, FV_AXIS_X).unit) != 0))
            text_print(document, "%s=%s\n", keys[i].unit, known->imagej);
        if (keys[i].spacing) text_print(document, "%s=%s\n", keys[i].spacing, real_text(axis.spacing).text);
        if (keys[i].origin && axis.origin)
            text_print(document, "%s=%s\n", keys[i].origin, real_text(-axis.origin / axis.spacing).text);
    }
    if (description->slope)
        text_print(document, "cf=0\nc0=%s\nc1=%s\nvunit=Gray Value\n", real_text(description->intercept).text,
                   real_text(description->slope).text);
}
