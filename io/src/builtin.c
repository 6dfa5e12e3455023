#include "builtin.h"
#include "y4m.h"

#include <fovea/formats.h>

/* ---- NumPy ---- */

static bool recognises_npy(const uint8_t *start, size_t size) { return size >= 4 && memcmp(start, "\x93NUM", 4) == 0; }

/* The header's length follows the magic and the version, in two bytes or from version 2 on in four. */
static fv_status find_npy_end(const char *path, const fv_array *header, uint64_t *end) {
    uint8_t start[12];
    int descriptor;
    FV_TRY(fv_open_regular(path, &descriptor, &(uint64_t){0}));
    const fv_status status = fv_read_at(descriptor, path, start, sizeof start, 0);
    fv_close_descriptor(descriptor);
    FV_TRY(status);
    *end = (start[6] == 1 ? 10U : 12U) + (unsigned)(start[9] << 8 | start[8]) + bytes_of(&header->shape, header->dtype);
    return FV_OK;
}

static fv_status open_npy(const fv_read_request *request, fv_description *description, fv_access *access, void **file) {
    fv_array header;
    FV_TRY(fv_npy_open(request->path, &header, (fv_npy **)file));
    description->dtype = header.dtype;
    description->shape = header.shape;
    return is_convertible(header.dtype) ? find_npy_end(request->path, &header, &access->stored_end) : FV_OK;
}

static fv_status create_npy(const fv_write_request *request, const fv_description *description, fv_access *access,
                            void **file) {
    (void)access;
    return fv_npy_create(request->path, description->dtype, &description->shape, (fv_npy **)file);
}

static fv_status write_npy(void *file, int level, const fv_region *box, const void *dense) {
    (void)level;
    return fv_npy_write(file, box, (void *)dense);
}

static fv_status commit_npy(void *file) { return fv_npy_commit(file); }
static void close_npy(void *file) { fv_npy_close(file); }

/* ---- Arrays that are held in memory ---- */

typedef struct held_array {
    fv_array array;
    const fv_write_request *request;
    const fv_description *description;
    fv_draft *placeholder;
} held_array;

static fv_status hold(const fv_description *description, const fv_write_request *request, void **file) {
    held_array *held;
    FV_TRY(io_new(held, 1));
    *file = held;
    *held = (held_array){{description->dtype, description->shape, NULL}, request, description, NULL};
    held->array.data = calloc(bytes_of(&description->shape, description->dtype) + 1, 1);
    return held->array.data ? FV_OK : fv_out_of_memory();
}

static fv_status read_held(void *file, const fv_region *box, void *dense) {
    const fv_array *array = &((held_array *)file)->array;
    fv_region_read(array->data, &array->shape, fv_dtype_size(array->dtype), box, dense);
    return FV_OK;
}

static fv_status write_held(void *file, int level, const fv_region *box, const void *dense) {
    (void)level;
    const fv_array *array = &((held_array *)file)->array;
    fv_region_write(array->data, &array->shape, fv_dtype_size(array->dtype), box, dense);
    return FV_OK;
}

static void close_held(void *file) {
    held_array *held = file;
    fv_draft_destroy(held->placeholder);
    free(held->array.data);
    free(held);
}

/* ---- ONNX tensors ---- */

static fv_status open_pb(const fv_read_request *request, fv_description *description, fv_access *access, void **file) {
    (void)access;
    held_array *held;
    FV_TRY(io_new(held, 1));
    *file = held;
    FV_TRY(fv_onnx_load_array(request->path, &held->array));
    description->dtype = held->array.dtype;
    description->shape = held->array.shape;
    return FV_OK;
}

static fv_status create_pb(const fv_write_request *request, const fv_description *description, fv_access *access,
                           void **file) {
    (void)access;
    const uint64_t bytes = bytes_of(&description->shape, description->dtype);
    FV_REQUIRE(bytes < INT32_MAX, "a .pb file holds less than 2 GiB; use .npy");
    FV_TRY(hold(description, request, file));
    /* The core writes the file in one call. Until then a draft holds its place on the disk. */
    held_array *held = *file;
    FV_TRY(fv_draft_create(request->path, &held->placeholder));
    return fv_draft_reserve(held->placeholder, bytes);
}

