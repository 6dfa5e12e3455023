/* What a sink is given, in boxes of any order, is what its source gives back. */
#include <criterion/criterion.h>
#include <fovea/files.h>
#include <fovea/platform.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OK(call) cr_assert_eq(call, FV_OK, "%s", fv_last_error())

static char folder[] = "/tmp/fovea-formats-XXXXXX";

static fv_status remove_tree(void *parent, const char *name) {
    char path[FV_PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", (char *)parent, name);
    if (fv_path_facts(path).kind == FV_PATH_FOLDER) FV_TRY(fv_list_folder(path, remove_tree, path));
    return fv_remove_path(path);
}

static void enter_folder(void) { cr_assert(mkdtemp(folder) && chdir(folder) == 0); }
static void leave_folder(void) { OK(remove_tree("", folder)); }

TestSuite(file_formats, .init = enter_folder, .fini = leave_folder);

static int64_t below(uint64_t *seed, int64_t limit) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*seed >> 33) % limit;
}

/* Of an element, by the meanings of its axes, so that it does not depend on their order. */
static int64_t value_at(const fv_description *description, const fv_region *box, int64_t index) {
    static const int weights[] = {
        [FV_AXIS_X] = 1, [FV_AXIS_Y] = 7, [FV_AXIS_Z] = 31, [FV_AXIS_CHANNEL] = 53, [FV_AXIS_TIME] = 11};
    int64_t sum = 0;
    for (int axis = (int)box->rank; axis--;) {
        const fv_span span = box->spans[axis];
        const fv_axis_kind kind = description->axes[axis].kind;
        sum += weights[kind == FV_AXIS_PAGE ? FV_AXIS_Z : kind] * (span.begin + index % (span.end - span.begin));
        index /= span.end - span.begin;
    }
    return sum % 127;
}

static int64_t count_of(const fv_region *box) {
    const fv_shape extents = fv_region_shape(box);
    return fv_shape_count(&extents);
}

/* Cuts the box at random, and writes either half first. */
static void write_pieces(fv_sink *sink, const fv_description *description, fv_region box, int cuts, uint64_t *seed) {
    if (!cuts) {
        void *dense = malloc((size_t)count_of(&box) * sizeof(double) + 1);
        for (int64_t i = 0, count = count_of(&box); i < count; i++)
            fv_store_integer(dense, description->dtype, i, value_at(description, &box, i));
        OK(fv_sink_write(sink, &box, dense));
        free(dense);
        return;
    }
    fv_region halves[] = {box, box};
    const int64_t axis = below(seed, box.rank), first = below(seed, 2);
    halves[0].spans[axis].end = halves[1].spans[axis].begin =
        box.spans[axis].begin + below(seed, box.spans[axis].end - box.spans[axis].begin + 1);
    write_pieces(sink, description, halves[first], cuts - 1, seed);
    write_pieces(sink, description, halves[!first], cuts - 1, seed);
}

static void check_boxes(fv_source *source, uint64_t *seed) {
    const fv_description *description = fv_source_description(source);
    for (int round = 0; round < 4; round++) {
        fv_region box = fv_region_whole(&description->shape);
        for (fv_span *span = box.spans; round < 3 && span < box.spans + box.rank; span++) {
            span->begin = below(seed, span->end);
            span->end -= below(seed, span->end - span->begin);
        }
        int64_t wrong = 0, count = count_of(&box);
        void *dense = malloc((size_t)count * sizeof(double));
        OK(fv_source_read(source, &box, dense));
        for (int64_t i = 0; i < count; i++)
            wrong += fv_load_integer(dense, description->dtype, i) != value_at(description, &box, i);
        cr_assert_eq(wrong, 0, "%s of %s", fv_region_text(&box).text, fv_axes_text(description).text);
        free(dense);
    }
}

typedef struct trip {
    const char *path, *format, *compression, *axes;
    fv_shape shape;
    fv_dtype dtype;
    int levels;
} trip;

