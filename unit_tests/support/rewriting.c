#include "rewriting.h"

#include <stdio.h>
#include <stdlib.h>

static int by_text(const void *a, const void *b) { return strcmp(*(const char *const *)a, *(const char *const *)b); }

const char *census(const fv_graph *graph) {
    static char text[4096];
    const char **types = calloc((size_t)fv_graph_node_count(graph) + 1, sizeof(char *));
    size_t count = 0, length = 0;
    if (!types) abort();
    FV_EACH_NODE (node, graph)
        if (!fv_node_is(node, "Input") && !fv_tensor_is_constant(fv_node_output(node, 0)))
            types[count++] = fv_node_type(node)->name;
    qsort(types, count, sizeof(char *), by_text);
    text[0] = '\0';
    for (size_t i = 0, end = 0; i < count; i = end) {
        while (end < count && strcmp(types[end], types[i]) == 0) end++;
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%s", i ? " " : "", types[i]);
        if (end - i > 1) length += (size_t)snprintf(text + length, sizeof text - length, "*%zu", end - i);
    }
    free(types);
    return text;
}

void assert_same_outputs(const fv_graph *before, const fv_graph *after, const char *backend, double tolerance) {
    enum { MOST = 32 };
    fv_array inputs[MOST] = {0}, got[MOST] = {0}, want[MOST] = {0};
    uint64_t seed = 1;
    cr_assert(fv_graph_input_count(before) <= MOST && fv_graph_output_count(before) <= MOST);
    cr_assert_eq(fv_graph_output_count(after), fv_graph_output_count(before));
    for (int i = 0; i < fv_graph_input_count(before); i++) {
        const fv_tensor *input = fv_graph_input(before, i);
        inputs[i] = random_array(&seed, fv_tensor_dtype(input), fv_tensor_shape(input));
    }
    run_graph(before, FV_OPTIONS(.backend = "reference"), inputs, want, NULL);
    run_graph(after, FV_OPTIONS(.backend = backend, .threads = 1), inputs, got, NULL);
    for (int i = 0; i < fv_graph_output_count(before); i++) {
        cr_assert_str_eq(fv_graph_output_name(after, i), fv_graph_output_name(before, i));
        assert_close(&got[i], &want[i], tolerance);
    }
    for (int i = 0; i < MOST; i++) {
        free(inputs[i].data);
        free(got[i].data);
        free(want[i].data);
    }
}

fv_tensor *start_graph(fv_graph **graph, const fv_shape *shape) {
    *graph = fv_graph_create();
    return fv_input(*graph, "x", FV_F32, shape);
}

fv_tensor *scalar(fv_graph *graph, double value) { return fv_constant_scalar(graph, FV_F32, value); }

fv_tensor *same_conv(fv_graph *graph, fv_tensor *x, int64_t channels, int64_t edge) {
    return fv_conv(graph, x, channels, FV_ATTRS(conv, .kernel_shape = FV_INTS(edge, edge), .auto_pad = FV_SAME_UPPER));
}

void finish_weights(fv_graph *graph) {
    uint64_t seed = 7;
    assert_ok(fv_graph_status(graph));
    FV_EACH_NODE (node, graph)
        if (fv_node_is(node, "BatchNormalization")) assert_ok(fv_fill_uniform(fv_node_input(node, 4), 0.5, 2, seed++));
    randomize_weights(graph, &seed);
}
