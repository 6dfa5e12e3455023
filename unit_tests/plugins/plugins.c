/* A plugin registers all that it has, or is reported and leaves the registrar as it was. */
#include "support/support.h"

#include <stdlib.h>

static const char *const faults[][2] = {
    {FAULTY "/halfway" SUFFIX, "firmware"},
    {FAULTY "/newer" SUFFIX, "newer interface version"},
    {FAULTY "/no_entry" SUFFIX, "not a Fovea plugin"},
    {FAULTY "/taken_backend" SUFFIX, "'cpu'"},
    {FAULTY "/taken_operator" SUFFIX, "'Relu'"},
    {FAULTY "/text" SUFFIX, "text" SUFFIX},
};

static void assert_no_trace(void) {
    for (int i = 0; fv_backend_name(i); i++) cr_assert_str_neq(fv_backend_name(i), "faulty");
    cr_assert_null(fv_operator_type_find("Faulty"));
    cr_assert_null(fv_kernel_at("faulty", "Faulty", 0));
    fv_graph *graph = fv_graph_create();
    fv_output(graph, "y", fv_exp(graph, fv_relu(graph, fv_input(graph, "x", FV_F32, FV_SHAPE(3)))));
    assert_matches_reference(graph, NULL, 1e-5);
    fv_graph_destroy(graph);
}

Test(plugins, a_faulty_one_is_refused_each_time) {
    for (size_t i = 0; i < 2 * FV_COUNT(faults); i++) {
        assert_refused(fv_plugin_load(faults[i / 2][0]), faults[i / 2][1]);
        assert_no_trace();
    }
    assert_refused(fv_plugin_load(FAULTY "/absent" SUFFIX), "No such file");
}

Test(plugins, faulty_ones_on_the_path_are_listed) {
    cr_assert_eq(setenv("FOVEA_PLUGIN_PATH", FAULTY, 1), 0);
    for (int i = 0; i < (int)FV_COUNT(faults); i++) {
        const char *problem = fv_plugin_problem(i);
        cr_assert(problem && strstr(problem, faults[i][0]) && strstr(problem, faults[i][1]), "%s", faults[i][0]);
    }
    cr_assert_null(fv_plugin_problem(FV_COUNT(faults)));
    assert_no_trace();
}
