/* Any bytes as a stream of frames, run through a model to each kind of video; and as the value of each setting, and an
 * input given as numbers. */
#include "fuzz.h"

#include <fovea/job.h>
#include <fovea/platform.h>

static char folder[] = "/tmp/fovea-fuzz-XXXXXX", input[FV_PATH_SIZE], output[FV_PATH_SIZE];
static fv_plan *plan;

static void clean_up(void) {
    fv_plan_destroy(plan);
    remove(input);
    remove(output);
    remove(folder);
}

static void set_up(void) {
    fv_graph *graph = fv_graph_create();
    fv_output(graph, "y", fv_relu(graph, fv_input(graph, "x", FV_F32, FV_SHAPE(1, 3, FV_DYNAMIC, FV_DYNAMIC))));
    expect(fv_compile(graph, FV_OPTIONS(.threads = 1, .memory = 1 << 20, .flags = FV_NO_SPILL), &plan) == FV_OK);
    fv_graph_destroy(graph);
    expect(mkdtemp(folder) && !atexit(clean_up));
    snprintf(input, sizeof input, "%s/x.y4m", folder);
    snprintf(output, sizeof output, "%s/y.y4m", folder);
}

/* A failure has a message, and leaves no output. */
static void run(const char *path, const fv_settings *settings) {
    remove(output);
    const fv_status status =
        fv_run_files(plan, FV_FILES(.inputs = FV_LIST(fv_file, {.path = path}),
                                    .outputs = FV_LIST(fv_file, {.path = output}), .settings = settings));
    expect((status == FV_OK) == (fv_path_facts(output).kind == FV_PATH_FILE) && (status == FV_OK || *fv_last_error()));
}

static void save_input(const void *data, size_t size) {
    FILE *file = fopen(input, "wb");
    expect(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static void try_as_settings(const char *text) {
    static const char frame[] = "YUV4MPEG2 W2 H1 C444\nFRAME\nabcdef";
    save_input(frame, strlen(frame));
    for (int i = 0; fv_setting_at(i); i++) {
        fv_settings *settings = NULL;
        expect(fv_settings_create(&settings) == FV_OK);
        if (fv_settings_set(settings, fv_setting_at(i)->name, text) == FV_OK &&
            strcmp(fv_setting_at(i)->name, "output-format") != 0)
            run(input, settings);
        fv_settings_destroy(settings);
    }
    if (*text && strspn(text, "0123456789+-,.eExXpPnNaAiIfF") == strlen(text) && strpbrk(text, "0123456789"))
        run(text, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { LONGEST_SETTING = 24 };
    if (!plan) set_up();
    save_input(data, size);
    run(input, NULL);
    char *text = as_text(data, size);
    if (size <= LONGEST_SETTING) try_as_settings(text);
    free(text);
    return 0;
}
