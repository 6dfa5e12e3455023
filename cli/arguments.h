/* The command line. One table of options drives parsing, checking and help. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "values.h"

#include <fovea/job.h>

typedef struct arguments {
    const char *operand;
    text_list inputs, outputs, shapes;
    bool help, json, dot, profile;
    int64_t runs, rounds, seed;
    const char *only;
    const char *name; /* of an export, as are the next */
    bool rows, stream;
    int64_t chunk;

    const char *output_name, *from_input;
    fv_region region; /* rank 0 if not given */

    fv_options options; /* without flags */
    bool no_spill;

    fv_settings *settings; /* of files */
    bool argmax;
    fv_shape pad;
    chosen_axis axis;

    struct {
        const char *calibration;
        double percentile;
        bool no_equalization, no_bias_correction, is_unsigned, power_of_two;
        int64_t float_worst;
        text_list float_names;
    } quantizer;
} arguments;

/* The groups of options that a command may take. */
enum {
    TAKES_INPUTS = 1 << 0,
    TAKES_OUTPUTS = 1 << 1,
    TAKES_CONVERSIONS = 1 << 2,
    TAKES_BACKEND = 1 << 3,
    TAKES_TILING = 1 << 4,
    TAKES_REGION = 1 << 5,
    TAKES_QUERY = 1 << 6,
    TAKES_TIMING = 1 << 7,
    TAKES_DOT = 1 << 8,
    TAKES_TARGET = 1 << 9,
    TAKES_EXPORT = 1 << 21,
    TAKES_CHECKS = 1 << 10,
    TAKES_STREAM = 1 << 11,
    TAKES_BUDGET = 1 << 12,
    TAKES_WINDOW = 1 << 13,
    TAKES_SAMPLES = 1 << 20,
};

/* argv[0] is the command's name. Destroy `parsed` even after a failure. */
fv_status arguments_parse(int argc, char **argv, unsigned groups, arguments *parsed);
void arguments_destroy(arguments *parsed);
void print_options(unsigned groups);

static inline bool asks_for_tiles(const arguments *args) {
    return args->options.tile.rank || args->options.memory || args->options.device_memory || args->options.window.rank;
}

#endif
