#include "units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const unit units[] = {
    {"picometer", "pm", "pm", 1e-12, false},   {"angstrom", "Å", "angstrom", 1e-10, false},
    {"nanometer", "nm", "nm", 1e-9, false},    {"micrometer", "µm", "micron", 1e-6, false},
    {"millimeter", "mm", "mm", 1e-3, false},   {"centimeter", "cm", "cm", 1e-2, false},
    {"inch", "in", "inch", 0.0254, false},     {"foot", "ft", "ft", 0.3048, false},
    {"meter", "m", "meter", 1, false},         {"kilometer", "km", "km", 1e3, false},
    {"nanosecond", "ns", "nsec", 1e-9, true},  {"microsecond", "µs", "usec", 1e-6, true},
    {"millisecond", "ms", "msec", 1e-3, true}, {"second", "s", "sec", 1, true},
    {"minute", "min", "min", 60, true},        {"hour", "h", "hour", 3600, true},
    {"day", "d", "day", 86400, true},
};

/* In ASCII, with a Greek mu, in Latin-1, and as ImageJ escapes it. */
static const char *const micrometers[] = {"um", "microns", "μm", "\xB5m", "\\u00B5m"};

const unit *find_unit(const char *spelling) {
    for (size_t i = 0; spelling && i < FV_COUNT(micrometers); i++)
        if (!strcmp(spelling, micrometers[i])) spelling = "micrometer";
    for (const unit *row = units; spelling && row < units + FV_COUNT(units); row++)
        if (!strcmp(spelling, row->name) || !strcmp(spelling, row->ome) || !strcmp(spelling, row->imagej)) return row;
    return NULL;
}

void set_spacing(fv_axis *axis, double spacing, const char *spelling) {
    if (!(spacing > 0 && isfinite(spacing))) return;
    const unit *known = find_unit(spelling);
    axis->spacing = spacing;
    snprintf(axis->unit, sizeof axis->unit, "%s", known ? known->name : "");
}

double factor_to(const fv_axis *axis, const char *spelling) {
    const unit *from = find_unit(axis->unit), *to = find_unit(spelling);
    return from && to && from->is_time == to->is_time ? from->size / to->size : 0;
}

void coarsen(fv_axis *axis, double factor) {
    axis->origin += (factor - 1) / 2 * axis->spacing;
    axis->spacing *= factor;
}

fv_axis axis_of(const fv_description *description, fv_axis_kind kind) {
    const int place = fv_find_axis(description, kind);
    fv_axis axis = place < 0 ? (fv_axis){.kind = kind} : description->axes[place];
    if (!axis.step) axis.step = 1;
    return axis;
}

bool lies_on_a_map(const fv_description *description) {
    return description->has_affine && !fv_metadata_find(description, "nifti.header");
}

double white_of(fv_dtype dtype) { return dtype == FV_U8 ? UINT8_MAX : dtype == FV_U16 ? UINT16_MAX : 0; }
