/* The settings of a job. They hold no pointers, so that their bytes can be compared. */
#ifndef IO_SETTINGS_H
#define IO_SETTINGS_H

#include "support.h"

#include <fovea/job.h>

enum { MOST_NUMBERS = 256 };

typedef struct number_list {
    int64_t count;
    double values[MOST_NUMBERS];
} number_list;

typedef enum choice { BY_DEFAULT, SWITCHED_OFF, GIVEN } choice;

/* "raw" switches it off. */
typedef struct value_range {
    choice kind;
    double low, high;
} value_range;

/* "none" switches it off. */
typedef struct chosen_number {
    choice kind;
    double value;
} chosen_number;

typedef struct chosen_axis {
    bool is_wanted, is_given;
    int64_t axis;
} chosen_axis;

typedef struct word {
    char text[32];
} word;

struct fv_settings {
    int64_t level, series;
    word axes, model_axes;
    int64_t at[FV_AXIS_PAGE + 1]; /* by kind of axis: 1 more than the chosen index, or 0 */
    fv_text bands;
    fv_shape frame_size; /* width and height */
    int64_t pixel_format;

    chosen_number no_data, fill;
    value_range input_range, percentiles, range;
    bool z_score, clip, bgr;
    number_list mean, deviation;

    chosen_axis argmax;
    fv_dtype output_type;
    value_range output_range;
    chosen_number output_no_data;
    word output_format, compression;
    int64_t quality, sample_rate;
    bool no_metadata;

    bool restart; /* last, as it does not change the result */
};

const fv_settings *settings_or_defaults(const fv_settings *settings);
/* Of a raw frame, if the settings give its size. */
bool settings_describe_frame(const fv_settings *settings, fv_description *frame);
/* FV_AXIS_UNKNOWN for a letter that is none of "XYZCTP". */
fv_axis_kind kind_of_letter(char letter);
char letter_of_kind(fv_axis_kind kind);

#endif
