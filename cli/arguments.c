#include "arguments.h"

#include <getopt.h>

typedef struct option_row {
    unsigned group; /* 0 for every command */
    char letter;
    const char *name;
    const char *value;   /* as help shows it: NULL for a flag, in brackets after "[=" if optional */
    value_parser *parse; /* NULL for an option of the plan or a setting of files, which the libraries read */
    size_t offset;
    const char *help;
} option_row;

#define INTO(field, parser) parse_##parser, offsetof(arguments, field)
#define PLAN_OPTION NULL, 0
#define SETTING NULL, offsetof(arguments, settings)

/* clang-format off */
static const option_row own_rows[] = {
    {TAKES_INPUTS, 'i', "input", "[NAME=]FILE", INTO(inputs, item), "a file, a folder, a pattern, numbers, or - for a pipe"},
    {TAKES_OUTPUTS, 'o', "output", "[NAME=]FILE", INTO(outputs, item), "a file, OUT/{name}.png for many, or - for a pipe"},
    {TAKES_TARGET, 'o', "output", "FILE", INTO(outputs, item), "the ONNX file to write"},
    {TAKES_SAMPLES, 'i', "input", "[NAME=]SAMPLES", INTO(inputs, item), "a folder, or an array that stacks samples"},
    {TAKES_SAMPLES, 0, "calibration", "METHOD", INTO(quantizer.calibration, text), "mse (default), minmax or percentile"},
    {TAKES_SAMPLES, 0, "percentile", "99.99", INTO(quantizer.percentile, positive), "of the values at each end of a range"},
    {TAKES_SAMPLES, 0, "no-equalization", NULL, INTO(quantizer.no_equalization, flag), "leave the channels' ranges"},
    {TAKES_SAMPLES, 0, "no-bias-correction", NULL, INTO(quantizer.no_bias_correction, flag), "leave the biases"},
    {TAKES_SAMPLES, 0, "float-worst", "N", INTO(quantizer.float_worst, natural), "leave the N worst layers in float"},
    {TAKES_SAMPLES, 0, "float", "LAYER", INTO(quantizer.float_names, item), "leave this layer in float"},
    {TAKES_SAMPLES, 0, "unsigned", NULL, INTO(quantizer.is_unsigned, flag), "uint8 activations, in place of int8"},
    {TAKES_SAMPLES, 0, "power-of-two", NULL, INTO(quantizer.power_of_two, flag), "such scales, and FixedPointConv"},
    {TAKES_QUERY, 0, "output", "NAME", INTO(output_name, text), "the output or other tensor (default: first output)"},
    {TAKES_QUERY, 0, "from-input", "NAME", INTO(from_input, text), "ask what a region of this input can change"},
    {TAKES_STREAM, 0, "axis", "N", INTO(axis, chosen_axis), "the axis of the input along which frames follow"},
    {TAKES_STREAM, 0, "output", "NAME", INTO(output_name, text), "the output to write, if there are several"},
    {TAKES_EXPORT, 'o', "output", "FOLDER", INTO(outputs, item), "the folder to write"},
    {TAKES_EXPORT, 'i', "input", "[NAME=]FILE", INTO(inputs, item), "for the self-test to record (default: noise)"},
    {TAKES_EXPORT, 0, "name", "NAME", INTO(name, text), "the prefix of the files and their names (default model)"},
    {TAKES_EXPORT, 0, "memory", "32K", PLAN_OPTION, "the most that the arena may have"},
    {TAKES_EXPORT, 0, "rows", NULL, INTO(rows, flag), "the input arrives a row at a time, as from a camera"},
    {TAKES_EXPORT, 0, "stream", NULL, INTO(stream, flag), "the input arrives in chunks without end, as sound does"},
    {TAKES_EXPORT, 0, "axis", "N", INTO(axis, chosen_axis), "of the rows or chunks (default: the first spatial one)"},
    {TAKES_EXPORT, 0, "chunk", "N", INTO(chunk, count), "their length (default: the least that the strides allow)"},
    {TAKES_REGION, 0, "region", "BEGIN:END,...", INTO(region, region), "a box, half-open on every axis"},
    {TAKES_TIMING, 0, "runs", "N", INTO(runs, count), "timed runs (default 20)"},
    {TAKES_TIMING, 0, "profile", NULL, INTO(profile, flag), "also time each step"},
    {TAKES_DOT, 0, "dot", NULL, INTO(dot, flag), "print the graph for Graphviz"},
    {TAKES_BACKEND, 0, "backend", "NAME[:DEVICE],...", PLAN_OPTION, "in order of preference (default cpu); A+B share the run"},
    {TAKES_BACKEND | TAKES_CHECKS, 0, "threads", "N", PLAN_OPTION, "default: as the CPU affinity allows"},
    {TAKES_BACKEND | TAKES_CHECKS, 0, "precision", "fp32|fp16|bf16", PLAN_OPTION, "of float32 arithmetic"},
    {TAKES_CHECKS, 0, "rounds", "N", INTO(rounds, count), "graphs for each check (default 8)"},
    {TAKES_CHECKS, 0, "seed", "N", INTO(seed, natural), "chooses other graphs (default 0)"},
    {TAKES_CHECKS, 0, "only", "TEXT", INTO(only, text), "just the checks with this in their names"},
    {TAKES_TILING, 0, "tile", "256[x256]", PLAN_OPTION, "the largest tile of the first output"},
    {TAKES_BUDGET, 0, "memory", "64M", PLAN_OPTION, "the budget for working memory"},
    {TAKES_BUDGET, 0, "device-memory", "2G", PLAN_OPTION, "the budget on each device, and not on the host"},
    {TAKES_BUDGET, 0, "weight-memory", "256M", PLAN_OPTION, "the budget for resident weights; the rest are streamed"},
    {TAKES_TILING, 0, "spill", "FOLDER", PLAN_OPTION, "for temporary files (default: beside the output)"},
    {TAKES_TILING, 0, "no-spill", NULL, INTO(no_spill, flag), "use no temporary files"},
    {TAKES_WINDOW, 0, "window", "96[x96x96]", PLAN_OPTION, "run on patches of the input of this size, and blend them"},
    {TAKES_WINDOW, 0, "overlap", "FRACTION", PLAN_OPTION, "of a window, shared with the next (default 0.25)"},
    {TAKES_WINDOW, 0, "blend", "gaussian|constant", PLAN_OPTION, "the weights in a window (default constant)"},
    {TAKES_CONVERSIONS, 0, "layout", "nchw|nhwc", PLAN_OPTION, "default: from the model's input shape"},
    {TAKES_CONVERSIONS, 0, "pad", "N", INTO(pad, extents), "mirror inputs to a multiple of N (default: as needed)"},
    {0}, /* the settings of files */
    {0, 0, "shape", "[NAME=]1x3x224x224", INTO(shapes, named_shape), "the shape of an input"},
    {0, 0, "json", NULL, INTO(json, flag), "print one JSON object"},
    {0, 'h', "help", NULL, INTO(help, flag), "print this help"},
};
/* clang-format on */

