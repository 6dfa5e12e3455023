/* The subcommands. Each fills `result`, which is printed under --json, and otherwise prints for people. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "arguments.h"
#include "text/json.h"
#include "text/text.h"

typedef fv_status command_fn(const arguments *args, json_t *result);

command_fn command_run, command_stream, command_bench, command_info, command_field, command_tile, command_optimize,
    command_quantize, command_export, command_backends, command_check_backend;

#endif
