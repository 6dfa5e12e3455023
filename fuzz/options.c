/* Any text as the value of each option, and as a list of backends. */
#include "fuzz.h"

static void compile_for(const char *backends) {
    fv_graph *graph = fv_graph_create();
    fv_plan *plan = NULL;
    fv_output(graph, "y", fv_input(graph, "x", FV_F32, FV_SCALAR));
    expect((fv_compile(graph, FV_OPTIONS(.backend = backends, .threads = 1), &plan) == FV_OK) == (plan != NULL));
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}

static bool is_unset(const fv_options *options) {
    return !options->backend && !options->threads && !options->precision && !options->tile.rank && !options->memory &&
           !options->device_memory && !options->spill_folder;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"backend", "threads", "precision", "tile", "memory", "device-memory", "spill"};
    char *text = as_text(data, size);
    for (size_t i = 0; i < FV_COUNT(names); i++) {
        fv_options options = {.struct_size = sizeof options};
        const fv_status status = fv_options_set(&options, names[i], text);
        expect(status == FV_OK || (status == FV_ERROR_INVALID && is_unset(&options)));
        expect(options.threads >= 0 && options.memory <= INT64_MAX && options.tile.rank <= FV_MAX_RANK);
        for (int64_t axis = 0; axis < options.tile.rank; axis++) expect(options.tile.dims[axis] > 0);
    }
    fv_shape shape, again;
    if (fv_parse_shape(text, 0, &shape) == FV_OK)
        expect(fv_parse_shape(fv_shape_text(&shape).text, 0, &again) == FV_OK && fv_shape_equal(&shape, &again));
    (void)fv_options_set(&(fv_options){.struct_size = sizeof(fv_options)}, text, "1");
    compile_for(text);
    free(text);
    return 0;
}
