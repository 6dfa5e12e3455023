/* A file that opens can be read or is refused, and what it says of itself can be written again.
 * Bytes that start with '{' are a Zarr: the JSON of a group, that of an array and its first chunk, with zeros between.
 */
#include "fuzz.h"

#include <fovea/files.h>
#include <fovea/platform.h>

enum { LONGEST_SIDE = 3, MOST_ELEMENTS = 1 << 12 };

static char folder[] = "/tmp/fovea-fuzz-XXXXXX";

static const char *inside(const char *name) {
    static char path[FV_PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* In versions 3 and 2. */
static const char *const zarr_parts[][3] = {{"zarr.json", "0/zarr.json", "0/c.0.0"}, {".zattrs", "0/.zarray", "0/0.0"}};

static void save(const char *name, const void *data, size_t size) {
    FILE *file = fopen(inside(name), "wb");
    expect(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static void remove_parts(void) {
    for (size_t i = 0; i < 2 * FV_COUNT(*zarr_parts); i++) remove(inside(zarr_parts[i % 2][i / 2]));
    remove(inside(".zgroup"));
}

static void remove_folder(void) {
    remove_parts();
    remove(inside("0"));
    remove(folder);
}

static const char *as_zarr(const uint8_t *data, size_t size) {
    static const char group[] = "{\"zarr_format\": 2}";
    const bool is_old = !memmem(data, size, "node_type", strlen("node_type"));
    remove_parts();
    save(".zgroup", group, strlen(group));
    for (size_t i = 0; i < FV_COUNT(*zarr_parts); i++) {
        const size_t length = i + 1 < FV_COUNT(*zarr_parts) ? strnlen((const char *)data, size) : size;
        save(zarr_parts[is_old][i], data, length);
        data += length + (length < size);
        size -= length + (length < size);
    }
    return folder;
}

static void read_corner(fv_source *source, bool is_last) {
    const fv_description *description = fv_source_description(source);
    fv_region box = fv_region_whole(&description->shape);
    int64_t count = 1;
    for (fv_span *span = box.spans; span < box.spans + box.rank; span++) {
        const int64_t extent = fv_min(span->end, count * LONGEST_SIDE <= MOST_ELEMENTS ? LONGEST_SIDE : 1);
        *span = is_last ? (fv_span){span->end - extent, span->end} : (fv_span){0, extent};
        count *= extent;
    }
    void *dense = malloc((size_t)count * fv_dtype_size(description->dtype) + !count);
    expect(dense);
    expect(fv_source_read(source, &box, dense) == FV_OK || *fv_last_error());
    free(dense);
}

static void write_again(const fv_description *description, const char *name) {
    fv_description tiny = *description;
    for (int axis = 0; axis < tiny.shape.rank; axis++) tiny.shape.dims[axis] = fv_min(tiny.shape.dims[axis], 1);
    fv_region box = fv_region_whole(&tiny.shape);
    fv_sink *sink = NULL;
    if (!fv_sink_create(inside(name), &tiny, NULL, &sink) && !fv_sink_write(sink, &box, &(uint64_t){0}))
        fv_sink_finish(sink);
    fv_sink_close(sink);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const outputs[] = {"y.tif", "y.ome.tif", "y.nii", "y.wav", "y.ome.zarr"};
    static bool has_folder;
    if (!has_folder) expect(mkdtemp(folder) && !fv_make_folders(inside("0"), true) && !atexit(remove_folder));
    has_folder = true;
    const char *path = size && *data == '{' ? as_zarr(data, size) : as_file(data, size);
    fv_source *source = NULL;
    for (int level = 0; level < 2; level++) {
        if (fv_source_open(path, FV_FILE_OPTIONS(.level = level, .memory = 8 << 20, .flags = FV_NO_SPILL), &source))
            break;
        read_corner(source, false);
        read_corner(source, true);
        write_again(fv_source_description(source), outputs[size % FV_COUNT(outputs)]);
        fv_source_close(source);
    }
    return 0;
}
