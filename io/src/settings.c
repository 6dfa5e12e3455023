/* One table of settings serves C, Python and the command. Each parser fills its target, or says what it expected. */
#include "settings.h"

#include <ctype.h>
#include <fovea/options.h>
#include <math.h>
#include <strings.h>

/* As FFmpeg names them. The first is the default. */
static const struct {
    const char *name;
    fv_dtype dtype;
    int64_t channels;
} pixel_formats[] = {{"rgb24", FV_U8, 3},    {"rgba", FV_U8, 4},      {"gray", FV_U8, 1},
                     {"rgb48le", FV_U16, 3}, {"rgba64le", FV_U16, 4}, {"gray16le", FV_U16, 1}};

static const char axis_letters[] = "NXYZCTP";

fv_axis_kind kind_of_letter(char letter) {
    const char *found = letter ? strchr(axis_letters, letter) : NULL;
    return found ? (fv_axis_kind)(found - axis_letters) : FV_AXIS_UNKNOWN;
}

char letter_of_kind(fv_axis_kind kind) { return axis_letters[kind]; }

/* ---- Parsers ---- Each take_ function moves `*text` past what it accepts, and past spaces. */

static bool take_character(const char **text, char wanted) {
    if (**text != wanted) return false;
    *text += 1 + strspn(*text + 1, " ");
    return true;
}

static bool take_any_real(const char **text, double *value) {
    char *end;
    *value = fv_read_real(*text, &end);
    const bool is_taken = end != *text;
    *text = end + strspn(end, " ");
    return is_taken;
}

static bool take_real(const char **text, double *value) { return take_any_real(text, value) && isfinite(*value); }

static bool take_integer(const char **text, int64_t least, int64_t most, int64_t *value) {
    double real;
    if (!take_real(text, &real) || real != floor(real) || real < (double)least || real > (double)most) return false;
    *value = (int64_t)real;
    return true;
}

static fv_status parse_switch(const char *text, void *target) {
    FV_REQUIRE(!text, "no value");
    *(bool *)target = true;
    return FV_OK;
}

static fv_status parse_index(const char *text, void *target) {
    FV_REQUIRE(take_integer(&text, 0, INT32_MAX, target) && !*text, "a whole number, counted from 0");
    return FV_OK;
}

static fv_status parse_quality(const char *text, void *target) {
    FV_REQUIRE(take_integer(&text, 1, 100, target) && !*text, "a whole number from 1 to 100");
    return FV_OK;
}

static fv_status parse_rate(const char *text, void *target) {
    FV_REQUIRE(take_integer(&text, 1, INT32_MAX, target) && !*text, "a whole number of samples a second");
    return FV_OK;
}

static fv_status parse_word(const char *text, void *target) {
    word *lower = memset(target, 0, sizeof *lower);
    FV_REQUIRE(*text && strlen(text) < sizeof lower->text, "a name");
    for (size_t i = 0; text[i]; i++) lower->text[i] = (char)tolower((unsigned char)text[i]);
    return FV_OK;
}

static fv_status parse_letters(const char *text, void *target) {
    word *letters = memset(target, 0, sizeof *letters);
    bool is_valid = *text && strlen(text) <= FV_MAX_RANK;
    for (size_t i = 0; is_valid && text[i]; i++) {
        const char letter = (char)toupper((unsigned char)text[i]);
        is_valid = letter == 'N' || (kind_of_letter(letter) && !strchr(letters->text, letter));
        letters->text[i] = letter;
    }
    FV_REQUIRE(is_valid, "different letters of XYZCTP, such as ZCYX");
    return FV_OK;
}

static fv_status parse_places(const char *text, void *target) {
    int64_t *places = target;
    bool is_valid;
    do {
        const fv_axis_kind kind = kind_of_letter((char)toupper((unsigned char)*text));
        is_valid = (kind == FV_AXIS_Z || kind == FV_AXIS_TIME || kind == FV_AXIS_PAGE) &&
                   take_character(&text, *text) && take_character(&text, '=') &&
                   take_integer(&text, 0, INT32_MAX, &places[kind]);
        places[kind]++;
    } while (is_valid && take_character(&text, ','));
    FV_REQUIRE(is_valid && !*text, "places along T, Z or P, such as T=0,Z=12");
    return FV_OK;
}

static fv_status parse_list(const char *text, void *target) {
    fv_text *list = memset(target, 0, sizeof *list);
    FV_REQUIRE(*text && strlen(text) < sizeof list->text, "numbers from 1 or names, such as 4,3,2");
    io_extend(list, "%s", text);
    return FV_OK;
}

static fv_status parse_frame_size(const char *text, void *target) {
    const fv_shape *size = target;
    FV_REQUIRE(fv_parse_shape(text, 1, target) == FV_OK && size->rank == 2 &&
                   fv_max(size->dims[0], size->dims[1]) <= 1 << 16,
               "a width and a height, such as 1920x1080");
    return FV_OK;
}

