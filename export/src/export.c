/* Makes all the files in memory, and only then writes any. */
#include "ops/built_in.h"
#include "program.h"

#include <fovea/draft.h>
#include <fovea/platform.h>
#include <fovea/sizes.h>
#include <stdio.h>
#include <strings.h>

enum { HEADER, PROGRAM, WEIGHTS, KERNEL_HEADER, KERNELS, SELF_TEST, BUILD_FILE, FILES };
enum { LONGEST_NAME = 40 };

static const char *const file_names[FILES] = {"model.h",         "model.c",     "model_weights.h", "model_kernels.h",
                                              "model_kernels.c", "self_test.c", "CMakeLists.txt"};

typedef struct job {
    fv_export_options options;
    fv_graph *graph;
    listing listing;
    text files[FILES], paths[FILES];
    fv_draft *drafts[FILES];
} job;

static fv_status check_name(const char *name) {
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    /* Their headers would hide the system's, and the others are files or targets of the build. */
    static const char *const taken[] = {"math",      "stddef", "stdint", "stdio", "string",  "strings", "features",
                                        "self_test", "all",    "clean",  "help",  "install", "test",    "m"};
    FV_REQUIRE(strspn(name, LETTERS) && !name[strspn(name, LETTERS "0123456789_")] && strlen(name) <= LONGEST_NAME,
               "the name '%s' is not one of C: a letter, and then letters, digits and '_', at most %d in all", name,
               LONGEST_NAME);
    for (size_t i = 0; i < FV_COUNT(taken); i++)
        FV_REQUIRE(strcasecmp(name, taken[i]) != 0, "the name '%s' is taken by the C library or the build", name);
    return FV_OK;
}

static fv_status take_options(const fv_export_options *given, fv_export_options *options) {
    *options = *FV_EXPORT_OPTIONS();
    if (given) FV_TRY(copy_sized(options, sizeof *options, given));
    if (!options->name) options->name = "model";
    FV_REQUIRE(options->arrival >= FV_ARRIVES_WHOLE && options->arrival <= FV_ARRIVES_IN_CHUNKS,
               "the arrival of the input is unknown");
    FV_REQUIRE(options->axis == FV_ABSENT || options->arrival != FV_ARRIVES_WHOLE,
               "an axis is for an input that arrives by rows or as a stream");
    FV_REQUIRE(!options->chunk || options->arrival == FV_ARRIVES_IN_CHUNKS, "a chunk is for a stream");
    return check_name(options->name);
}

static bool has_fixed_inputs(const fv_graph *graph) {
    for (int i = 0; i < fv_graph_input_count(graph); i++)
        if (!fv_tensor_shape(fv_graph_input(graph, i))) return false;
    return true;
}

/* Every node goes to the export's kernels, and a size that the model does not take is padded, as for a run. */
static fv_status prepare_graph(job *j, const fv_graph *graph) {
    FV_TRY(fv_graph_clone(graph, FV_COPY_WEIGHTS, &j->graph)); /* their file may change meanwhile */
    FV_EACH_NODE (node, j->graph) FV_TRY(fv_node_set_backend(node, NULL));
    if (j->options.arrival == FV_ARRIVES_IN_CHUNKS || !has_fixed_inputs(j->graph)) return FV_OK;
    return fv_graph_fit(j->graph, FV_LAYOUT_GUESSED, &(fv_shape){0});
}

static fv_status compose(job *j, const char *folder) {
    const listing *l = &j->listing;
    FV_TRY(put_self_test(&j->files[SELF_TEST], l, j->graph, j->options.samples));
    put_header(&j->files[HEADER], l);
    put_program(&j->files[PROGRAM], l);
    put_weights(&j->files[WEIGHTS], l);
    put_kernel_header(&j->files[KERNEL_HEADER], l);
    put_kernels(&j->files[KERNELS], l);
    for (int i = 0; i < FILES; i++) {
        text named = {0};
        if (i == BUILD_FILE) put_build_file(&named, j->options.name);
        put_with_prefix(&named, &j->files[i], j->options.name);
        text_free(&j->files[i]);
        j->files[i] = named;
        put(&j->paths[i], "%s/", folder);
        put_with_prefix(&j->paths[i], &(text){(char *)file_names[i]}, j->options.name);
        FV_TRY(text_status(&named));
        FV_TRY(text_status(&j->paths[i]));
    }
    return FV_OK;
}

static fv_status write_files(job *j) {
    for (int i = 0; i < FILES; i++) {
        const char *path = j->paths[i].data;
        FV_TRY(fv_draft_create(path, &j->drafts[i]));
        FV_TRY(fv_write_at(fv_draft_descriptor(j->drafts[i]), path, j->files[i].data, j->files[i].length, 0));
    }
    for (int i = 0; i < FILES; i++) FV_TRY(fv_draft_commit(j->drafts[i]));
    return FV_OK;
}

static fv_status write_folder(job *j, const char *folder) {
    const bool is_new = fv_path_facts(folder).kind == FV_PATH_ABSENT;
    FV_TRY(fv_make_folders(folder, false));
    const fv_status status = write_files(j);
    for (int i = 0; i < FILES; i++) fv_draft_destroy(j->drafts[i]);
    if (!status || !is_new) return status;
    fv_text reason;
    snprintf(reason.text, sizeof reason.text, "%s", fv_last_error());
    fv_remove_path(folder);
    return fv_fail(status, "%s", reason.text);
}

static fv_status run_job(job *j, const fv_graph *graph, const char *folder, const fv_export_options *options) {
    FV_REQUIRE(folder && *folder, "the folder to export to has no name");
    FV_TRY(take_options(options, &j->options));
    FV_TRY(fv_plugin_add(&export_plugin));
    FV_TRY(prepare_graph(j, graph));
    FV_TRY(listing_init(&j->listing, j->graph, &j->options));
    FV_TRY(compose(j, folder));
    return write_folder(j, folder);
}

fv_status fv_export(const fv_graph *graph, const char *folder, const fv_export_options *options,
                    fv_export_report *report) {
    job j = {0};
    const listing *l = &j.listing;
    const fv_status status = run_job(&j, graph, folder, options);
    if (report && !status)
        *report = (fv_export_report){.arena_bytes = l->report.arena_bytes,
                                     .weight_bytes = l->out.weight_bytes + l->tables.length,
                                     .stages = l->report.chunk ? 1 : (int64_t)part_count(l),
                                     .calls = l->calls,
                                     .chunk = l->report.chunk,
                                     .recompute = l->report.recompute};
    for (int i = 0; i < FILES; i++) {
        text_free(&j.files[i]);
        text_free(&j.paths[i]);
    }
    listing_free(&j.listing);
    fv_graph_destroy(j.graph);
    return status;
}
