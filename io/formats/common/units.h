/* Units of length and time, as formats spell them. */
#ifndef FORMATS_UNITS_H
#define FORMATS_UNITS_H

#include <fovea/description.h>

typedef struct unit {
    const char *name; /* in a description */
    const char *ome, *imagej;
    double size; /* in metres or seconds */
    bool is_time;
} unit;

/* By any of its spellings. NULL for NULL, and for one that is not known. */
const unit *find_unit(const char *spelling);

/* Leaves the axis as it is unless the spacing is positive and finite. */
void set_spacing(fv_axis *axis, double spacing, const char *spelling);
/* What takes lengths on the axis to that unit; 0 if the axis has none of its kind. */
double factor_to(const fv_axis *axis, const char *spelling);

/* For a level whose elements are so many times as long. */
void coarsen(fv_axis *axis, double factor);

/* A copy of the axis with that meaning, or one that says nothing. Its step is never 0. */
fv_axis axis_of(const fv_description *description, fv_axis_kind kind);

/* Whether it has an affine, and that is not a scanner's. */
bool lies_on_a_map(const fv_description *description);

/* The usual `white` of an image: the largest value of 8 or 16 unsigned bits, and 0 for any other type. */
double white_of(fv_dtype dtype);

/* The types of numbers that formats have in common. */
#define PLAIN_TYPES (FV_TYPE(FV_F32) | FV_TYPE(FV_F64) | FV_INTEGER_TYPES)

#endif