static fv_status parse_pixel_format(const char *text, void *target) {
    fv_text names = {"one of"};
    for (size_t i = 0; i < FV_COUNT(pixel_formats); i++) {
        *(int64_t *)target = (int64_t)i;
        if (strcasecmp(text, pixel_formats[i].name) == 0) return FV_OK;
        io_extend(&names, " %s", pixel_formats[i].name);
    }
    return fv_fail(FV_ERROR_INVALID, "%s", names.text);
}

static fv_status parse_number(const char *text, void *target) {
    chosen_number *number = target;
    number->kind = strcasecmp(text, "none") == 0 ? SWITCHED_OFF : GIVEN;
    FV_REQUIRE(number->kind == SWITCHED_OFF || (take_any_real(&text, &number->value) && !*text),
               "a number, nan or none");
    return FV_OK;
}

static fv_status parse_numbers(const char *text, void *target) {
    number_list *list = memset(target, 0, sizeof *list);
    bool is_valid;
    do is_valid = take_real(&text, &list->values[list->count++]);
    while (is_valid && list->count < MOST_NUMBERS && take_character(&text, ','));
    FV_REQUIRE(is_valid && !*text, "up to %d numbers, such as 0.485,0.456,0.406", MOST_NUMBERS);
    return FV_OK;
}

static fv_status parse_divisors(const char *text, void *target) {
    const number_list *list = target;
    FV_TRY(parse_numbers(text, target));
    for (int i = 0; i < list->count; i++) FV_REQUIRE(list->values[i] != 0, "numbers other than zero");
    return FV_OK;
}

static bool take_range(const char *text, value_range *range) {
    range->kind = GIVEN;
    return take_real(&text, &range->low) && (take_character(&text, ':') || take_character(&text, ',')) &&
           take_real(&text, &range->high) && !*text && range->low != range->high;
}

static fv_status parse_range(const char *text, void *target) {
    value_range *range = target;
    range->kind = SWITCHED_OFF;
    FV_REQUIRE(strcasecmp(text, "raw") == 0 || take_range(text, range), "two different numbers, such as -1:1, or raw");
    return FV_OK;
}

static fv_status parse_percentiles(const char *text, void *target) {
    value_range *range = target;
    FV_REQUIRE(take_range(text, range) && 0 <= range->low && range->low < range->high && range->high <= 100,
               "a low and a high one from 0 to 100, such as 1:99.8");
    return FV_OK;
}

static fv_status parse_dtype(const char *text, void *target) {
    for (fv_dtype dtype = FV_F32; dtype <= FV_U64; dtype++) {
        if (!(FV_TYPE(dtype) & FV_ALL_TYPES) || strcasecmp(text, fv_dtype_name(dtype)) != 0) continue;
        *(fv_dtype *)target = dtype;
        return FV_OK;
    }
    return fv_fail(FV_ERROR_INVALID, "an element type such as uint8, uint16 or float32");
}

static fv_status parse_chosen_axis(const char *text, void *target) {
    chosen_axis *chosen = target;
    chosen->is_wanted = true;
    chosen->is_given = text;
    FV_REQUIRE(!text || (take_integer(&text, INT32_MIN, INT32_MAX, &chosen->axis) && !*text), "the number of an axis");
    return FV_OK;
}

/* ---- The table ---- */

typedef struct setting_row {
    fv_setting_info info;
    fv_status (*parse)(const char *text, void *target);
    size_t offset;
} setting_row;

