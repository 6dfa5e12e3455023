/* What the library promises a format, through one that keeps its array in memory and checks each call. */
#include "core/formats/support/files.h"

#include <fovea/file_format.h>
#include <fovea/job.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_LEVELS = 3 };

static struct {
    fv_description description;
    fv_access access;
    fv_shape shapes[MOST_LEVELS];
    float *levels[MOST_LEVELS];
    int64_t calls[MOST_LEVELS];
} toy;

static void check_chunk(int level, const fv_region *box) {
    int64_t number = 0;
    for (int axis = 0; axis < box->rank; axis++) {
        const int64_t chunk = toy.access.chunk.dims[axis], extent = toy.shapes[level].dims[axis];
        cr_assert(box->spans[axis].begin % chunk == 0 &&
                  box->spans[axis].end == fv_min(box->spans[axis].begin + chunk, extent));
        number = number * fv_ceil_div(extent, chunk) + box->spans[axis].begin / chunk;
    }
    cr_assert(!toy.access.in_order || number == toy.calls[level]);
    toy.calls[level]++;
}

static fv_status open_toy(const fv_read_request *request, fv_description *description, fv_access *access, void **file) {
    (void)request;
    *description = toy.description;
    *access = toy.access;
    *file = &toy;
    toy.calls[0] = 0;
    return FV_OK;
}

static fv_status read_toy(void *file, const fv_region *box, void *dense) {
    (void)file;
    check_chunk(0, box);
    fv_region_read(toy.levels[0], &toy.shapes[0], sizeof(float), box, dense);
    return FV_OK;
}

static fv_status create_toy(const fv_write_request *request, const fv_description *description, fv_access *access,
                            void **file) {
    toy.description = *description;
    toy.description.metadata = NULL;
    for (int level = 0; level < MOST_LEVELS; level++) {
        fv_shape *shape = &toy.shapes[level];
        *shape = level ? toy.shapes[level - 1] : description->shape;
        for (int axis = 1; level && axis < 3; axis++) shape->dims[axis] = (shape->dims[axis] + 1) / 2;
        free(toy.levels[level]);
        toy.levels[level] = calloc(fv_shape_count(shape), sizeof(float));
        toy.calls[level] = 0;
    }
    *access = toy.access;
    *file = &toy;
    return fv_resize_file(request->descriptor, request->path, 16 << 20); /* or it would seem to be a bomb */
}

static fv_status write_toy(void *file, int level, const fv_region *box, const void *dense) {
    (void)file;
    check_chunk(level, box);
    fv_region_write(toy.levels[level], &toy.shapes[level], sizeof(float), box, dense);
    return FV_OK;
}

static void close_toy(void *file) { (void)file; }

FV_PLUGIN(registrar) {
    return fv_register_format(registrar, FV_FORMAT(.name = "toy", .extensions = ".toy", .open = open_toy,
                                                   .read = read_toy, .axes = "CYX", .types = FV_TYPE(FV_F32),
                                                   .create = create_toy, .write = write_toy, .close = close_toy));
}

static void set_up(void) {
    enter_folder();
    assert_ok(fv_plugin_add(&fv_plugin_entry));
}

TestSuite(chunks, .init = set_up, .fini = leave_folder);

/* Cuts a box at random, and writes the parts in either order. */
static void write_in_parts(fv_sink *sink, const fv_array *array, fv_region box, int depth, uint64_t *seed) {
    const int64_t axis = random_below(seed, box.rank), length = box.spans[axis].end - box.spans[axis].begin;
    if (depth) {
        fv_region parts[2] = {box, box};
        parts[0].spans[axis].end = parts[1].spans[axis].begin = box.spans[axis].begin + random_below(seed, length + 1);
        const int64_t first = random_below(seed, 2);
        write_in_parts(sink, array, parts[first], depth - 1, seed);
        write_in_parts(sink, array, parts[1 - first], depth - 1, seed);
        return;
    }
    const fv_shape extents = fv_region_shape(&box);
    float *dense = calloc(fv_shape_count(&extents) + 1, sizeof *dense);
    fv_region_read(array->data, &array->shape, sizeof *dense, &box, dense);
    assert_ok(fv_sink_write(sink, &box, dense));
    free(dense);
}

static void save(const fv_array *array, const char *axes, uint64_t *seed) {
    fv_description description = {.dtype = FV_F32};
    fv_sink *sink = NULL;
    fv_describe_axes(&description, axes, &array->shape);
    assert_ok(fv_sink_create("x.toy", &description, FV_FILE_OPTIONS(.memory = 1), &sink));
    write_in_parts(sink, array, fv_region_whole(&array->shape), 6, seed);
    assert_ok(fv_sink_commit(sink));
    fv_sink_close(sink);
}

static void assert_reads(fv_source *source, const fv_array *array, uint64_t *seed) {
    fv_region box = {.rank = array->shape.rank};
    for (int axis = 0; axis < box.rank; axis++) {
        const int64_t begin = random_below(seed, array->shape.dims[axis]);
        box.spans[axis] = (fv_span){begin, begin + 1 + random_below(seed, array->shape.dims[axis] - begin)};
    }
    const fv_shape extents = fv_region_shape(&box);
    const size_t bytes = fv_shape_count(&extents) * sizeof(float);
    char *got = malloc(bytes), *want = malloc(bytes);
    assert_ok(fv_source_read(source, &box, got));
    fv_region_read(array->data, &array->shape, sizeof(float), &box, want);
    cr_assert(memcmp(got, want, bytes) == 0);
    free(got);
    free(want);
}

