/* The fovea command: finds the subcommand, checks its usage and turns its status into an exit code. */
#include "commands/commands.h"

#include <errno.h>
#include <fovea/platform.h>

enum { EXIT_USAGE = 2 };

enum {
    PLANS = TAKES_BACKEND | TAKES_TILING | TAKES_BUDGET,
    READS_DATA = TAKES_INPUTS | TAKES_CONVERSIONS | TAKES_WINDOW,
};

typedef struct command {
    const char *name;
    const char *operand; /* NULL if it takes none */
    const char *synopsis, *summary;
    unsigned groups;
    fv_status (*check_usage)(const arguments *args);
    command_fn *run;
} command;

static fv_status needs_outputs(const arguments *args) {
    FV_REQUIRE(args->outputs.count, "name a file to write, with -o");
    FV_REQUIRE(!args->region.rank || args->outputs.count == 1, "--region computes one output");
    return FV_OK;
}

static fv_status needs_target(const arguments *args) {
    FV_REQUIRE(args->outputs.count == 1, "name one file to write, with -o");
    return FV_OK;
}

static fv_status needs_tiles(const arguments *args) {
    FV_REQUIRE(asks_for_tiles(args), "give --tile, --memory or --device-memory");
    return needs_target(args);
}

static fv_status needs_samples(const arguments *args) {
    FV_REQUIRE(args->inputs.count, "name the samples to calibrate on, with -i");
    return needs_target(args);
}

static fv_status needs_axis(const arguments *args) {
    FV_REQUIRE(args->axis.given, "name the axis to stream, with --axis");
    FV_REQUIRE(!args->json, "standard output carries the results, so there is no --json");
    return FV_OK;
}

static fv_status needs_folder(const arguments *args) {
    FV_REQUIRE(args->outputs.count == 1, "name one folder to write, with -o");
    FV_REQUIRE(!args->rows || !args->stream, "--rows and --stream exclude each other");
    FV_REQUIRE(!args->axis.given || args->rows || args->stream, "--axis needs --rows or --stream");
    FV_REQUIRE(!args->chunk || args->stream, "--chunk needs --stream");
    return FV_OK;
}

static const command commands[] = {
    {"run", "MODEL", "-i [NAME=]FILE... -o [NAME=]FILE...", "Run a model on files, whole or tile by tile",
     PLANS | READS_DATA | TAKES_OUTPUTS | TAKES_REGION, needs_outputs, command_run},
    {"stream", "MODEL", "--axis N < SAMPLES > RESULTS", "Run a model on raw samples from a pipe, as they arrive",
     TAKES_BACKEND | TAKES_BUDGET | TAKES_INPUTS | TAKES_STREAM, needs_axis, command_stream},
    {"bench", "MODEL", "[-i [NAME=]FILE...]", "Time a model; inputs that are not given are noise",
     PLANS | READS_DATA | TAKES_TIMING, NULL, command_bench},
    {"info", "MODEL", "[--dot]", "List a model's nodes, and with --tile or --memory its plan",
     PLANS | READS_DATA | TAKES_OUTPUTS | TAKES_DOT, NULL, command_info},
    {"field", "MODEL", "[--region BEGIN:END,...]", "Show which inputs an output depends on", TAKES_QUERY | TAKES_REGION,
     NULL, command_field},
    {"tile", "MODEL", "(--tile 256x256 | --memory 64M) -o TILED.onnx", "Save a model cut into tiles, as standard ONNX",
     PLANS | TAKES_TARGET, needs_tiles, command_tile},
    {"optimize", "MODEL", "-o OPTIMIZED.onnx", "Save a simpler model with the same outputs", TAKES_TARGET, needs_target,
     command_optimize},
    {"quantize", "MODEL", "-i [NAME=]SAMPLES... -o QUANTIZED.onnx", "Save a model in 8 bits, calibrated on samples",
     PLANS | TAKES_CONVERSIONS | TAKES_SAMPLES | TAKES_TARGET, needs_samples, command_quantize},
    {"backends", NULL, "", "List the backends and their devices", 0, NULL, command_backends},
    {"export", "MODEL", "-o FOLDER [--memory 32K]", "Write a model as standalone C, with no heap", TAKES_EXPORT,
     needs_folder, command_export},
    {"check-backend", "NAME[:DEVICE]", "", "Compare a backend's kernels with the reference ones", TAKES_CHECKS, NULL,
     command_check_backend},
};

static void print_overview(FILE *stream) {
    fputs("Fovea runs neural networks on any size of input, in a fixed memory budget.\n\n"
          "Usage: fovea COMMAND [OPTIONS]\n\n",
          stream);
    for (size_t i = 0; i < FV_COUNT(commands); i++)
        fprintf(stream, "  %-15s%s\n", commands[i].name, commands[i].summary);
    fputs("\n'fovea COMMAND --help' lists a command's options, and 'fovea --version' gives the version.\n", stream);
}

static void print_help(const command *chosen) {
    printf("%s.\n\nUsage: fovea %s", chosen->summary, chosen->name);
    if (chosen->operand) printf(" %s", chosen->operand);
    printf("%s%s [OPTIONS]\n\n", *chosen->synopsis ? " " : "", chosen->synopsis);
    print_options(chosen->groups);
}

static fv_status check_usage(const command *chosen, const arguments *args) {
    FV_REQUIRE(args->operand || !chosen->operand, "%s needs a %s", chosen->name, chosen->operand);
    FV_REQUIRE(chosen->operand || !args->operand, "unexpected argument '%s'", args->operand);
    return chosen->check_usage ? chosen->check_usage(args) : FV_OK;
}

static int execute(const command *chosen, const arguments *args) {
    json_t *result = json_object();
    const fv_status status = chosen->run(args, result);
    if (status == FV_OK && args->json) print_json(result);
    if (status != FV_OK) notice("%s", fv_last_error());
    json_decref(result);
    return status == FV_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int parse_and_execute(const command *chosen, int argc, char **argv) {
    arguments args;
    int code = EXIT_SUCCESS;
    if (arguments_parse(argc, argv, chosen->groups, &args) || (!args.help && check_usage(chosen, &args))) {
        notice("%s\nTry 'fovea %s --help'.", fv_last_error(), chosen->name);
        code = EXIT_USAGE;
    } else if (args.help) {
        print_help(chosen);
    } else {
        code = execute(chosen, &args);
    }
    arguments_destroy(&args);
    return code;
}

static int dispatch(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < FV_COUNT(commands); i++)
        if (strcmp(name, commands[i].name) == 0) return parse_and_execute(&commands[i], argc - 1, argv + 1);
    if (strcmp(name, "--version") == 0) {
        printf("fovea %s\n", fv_version());
        return EXIT_SUCCESS;
    }
    const bool asked = strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0;
    if (*name && !asked) notice("there is no command '%s'\n", name);
    print_overview(asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}

int main(int argc, char **argv) {
    fv_prepare_command();
    start_json();
    const int code = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout)) return code;
    notice("cannot write to standard output: %s", strerror(errno));
    return EXIT_FAILURE;
}
