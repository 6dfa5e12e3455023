/* The spellings of options. Each take_ function moves `*text` past what it accepts, and past the spaces around it. */
#include "options/options.h"

#include <fovea/platform.h>
#include <fovea/registry.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char spaces[] = " \t\r\n";

/* Not tolower(), which follows the locale. */
static int lower(char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; }
static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
static const char *after_spaces(const char *text) { return text + strspn(text, spaces); }

static bool take_word(const char **text, const char *word) {
    const char *at = after_spaces(*text);
    for (; *word; word++, at++)
        if (lower(*at) != lower(*word)) return false;
    *text = after_spaces(at);
    return true;
}

static bool is_word(const char *text, const char *word) { return take_word(&text, word) && !*text; }

static bool take_natural(const char **text, int64_t most, int64_t *value) {
    const char *at = after_spaces(*text);
    if (!is_digit(*at)) return false;
    for (*value = 0; is_digit(*at); at++) {
        if (*value > (most - (*at - '0')) / 10) return false;
        *value = *value * 10 + (*at - '0');
    }
    *text = after_spaces(at);
    return true;
}

/* NaN if there is no number. */
static double take_real(const char **text) {
    char *end = NULL;
    const double value = fv_read_real(*text, &end);
    if (end == *text) return NAN;
    *text = after_spaces(end);
    return value;
}

static bool read_size(const char *text, uint64_t *bytes) {
    static const char *const units[] = {"K", "M", "G", "T"};
    double size = take_real(&text);
    for (size_t i = 0; i < FV_COUNT(units); i++) {
        if (!take_word(&text, units[i])) continue;
        size = ldexp(size, 10 * (int)(i + 1));
        take_word(&text, "i");
        break;
    }
    take_word(&text, "B");
    const bool valid = !*text && size >= 1 && size < 0x1p63;
    if (valid) *bytes = (uint64_t)size;
    return valid;
}

fv_status fv_parse_shape(const char *text, int64_t least, fv_shape *shape) {
    fv_shape read = {0};
    bool valid = false;
    do {
        int64_t *extent = &read.dims[read.rank++];
        valid = take_natural(&text, INT64_MAX, extent) && *extent >= least;
    } while (valid && read.rank < FV_MAX_RANK &&
             (take_word(&text, "x") || take_word(&text, ",") || take_word(&text, "×")));
    FV_REQUIRE(valid && !*text, "a shape has 1 to %d extents of %lld or more, as in 1x3x224x224", FV_MAX_RANK,
               (long long)least);
    *shape = read;
    return FV_OK;
}

fv_status fv_parse_device(char *entry, const char **name, int *device) {
    const char *number = strchr(entry, ':'), *rest = number ? ++number : "0";
    entry += strspn(entry, spaces);
    size_t length = strcspn(entry, ":");
    while (length && strchr(spaces, entry[length - 1])) length--;
    entry[length] = '\0';

    int64_t index = 0;
    FV_REQUIRE(take_natural(&rest, INT32_MAX, &index) && !*rest, "'%s' is not the number of a device of backend '%s'",
               number, entry);
    *device = (int)index;
    *name = entry;
    for (int i = 0; fv_backend_name(i); i++) {
        if (is_word(entry, fv_backend_name(i))) *name = fv_backend_name(i);
        if (!strcmp(entry, *name) && *name != entry) break; /* two may differ in case alone */
    }
    return FV_OK;
}

/* ---- The options ---- */

static bool set_backend(fv_options *options, const char *text) {
    if (*text) options->backend = text;
    return *text;
}

static bool set_threads(fv_options *options, const char *text) {
    int64_t count = 0;
    const bool valid = take_natural(&text, INT32_MAX, &count) && !*text;
    if (valid) options->threads = (int32_t)count;
    return valid;
}

static bool set_precision(fv_options *options, const char *text) {
    const bool half = is_word(text, "fp16"), brain = is_word(text, "bf16"),
               valid = half || brain || is_word(text, "fp32");
    if (valid) options->precision = half ? FV_FP16 : brain ? FV_BFLOAT16 : FV_FP32;
    return valid;
}

static bool set_tile(fv_options *options, const char *text) { return fv_parse_shape(text, 1, &options->tile) == FV_OK; }
static bool set_memory(fv_options *options, const char *text) { return read_size(text, &options->memory); }
static bool set_device_memory(fv_options *options, const char *text) {
    return read_size(text, &options->device_memory);
}

static bool set_weight_memory(fv_options *options, const char *text) {
    return read_size(text, &options->weight_memory);
}

static bool set_spill(fv_options *options, const char *text) {
    if (*text) options->spill_folder = text;
    return *text;
}

static bool set_window(fv_options *options, const char *text) {
    return fv_parse_shape(text, 1, &options->window) == FV_OK;
}

static bool set_overlap(fv_options *options, const char *text) {
    const double overlap = take_real(&text);
    const bool valid = !*text && overlap >= 0 && overlap < 1;
    if (valid) options->overlap = overlap;
    return valid;
}

static bool set_blend(fv_options *options, const char *text) {
    const bool gaussian = is_word(text, "gaussian"), valid = gaussian || is_word(text, "constant");
    if (valid) options->blend = gaussian ? FV_BLEND_GAUSSIAN : FV_BLEND_CONSTANT;
    return valid;
}

static bool set_layout(fv_options *options, const char *text) {
    const bool last = is_word(text, "nhwc"), valid = last || is_word(text, "nchw");
    if (valid) options->layout = last ? FV_CHANNELS_LAST : FV_CHANNELS_FIRST;
    return valid;
}

#define OPTION(name, field, needs)                                                                                     \
    { #name, set_##name, offsetof(fv_options, field), needs }

static const struct option {
    const char *name;
    bool (*set)(fv_options *options, const char *text);
    size_t offset;
    const char *needs;
} known[] = {
    OPTION(backend, backend, "a name"),
    OPTION(threads, threads, "a whole number, or 0 for the default"),
    OPTION(precision, precision, "fp32, fp16 or bf16"),
    OPTION(tile, tile, "positive extents such as 256 or 256x128"),
    OPTION(memory, memory, "a positive size such as 688K, 64M or 2G"),
    OPTION(device_memory, device_memory, "a positive size such as 688K, 64M or 2G"),
    OPTION(weight_memory, weight_memory, "a positive size such as 688K, 64M or 2G"),
    OPTION(spill, spill_folder, "a folder"),
    OPTION(window, window, "positive extents such as 96 or 16x96x96"),
    OPTION(overlap, overlap, "a fraction of at least 0 and below 1, such as 0.25"),
    OPTION(blend, blend, "gaussian or constant"),
    OPTION(layout, layout, "nchw or nhwc"),
};

static bool is_named(const struct option *option, const char *name) {
    const char *own = option->name;
    while (*own && *own == (*name == '-' ? '_' : *name)) own++, name++;
    return !*own && !*name;
}

fv_status fv_options_set(fv_options *options, const char *name, const char *text) {
    for (const struct option *option = known; option < known + FV_COUNT(known); option++) {
        if (!is_named(option, name)) continue;
        FV_REQUIRE(option->offset < options->struct_size, "the options are too old to hold %s: use FV_OPTIONS()", name);
        FV_REQUIRE(option->set(options, text), "%s needs %s, not '%s'", name, option->needs, text);
        return FV_OK;
    }
    return fv_fail(FV_ERROR_NOT_FOUND, "there is no option '%s'", name);
}