/* The first two arrays are over the 4 MiB that chunks may take, and so pass through the disk. */
Test(chunks, any_boxes_become_whole_chunks_and_come_back) {
    for (uint64_t round = 0, seed = 1; round < 40; round++) {
        const int64_t side = round < 2 ? 1000 : 1 + random_below(&seed, 40),
                      chunk = round < 2 ? 200 : 1 + random_below(&seed, 20);
        const fv_array array = random_array(&seed, FV_F32, FV_SHAPE(3, side, side + 5));
        toy.access = (fv_access){*FV_SHAPE(1 + random_below(&seed, 3), chunk, 2 * chunk), round % 2};
        save(&array, "CYX", &seed);
        cr_assert(memcmp(toy.levels[0], array.data, fv_shape_count(&array.shape) * sizeof(float)) == 0);
        fv_source *source = NULL;
        assert_ok(fv_source_open("x.toy", FV_FILE_OPTIONS(.memory = 1), &source));
        for (int i = 0; i < 20; i++) assert_reads(source, &array, &seed);
        fv_source_close(source);
        free(array.data);
        cr_assert_eq(count_files(), 1);
    }
}

Test(chunks, a_box_decodes_only_the_chunks_that_it_touches_and_those_once) {
    uint64_t seed = 1;
    const fv_array array = random_array(&seed, FV_F32, FV_SHAPE(1, 64, 64));
    fv_source *source = NULL;
    float dense[100];
    toy.access = (fv_access){*FV_SHAPE(1, 16, 16)};
    save(&array, "CYX", &seed);
    assert_ok(fv_source_open("x.toy", NULL, &source));
    for (int i = 0; i < 2; i++) assert_ok(fv_source_read(source, FV_REGION({0, 1}, {10, 20}, {32, 42}), dense));
    cr_assert_eq(toy.calls[0], 2);
    assert_refused(fv_source_read(source, FV_REGION({0, 1}, {60, 70}, {0, 1}), dense), "x.toy: the box");
    fv_source_close(source);
    free(array.data);
}

Test(chunks, axes_are_reordered_and_a_pyramid_averages_what_is_there) {
    uint64_t seed = 1;
    float pixels[5][3][2];
    for (int y = 0; y < 5; y++)
        for (int x = 0; x < 3; x++) pixels[y][x][1] = -(pixels[y][x][0] = (float)(4 * y + 2 * x));
    pixels[0][0][0] = NAN;
    toy.access = (fv_access){*FV_SHAPE(1, 2, 2), .coarser_levels = 2, .halved = 6};
    save(FV_ARRAY(FV_F32, FV_SHAPE(5, 3, 2), pixels), "YXC", &seed);
    const float half[] = {4, 6, 11, 14, 17, 20, -3, -6, -11, -14, -17, -20}, quarter[] = {8.75F, 18.5F, -8.5F, -18.5F};
    cr_assert_arr_eq(toy.levels[1], half, sizeof half);
    cr_assert_arr_eq(toy.levels[2], quarter, sizeof quarter);
}

Test(chunks, a_sink_with_a_hole_leaves_nothing) {
    fv_description description = {.dtype = FV_F32};
    fv_sink *sink = NULL;
    toy.access = (fv_access){*FV_SHAPE(1, 2, 2)};
    fv_describe_axes(&description, "ZYX", FV_SHAPE(2, 2, 2));
    assert_refused(fv_sink_create("x.toy", &description, NULL, &sink), "whose axes are CYX");
    description.shape.dims[0] = 1;
    assert_ok(fv_sink_create("x.toy", &description, NULL, &sink));
    assert_ok(fv_sink_write(sink, FV_REGION({0, 1}, {0, 1}, {0, 2}), (float[]){1, 2}));
    assert_refused(fv_sink_commit(sink), "4 elements, but 2");
    fv_sink_close(sink);
    cr_assert_eq(count_files(), 0);
}

Test(chunks, one_call_runs_a_plan_from_file_to_file) {
    uint64_t seed = 1;
    toy.access = (fv_access){*FV_SHAPE(1, 2, 2)};
    save(FV_ARRAY(FV_F32, FV_SHAPE(2, 1, 3), ((float[]){1, 5, 3, 4, 2, 6})), "CYX", &seed);
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(1, 2, FV_DYNAMIC, FV_DYNAMIC));
    fv_output(graph, "y", fv_mul(graph, x, fv_input(graph, "gain", FV_F32, FV_SCALAR)));
    fv_plan *plan = NULL;
    fv_settings *settings = NULL;
    assert_ok(fv_compile(graph, NULL, &plan));
    assert_ok(fv_settings_create(&settings));
    assert_ok(fv_settings_set(settings, "argmax", NULL));
    assert_ok(fv_run_files(plan, FV_FILES(.inputs = FV_LIST(fv_file, {"x", "x.toy"}, {"gain", "-2"}),
                                          .outputs = FV_LIST(fv_file, {.path = "y.npy"}), .settings = settings)));
    assert_refused(fv_plan_run(plan), "not given"); /* nothing of the job stays bound */
    fv_source *source = NULL;
    int64_t labels[3];
    assert_ok(fv_source_open("y.npy", NULL, &source));
    assert_ok(fv_source_read(source, FV_REGION({0, 1}, {0, 1}, {0, 3}), labels));
    cr_assert(labels[0] == 0 && labels[1] == 1 && labels[2] == 0);
    fv_source_close(source);
    fv_settings_destroy(settings);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}