static fv_status commit_pb(void *file) {
    held_array *held = file;
    fv_draft_destroy(held->placeholder);
    held->placeholder = NULL;
    return fv_onnx_save_array(&held->array, held->request->name, held->request->path);
}

/* ---- Raw frames ---- */

static bool recognises_nothing(const uint8_t *start, size_t size) {
    (void)start, (void)size;
    return false;
}

static fv_status open_raw(const fv_read_request *request, fv_description *description, fv_access *access, void **file) {
    (void)access;
    FV_TRY(hold(description, NULL, file));
    FILE *stream = fv_open_stream(request->path, "r");
    if (!stream) return fv_fail_io("open", request->path);
    const size_t bytes = bytes_of(&description->shape, description->dtype);
    const size_t count = fread(((held_array *)*file)->array.data, 1, bytes + 1, stream);
    fclose(stream);
    FV_REQUIRE(count >= bytes, "it ends %zu bytes into a frame of %zu", count, bytes);
    FV_REQUIRE(count == bytes, FV_SEVERAL_FRAMES);
    return FV_OK;
}

static fv_status create_raw(const fv_write_request *request, const fv_description *description, fv_access *access,
                            void **file) {
    (void)access;
    return hold(description, request, file);
}

static fv_status finish_raw(void *file) {
    const held_array *held = file;
    return fv_write_at(held->request->descriptor, held->request->path, held->array.data,
                       bytes_of(&held->array.shape, held->array.dtype), 0);
}

/* ---- One frame of Y4M ---- */

static fv_status open_y4m(const fv_read_request *request, fv_description *description, fv_access *access, void **file) {
    (void)access;
    held_array *held;
    FV_TRY(io_new(held, 1));
    *file = held;
    return y4m_load(request->path, description, &held->array);
}

static fv_status create_y4m(const fv_write_request *request, const fv_description *description, fv_access *access,
                            void **file) {
    const int64_t channels = fv_axis_extent(description, FV_AXIS_CHANNEL);
    FV_REQUIRE(channels == 1 || channels == 3, "a video has 1 or 3 channels, not %" PRId64, channels);
    return create_raw(request, description, access, file);
}

static fv_status finish_y4m(void *file) {
    const held_array *held = file;
    return y4m_save(held->request, held->description, held->array.data);
}

/* clang-format off */
const fv_format builtin_formats[BUILTIN_FORMATS] = {
    [NPY_FORMAT] = {.name = "npy", .extensions = ".npy", .recognises = recognises_npy,
                    .types = FV_COMMON_TYPES | FV_TYPE(FV_STRING),
                    .open = open_npy, .read = fv_npy_read, .create = create_npy, .write = write_npy,
                    .commit = commit_npy, .close = close_npy},
    [PB_FORMAT] = {.name = "pb", .extensions = ".pb", .flags = FV_FORMAT_IN_MEMORY, .types = FV_TENSOR_TYPES,
                   .open = open_pb, .read = read_held, .create = create_pb, .write = write_held,
                   .commit = commit_pb, .close = close_held},
    [RAW_FORMAT] = {.name = "raw", .extensions = ".raw .rgb", .recognises = recognises_nothing, .axes = "YXC",
                    .flags = FV_FORMAT_PICTURES | FV_FORMAT_PHOTOS | FV_FORMAT_ALPHA | FV_FORMAT_IN_MEMORY,
                    .types = FV_TYPE(FV_U8) | FV_TYPE(FV_U16), .open = open_raw, .read = read_held,
                    .create = create_raw, .write = write_held, .finish = finish_raw, .close = close_held},
    [Y4M_FORMAT] = {.name = "y4m", .extensions = ".y4m", .recognises = y4m_recognises, .axes = "YXC",
                    .flags = FV_FORMAT_PICTURES | FV_FORMAT_PHOTOS | FV_FORMAT_IN_MEMORY, .types = FV_TYPE(FV_U16),
                    .open = open_y4m, .read = read_held, .create = create_y4m, .write = write_held,
                    .finish = finish_y4m, .close = close_held},
};
/* clang-format on */