enum { MOST_SETTINGS = 64, MOST_ROWS = FV_COUNT(own_rows) + MOST_SETTINGS };

static option_row rows[MOST_ROWS];
static size_t row_count;

static void list_rows(void) {
    const fv_setting_info *setting;
    row_count = 0;
    for (const option_row *row = own_rows; row < own_rows + FV_COUNT(own_rows); row++) {
        if (row->name) rows[row_count++] = *row;
        for (int i = 0; !row->name && i < MOST_SETTINGS && (setting = fv_setting_at(i)); i++)
            rows[row_count++] = (option_row){setting->is_for_outputs ? TAKES_OUTPUTS : TAKES_CONVERSIONS,
                                             0,
                                             setting->name,
                                             setting->value,
                                             SETTING,
                                             setting->help};
    }
}

/* getopt_long() returns a row's letter, or its index plus this. */
enum { FIRST_CODE = 256, OPERAND_CODE = 1 };

#define NOT_GIVEN (-1.0)
#define USUAL_OVERLAP 0.25

static bool applies(const option_row *row, unsigned groups) { return !row->group || (row->group & groups); }
static bool value_is_optional(const option_row *row) { return row->value && strncmp(row->value, "[=", 2) == 0; }
static int code_of(const option_row *row) { return row->letter ? row->letter : FIRST_CODE + (int)(row - rows); }

static const option_row *find_row(int code, unsigned groups) {
    for (const option_row *row = rows; row < rows + row_count; row++)
        if (applies(row, groups) && code_of(row) == code) return row;
    return NULL;
}

/* `letters` and `options` arrive zeroed. */
static void describe_options(unsigned groups, char *letters, struct option *options) {
    *letters++ = '-'; /* operands come in order, whatever the environment says */
    *letters++ = ':';
    for (const option_row *row = rows; row < rows + row_count; row++) {
        if (!applies(row, groups)) continue;
        const int value = !row->value ? no_argument : value_is_optional(row) ? optional_argument : required_argument;
        *options++ = (struct option){row->name, value, NULL, code_of(row)};
        if (row->letter) *letters++ = row->letter;
        if (row->letter && row->value) *letters++ = ':';
    }
}