static const trip trips[] = {
    {"a.tif", NULL, NULL, "YXC", {3, {270, 300, 2}}, FV_U16, 1},
    {"b.tif", NULL, "lzw", "CZYX", {4, {2, 3, 20, 270}}, FV_F64, 1},
    {"c.tif", NULL, "none", "TZCYX", {5, {2, 3, 2, 9, 17}}, FV_I8, 1},
    {"d.tif", "imagej", NULL, "TCYX", {4, {2, 2, 30, 40}}, FV_F32, 1},
    {"e.cog.tif", NULL, "zstd", "CYX", {3, {2, 70, 601}}, FV_I32, 3},
    {"f.ome.tif", NULL, NULL, "CYX", {3, {2, 5, 4100}}, FV_U8, 6},
    {"a.zarr", NULL, "gzip", "YXC", {3, {30, 40, 3}}, FV_I64, 1},
    {"b.ome.zarr", NULL, NULL, "CZYX", {4, {2, 5, 3, 515}}, FV_F16, 3},
    {"c.ome.zarr", "ome-zarr3", "zstd", "TCYX", {4, {9, 8, 3, 5}}, FV_U32, 1},
    {"d.zarr", "zarr3", "none", "YX", {2, {2, 70000}}, FV_F64, 1},
    {"a.nii", NULL, NULL, "XYZC", {4, {50, 40, 20, 2}}, FV_F64, 1},
    {"b.nii.gz", NULL, NULL, "TZYXC", {5, {2, 3, 4, 5, 6}}, FV_I16, 1},
    {"c.nii.gz", NULL, NULL, "YX", {2, {2, 40000}}, FV_F32, 1},
    {"a.wav", NULL, NULL, "CT", {2, {3, 30000}}, FV_I32, 1},
    {"a.flac", NULL, NULL, "TC", {2, {50000, 2}}, FV_I16, 1},
};

Test(file_formats, boxes_in_any_order_come_back) {
    uint64_t seed = 1;
    for (const trip *row = trips; row < trips + FV_COUNT(trips); row++) {
        fv_description given = {.dtype = row->dtype};
        fv_describe_axes(&given, row->axes, &row->shape);
        if (strchr(row->axes, 'T'))
            given.axes[fv_find_axis(&given, FV_AXIS_TIME)] = (fv_axis){FV_AXIS_TIME, 0.125, .unit = "second"};
        fv_sink *sink;
        OK(fv_sink_create(row->path, &given, FV_FILE_OPTIONS(.format = row->format, .compression = row->compression),
                          &sink));
        write_pieces(sink, &given, fv_region_whole(&given.shape), 4, &seed);
        OK(fv_sink_commit(sink));
        fv_sink_close(sink);

        fv_source *source;
        OK(fv_source_open(row->path, NULL, &source));
        const fv_description *got = fv_source_description(source);
        cr_assert(got->dtype == row->dtype && fv_max(got->levels, 1) == row->levels, "%s", row->path);
        cr_assert_eq(fv_shape_count(&got->shape), fv_shape_count(&row->shape), "%s", row->path);
        if (strchr(row->axes, 'T'))
            cr_assert_eq(got->axes[fv_find_axis(got, FV_AXIS_TIME)].spacing, 0.125, "%s", row->path);
        check_boxes(source, &seed);
        fv_source_close(source);
    }
}

Test(file_formats, names_stay_text) {
    static const char names[] = "a <b> & \"c\"\n\nµ 写真 &amp;\n";
    static const char *const paths[] = {"a.tif", "a.ome.tif", "a.ome.zarr"};
    fv_description given = {.dtype = FV_U8};
    fv_describe_axes(&given, "CYX", FV_SHAPE(3, 2, 2));
    OK(fv_metadata_set(&given, "channels", names, strlen(names)));
    for (size_t i = 0; i < FV_COUNT(paths); i++) {
        fv_sink *sink;
        fv_source *source;
        OK(fv_sink_create(paths[i], &given, NULL, &sink));
        write_pieces(sink, &given, fv_region_whole(&given.shape), 0, NULL);
        OK(fv_sink_commit(sink));
        fv_sink_close(sink);
        OK(fv_source_open(paths[i], NULL, &source));
        cr_assert_str_eq(fv_metadata_find(fv_source_description(source), "channels")->data, names);
        fv_source_close(source);
    }
    fv_description_clear(&given);
}