#define INPUT(name, value, field, parser, help)                                                                        \
    { {name, value, help, false}, parse_##parser, offsetof(fv_settings, field) }
#define OUTPUT(name, value, field, parser, help)                                                                       \
    { {name, value, help, true}, parse_##parser, offsetof(fv_settings, field) }

/* clang-format off */
static const setting_row rows[] = {
    INPUT("series", "N", series, index, "which image of a file that has several (default 0)"),
    INPUT("level", "N", level, index, "of a pyramid (default 0, the finest)"),
    INPUT("bands", "4,3,2", bands, list, "the file's channels for the model's, from 1 or by name"),
    INPUT("at", "T=0,Z=12", at, places, "take one place along these axes of the file"),
    INPUT("axes", "ZCYX", axes, letters, "what the file's axes mean, in the order of its storage"),
    INPUT("model-axes", "NCXYZ", model_axes, letters, "what the model's axes mean (default NCZYX, as it has them)"),
    INPUT("frame-size", "WIDTHxHEIGHT", frame_size, frame_size, "the input is raw frames of this size"),
    INPUT("pixel-format", "NAME", pixel_format, pixel_format, "of raw frames: rgb24 (default), rgba, gray, rgb48le..."),
    INPUT("no-data", "VALUE|none", no_data, number, "in place of the file's own"),
    INPUT("fill", "VALUE", fill, number, "what the model sees for no-data (default: the mean)"),
    INPUT("input-range", "LOW:HIGH|raw", input_range, range, "the file's black and white"),
    INPUT("percentiles", "1:99.8", percentiles, percentiles, "take each channel's black and white from these"),
    INPUT("range", "LOW:HIGH|raw", range, range, "the model's black and white (default 0:1)"),
    INPUT("clip", NULL, clip, switch, "clip inputs at black and white"),
    INPUT("z-score", NULL, z_score, switch, "give each channel a mean of 0 and a deviation of 1"),
    INPUT("mean", "A,B,C", mean, numbers, "subtracted from each input channel"),
    INPUT("deviation", "A,B,C", deviation, divisors, "then divides each input channel"),
    INPUT("bgr", NULL, bgr, switch, "the model's colours are blue, green, red"),
    OUTPUT("argmax", "[=AXIS]", argmax, chosen_axis, "write the index of the largest channel"),
    OUTPUT("output-type", "TYPE", output_type, dtype, "uint8, uint16, float32 and so on"),
    OUTPUT("output-range", "LOW:HIGH|raw", output_range, range, "black and white in outputs"),
    OUTPUT("output-no-data", "VALUE|none", output_no_data, number, "marks no-data and NaN in outputs"),
    OUTPUT("output-format", "NAME", output_format, word, "default: from the extension, or as the frames that come in"),
    OUTPUT("compression", "NAME", compression, word, "of TIFF and Zarr: none, deflate, zstd..."),
    OUTPUT("quality", "1..100", quality, quality, "of JPEG (default 95), and of WebP (default: lossless)"),
    OUTPUT("sample-rate", "HZ", sample_rate, rate, "of sound (default: the input's, scaled with the length)"),
    OUTPUT("no-metadata", NULL, no_metadata, switch, "leave Exif, XMP and comments out of outputs"),
    OUTPUT("restart", NULL, restart, switch, "discard what a killed run left, and start again"),
};
/* clang-format on */

const fv_setting_info *fv_setting_at(int index) { return (size_t)index < FV_COUNT(rows) ? &rows[index].info : NULL; }

static bool is_named(const char *name, const char *spelling) {
    for (; *name && (*spelling == *name || (*spelling == '_' && *name == '-')); name++) spelling++;
    return !*name && !*spelling;
}

static fv_status check_together(const fv_settings *settings) {
    const bool sets_white = settings->input_range.kind == GIVEN;
    FV_REQUIRE(sets_white + (settings->percentiles.kind == GIVEN) + settings->z_score <= 1,
               "input-range, --percentiles and --z-score exclude each other");
    FV_REQUIRE(!settings->z_score || settings->range.kind != GIVEN, "range and --z-score exclude each other");
    FV_REQUIRE(!(sets_white || settings->percentiles.kind == GIVEN) || settings->range.kind != SWITCHED_OFF,
               "range raw excludes --input-range and --percentiles");
    return FV_OK;
}

fv_status fv_settings_set(fv_settings *settings, const char *name, const char *text) {
    const setting_row *row = rows;
    while (row < rows + FV_COUNT(rows) && !is_named(row->info.name, name)) row++;
    if (row == rows + FV_COUNT(rows)) return fv_fail(FV_ERROR_NOT_FOUND, "there is no setting '%s'", name);
    FV_REQUIRE(text || !row->info.value || *row->info.value == '[', "%s needs a value", name);
    fv_settings changed;
    memcpy(&changed, settings, sizeof changed);
    FV_REQUIRE(row->parse(text, (char *)&changed + row->offset) == FV_OK, "%s needs %s, not '%s'", name,
               fv_last_error(), text);
    FV_TRY(check_together(&changed));
    memcpy(settings, &changed, sizeof changed);
    return FV_OK;
}

fv_status fv_settings_create(fv_settings **settings) { return io_new(*settings, 1); }
void fv_settings_destroy(fv_settings *settings) { free(settings); }

const fv_settings *settings_or_defaults(const fv_settings *settings) {
    static const fv_settings defaults;
    return settings ? settings : &defaults;
}

bool settings_describe_frame(const fv_settings *settings, fv_description *frame) {
    const int64_t channels = pixel_formats[settings->pixel_format].channels, *size = settings->frame_size.dims;
    const fv_dtype dtype = pixel_formats[settings->pixel_format].dtype;
    *frame = (fv_description){.dtype = dtype,
                              .content = FV_PICTURE,
                              .has_alpha = channels == 4,
                              .white = dtype == FV_U8 ? UINT8_MAX : UINT16_MAX};
    fv_describe_axes(frame, "YXC", FV_SHAPE(size[1], size[0], channels));
    return settings->frame_size.rank;
}
