/* A program as written for release 1.0. It builds, edits, queries and runs a network, then does the same with the file
 * that release 1.0 saved of it.
 *
 * usage: program PLUGIN STORED.onnx */
#include <fovea/fovea.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition) FV_REQUIRE(condition, "line %d: %s does not hold", __LINE__, #condition)

enum { EDGE = 12, LAG = 2 };

static float pixel(int64_t row, int64_t column) { return (float)((row * 5 + column * column) % 7 - 3); }

static float box_sum(int64_t row, int64_t column) {
    float sum = 1;
    for (int64_t r = fv_max(row - 1, 0); r < fv_min(row + 2, EDGE); r++)
        for (int64_t c = fv_max(column - 1, 0); c < fv_min(column + 2, EDGE); c++) sum += pixel(r, c);
    return sum < 0 ? sum / 4 : sum;
}

static float expected(int64_t row, int64_t column) {
    return -3 * (box_sum(row, column + LAG) - box_sum(row, column) / 2);
}

/* ---- Building and editing ---- */

static fv_status group(const fv_match *match, void *count) {
    fv_view *view = NULL;
    FV_TRY(fv_match_create_view(match, &view));
    const fv_status status = fv_view_group(view, "Smooth");
    fv_view_destroy(view);
    ++*(int *)count;
    return status;
}

static fv_status build(fv_graph *g) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, EDGE, EDGE));
    x = fv_conv_depthwise(g, x, FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER));
    x = fv_leaky_relu(g, fv_identity(g, fv_named(g, "box", x)), FV_ATTRS(leaky_relu, .alpha = 0.25F));
    x = fv_named(g, "lag", fv_apply(g, "Lag", NULL, FV_INPUTS(x)));
    fv_output(g, "y", fv_neg(g, fv_mul(g, x, fv_constant_scalar(g, FV_F32, 3))));
    fv_tensor *code = fv_constant(g, "code", FV_ARRAY(FV_I8, FV_SHAPE(1, 1, 1, 1), (int8_t[]){5}));
    fv_output(g, "fixed",
              fv_fixed_point_conv(g, code, code, NULL,
                                  FV_ATTRS(fixed_point_conv, .signal_bias = 1, .filter_bias = 2, .output_bias = -4,
                                           .scale = 3, .bit_shift = 1)));
    FV_TRY(fv_graph_status(g));
    FV_TRY(fv_fill_constant(fv_graph_find_tensor(g, "box.weight"), 1));
    FV_TRY(fv_graph_set_weights(g, "box.bias", FV_ARRAY(FV_F32, FV_SHAPE(1), (float[]){1})));
    FV_TRY(fv_node_set(fv_graph_find_node(g, "lag"), "distance", FV_VALUE(INT, .integer = LAG)));
    FV_TRY(fv_node_set(fv_graph_find_node(g, "lag"), "gain", FV_VALUE(FLOAT, .real = 0.5F)));
    FV_TRY(fv_remove_identities(g));
    int groups = 0;
    FV_TRY(fv_graph_match(g, "ConvDepthWise->BatchNormalization?->LeakyRelu|Relu", NULL, group, &groups));
    CHECK(groups == 1);
    return FV_OK;
}

/* ---- Asking and running ---- */

static fv_status ask(fv_graph *g) {
    fv_region field;
    char text[64];
    FV_TRY(fv_graph_infer(g));
    const fv_tensor *x = fv_graph_input(g, 0), *y = fv_graph_find_tensor(g, "y");
    CHECK(fv_shape_equal(fv_tensor_shape(y), FV_SHAPE(1, 1, EDGE, EDGE - LAG)));
    FV_TRY(fv_receptive_field(y, FV_REGION({0, 1}, {0, 1}, {0, 1}, {4, 5}), x, &field));
    CHECK(strcmp(fv_region_text(&field).text, "0:1,0:1,0:2,3:8") == 0);
    CHECK(fv_receptive_field(y, FV_REGION({0, 1}), x, &field) == FV_ERROR_INVALID);
    fv_operator_print(fv_node_operator(fv_graph_find_node(g, "lag")), text, sizeof text);
    CHECK(strcmp(text, "distance=2 gain=0.5") == 0);
    return FV_OK;
}

static fv_status read_pixels(void *user, const fv_region *box, void *dense) {
    (void)user;
    float *next = dense;
    for (int64_t row = box->spans[2].begin; row < box->spans[2].end; row++)
        for (int64_t column = box->spans[3].begin; column < box->spans[3].end; column++) *next++ = pixel(row, column);
    return FV_OK;
}

static bool note_progress(void *user, double done) {
    *(double *)user = done;
    return true;
}

static bool has_step(fv_plan *plan, const char *backend, const char *kernel) {
    const fv_step_info *step = NULL;
    for (int64_t i = 0; (step = fv_plan_step(plan, i)); i++)
        if (strcmp(step->backend, backend) == 0 && strcmp(step->kernel, kernel) == 0) return true;
    return false;
}

static fv_status run(fv_plan *plan) {
    float y[EDGE][EDGE - LAG];
    fv_array fixed;
    const fv_shape *shape = FV_SHAPE(1, 1, EDGE, EDGE);
    CHECK(fv_plan_bind_output(plan, "z", NULL) == FV_ERROR_NOT_FOUND);
    FV_TRY(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = shape, .stream = read_pixels)));
    FV_TRY(fv_plan_bind_output(plan, "y", FV_DATA(.data = y)));
    FV_TRY(fv_plan_run(plan));
    for (int64_t row = 0; row < EDGE; row++)
        for (int64_t column = 0; column < EDGE - LAG; column++) CHECK(y[row][column] == expected(row, column));
    FV_TRY(fv_plan_output(plan, "fixed", &fixed));
    CHECK(fixed.dtype == FV_I8 && *(int8_t *)fixed.data == (5 + 1) * (5 + 2) * 3 / 2 - 4);
    CHECK(fv_plan_report(plan)->tiles >= 6 && has_step(plan, "frozen", "scaled") && has_step(plan, "cpu", "Lag"));
    return FV_OK;
}

static fv_status use(fv_graph *g) {
    fv_plan *plan = NULL;
    double done = 0;
    FV_TRY(ask(g));
    FV_TRY(fv_compile(g,
                      FV_OPTIONS(.backend = "frozen,cpu", .threads = 2, FV_TILE(4, 5), .memory = 1 << 20,
                                 .progress = note_progress, .progress_user = &done),
                      &plan));
    const fv_status status = run(plan);
    fv_plan_destroy(plan);
    FV_TRY(status);
    CHECK(done == 1);
    return FV_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    fv_graph *built = fv_graph_create(), *stored = NULL;
    const bool failed =
        fv_plugin_load(argv[1]) || build(built) || use(built) || fv_onnx_load(argv[2], &stored) || use(stored);
    if (failed) (void)fprintf(stderr, "%s\n", fv_last_error());
    fv_graph_destroy(built);
    fv_graph_destroy(stored);
    return failed;
}
