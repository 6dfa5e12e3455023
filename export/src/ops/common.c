#include "ops/built_in.h"

#include <fovea/edit.h>
#include <string.h>

fv_status require_constants(const fv_node *node, uint64_t ports) {
    for (int i = 0; i < fv_min(fv_node_input_count(node), 64); i++)
        REFUSE_UNLESS(!(ports >> i & 1) || !fv_node_input(node, i) || fv_tensor_is_constant(fv_node_input(node, i)),
                      "its input '%s' is not a constant", fv_operator_type_input(fv_node_type(node), i)->name);
    return FV_OK;
}

/* A file has its includes, its declarations, and after a line that says so its definitions. */
/* NOLINTNEXTLINE(misc-no-recursion): no file includes itself */
void use_file(fv_emitter *out, const char *name) {
    static const char once[] = "#pragma once\n", include[] = "#include \"",
                      divide[] = "\n/* ---- Definitions ---- */\n\n";
    const kernel_file *file = kernel_files;
    while (strncmp(file->name, name, strlen(file->name)) != 0) file++;
    const char *rest = file->text + (strncmp(file->text, once, strlen(once)) == 0 ? strlen(once) : 0);
    for (; strncmp(rest, include, strlen(include)) == 0; rest = strchr(rest, '\n') + 1)
        use_file(out, rest + strlen(include));
    rest += *rest == '\n';
    const char *middle = strstr(rest, divide);
    text declarations = {0};
    put_bytes(&declarations, rest, middle ? (size_t)(middle - rest) : strlen(rest));
    fv_emit_source(out, keep_text(out, &declarations), middle ? middle + strlen(divide) : NULL);
}

const char *emit_input(fv_emitter *out, const fv_node *node, int port, const char *role) {
    const void *values = fv_input_data(node, port);
    return fv_emit_array(out, role, fv_input_dtype(node, port), values ? fv_shape_count(fv_input_shape(node, port)) : 0,
                         values);
}

static bool mentions(const char *formula, const char *name, size_t length) {
    for (; *formula; formula++)
        if (strncmp(formula, name, length) == 0) return true;
    return false;
}

const char *emit_function(fv_emitter *out, const char *name, const char *parameters, const char *formula) {
    text whole = {0}, declaration = {0}, definition = {0};
    put(&whole, "model_%s", name);
    put(&declaration, "float model_%s(%s);", name, parameters);
    put(&definition, "float model_%s(%s) {\n", name, parameters);
    for (const char *parameter = parameters; (parameter = strstr(parameter, "float "));) {
        const size_t length = strcspn(parameter += strlen("float "), ",");
        if (!mentions(formula, parameter, length)) put(&definition, "    (void)%.*s;\n", (int)length, parameter);
    }
    put(&definition, "    return %s;\n}", formula);
    fv_emit_source(out, keep_text(out, &declaration), keep_text(out, &definition));
    return keep_text(out, &whole);
}

/* ---- Windows ---- */

fv_window window_of(const fv_node *node, int weights) {
    const fv_window_axis unit = {1, 1, 1, 1, 1};
    fv_window window = {.batch = 1, .groups = 1};
    if (fv_node_has(node, FV_OP_WINDOW)) window = fv_node_window(node);
    for (int64_t axis = window.rank; axis < 2; axis++) window.axes[axis] = unit;
    if (window.rank) return window;
    const fv_shape *x = fv_input_shape(node, 0);
    window.input_channels = x->dims[x->rank - 1];
    window.output_channels = fv_shape_count(fv_input_shape(node, weights)) / window.input_channels;
    window.axes->input = window.axes->output = fv_shape_product(x, 0, x->rank - 1);
    return window;
}

#define AXIS_FIELDS(a)                                                                                                 \
    (int)(a).input, (int)(a).output, (int)(a).kernel, (int)(a).stride, (int)(a).dilation, (int)(a).pad_begin

const char *emit_window(fv_emitter *out, const fv_window *window) {
    return fv_emit_constant(out, "model_window", "window",
                            ".batch = %d, .rows = {%d, %d, %d, %d, %d, %d}, .columns = {%d, %d, %d, %d, %d, %d}",
                            (int)window->batch, AXIS_FIELDS(window->axes[0]), AXIS_FIELDS(window->axes[1]));
}

/* ---- Walks ---- */

void add_axis(walk *w, int64_t extent, int64_t first_step, int64_t second_step, int64_t third_step) {
    struct walk_axis axis = {extent, {first_step, second_step, third_step}};
    bool joins = w->rank > 0;
    if (extent == 1) return;
    for (int i = 0; joins && i < 3; i++) joins = w->axes[w->rank - 1].steps[i] == extent * axis.steps[i];
    if (joins) axis.extent *= w->axes[--w->rank].extent;
    w->axes[w->rank++] = axis;
}

const char *emit_walk(fv_emitter *out, const walk *w) {
    text list = {0};
    if (!w->rank) put(&list, "{1, {0, 0, 0}}, ");
    for (const struct walk_axis *axis = w->axes; axis < w->axes + w->rank; axis++)
        put(&list, "{%d, {%d, %d, %d}}, ", (int)axis->extent, (int)axis->steps[0], (int)axis->steps[1],
            (int)axis->steps[2]);
    return fv_emit_constant(out, "model_axis[]", "axes", "%s{0, {0, 0, 0}}", keep_text(out, &list));
}