/* getopt_long() also takes the start of a name, which a later option could make ambiguous. */
static bool is_abbreviated(const char *word, const option_row *row) {
    return strncmp(word, "--", 2) == 0 && strncmp(word + 2, row->name, strlen(row->name)) != 0;
}

/* After the first operand, further ones continue the list of files before them: -i a=a.npy b=b.npy. */
static fv_status take_operand(arguments *parsed, const char *text, const option_row *previous) {
    if (!parsed->operand) {
        parsed->operand = text;
        return FV_OK;
    }
    FV_REQUIRE(previous && previous->parse == parse_item && *text, "unexpected argument '%s'", text);
    return parse_item(text, (char *)parsed + previous->offset);
}

static fv_status take_value(arguments *parsed, const option_row *row, const char *text) {
    if (row->parse)
        FV_REQUIRE(row->parse(text, (char *)parsed + row->offset) == FV_OK, "--%s needs %s, not '%s'", row->name,
                   fv_last_error(), text);
    else if (row->offset)
        FV_REQUIRE(fv_settings_set(parsed->settings, row->name, text) == FV_OK, "--%s", fv_last_error());
    else
        FV_REQUIRE(fv_options_set(&parsed->options, row->name, text) == FV_OK, "--%s", fv_last_error());
    parsed->argmax |= strcmp(row->name, "argmax") == 0;
    return FV_OK;
}

static fv_status settle_window(arguments *parsed) {
    fv_options *options = &parsed->options;
    const bool slides = options->window.rank, has_overlap = options->overlap != NOT_GIVEN;
    FV_REQUIRE(slides || !(has_overlap || options->blend), "--overlap and --blend need --window");
    FV_REQUIRE(!slides || !parsed->pad.rank, "--window excludes --pad");
    if (!has_overlap) options->overlap = slides ? USUAL_OVERLAP : 0;
    return FV_OK;
}

fv_status arguments_parse(int argc, char **argv, unsigned groups, arguments *parsed) {
    *parsed = (arguments){.runs = 20, .rounds = 8, .only = "", .options = *FV_OPTIONS(.overlap = NOT_GIVEN)};
    parsed->inputs.items = allocate((size_t)argc, sizeof(char *));
    parsed->outputs.items = allocate((size_t)argc, sizeof(char *));
    parsed->quantizer.float_names.items = allocate((size_t)argc, sizeof(char *));
    parsed->shapes.items = allocate((size_t)argc, sizeof(char *));
    FV_TRY(fv_settings_create(&parsed->settings));

    list_rows();
    char letters[2 * MOST_ROWS + 3] = "";
    struct option options[MOST_ROWS + 1] = {0};
    describe_options(groups, letters, options);

    const option_row *row = NULL;
    for (int code, at = optind; (code = getopt_long(argc, argv, letters, options, NULL)) != -1; at = optind) {
        if (code == OPERAND_CODE) {
            FV_TRY(take_operand(parsed, optarg, row));
            continue;
        }
        FV_REQUIRE(code != ':', "%s needs a value", argv[at]);
        row = find_row(code, groups);
        FV_REQUIRE(row && !is_abbreviated(argv[at], row), "%s has no option %s", argv[0], argv[at]);
        FV_TRY(take_value(parsed, row, optarg));
    }
    while (optind < argc) FV_TRY(take_operand(parsed, argv[optind++], NULL));
    FV_REQUIRE(!parsed->no_spill || !parsed->options.spill_folder, "--spill and --no-spill exclude each other");
    FV_REQUIRE(!parsed->dot || !parsed->json, "--dot and --json exclude each other");
    return settle_window(parsed);
}

void arguments_destroy(arguments *parsed) {
    free(parsed->inputs.items);
    free(parsed->outputs.items);
    free(parsed->shapes.items);
    free(parsed->quantizer.float_names.items);
    fv_settings_destroy(parsed->settings);
}

void print_options(unsigned groups) {
    for (const option_row *row = rows; row < rows + row_count; row++) {
        if (!applies(row, groups)) continue;
        int width = row->letter ? printf("  -%c, --%s", row->letter, row->name) : printf("      --%s", row->name);
        if (row->value) width += printf("%s%s", value_is_optional(row) ? "" : " ", row->value);
        printf("%*s%s\n", 36 - width, "", row->help);
    }
}
