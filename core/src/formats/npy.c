/* Boxes of an .npy file go straight between the file and the caller's memory: a file of any size costs none. Only
 * strings are held whole, since the file gives each the room of the longest. */
#include "formats/io.h"
#include "formats/npy_header.h"
#include "formats/utf8.h"
#include "tensor/indirect.h"
#include "tensor/region.h"

#include <fovea/formats.h>
#include <inttypes.h>
#include <stdlib.h>

struct fv_npy {
    fv_npy_header header;
    int descriptor;
    fv_draft *draft; /* of a file being written, which owns the descriptor */
    void *strings;   /* all of them, which lie in the pool with their text */
    fv_pool pool;
    char path[];
};

typedef struct transfer {
    const fv_npy *file;
    size_t element_size;
    fv_shape shape; /* of the box */
    char *dense;
} transfer;

static fv_npy *allocate(const char *path) {
    const size_t size = strlen(path) + 1;
    fv_npy *file = calloc(1, sizeof *file + size);
    if (!file) return NULL;
    file->descriptor = -1;
    file->pool.limit = UINT64_MAX;
    memcpy(file->path, path, size);
    return file;
}

static fv_status keep_if_ok(fv_status status, fv_npy **file) {
    if (status == FV_OK) return status;
    fv_npy_close(*file);
    *file = NULL;
    return status;
}

/* The row-major position of the element that is at `position` in column-major order. */
static int64_t row_major(const fv_shape *shape, int64_t position) {
    int64_t result = 0;
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        result = result * shape->dims[axis] + position % shape->dims[axis];
        position /= shape->dims[axis];
    }
    return result;
}

static void swap_bytes(char *data, size_t count, size_t size) {
    for (char *element = data; element < data + count * size; element += size)
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            const char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
}

static uint64_t data_bytes(const fv_npy_header *header) {
    return (uint64_t)fv_shape_count(&header->shape) * fv_npy_element_size(header);
}

static fv_status write_header(fv_npy *file) {
    char text[FV_NPY_HEADER_LIMIT];
    fv_npy_print_header(&file->header, text);
    FV_TRY(fv_draft_reserve(file->draft, file->header.size + data_bytes(&file->header)));
    return fv_write_at(file->descriptor, file->path, text, file->header.size, 0);
}

/* ---- Strings ---- */

static fv_status take_zeroed(fv_npy *file, size_t bytes, void **data) {
    FV_TRY(fv_pool_take(&file->pool, bytes, data));
    memset(*data, 0, bytes);
    return FV_OK;
}

static fv_status make_room_for_strings(fv_npy *file) {
    return take_zeroed(file, (size_t)fv_shape_count(&file->header.shape) * sizeof(char *), &file->strings);
}

static fv_status read_strings(fv_npy *file) {
    const fv_npy_header *header = &file->header;
    const size_t size = fv_npy_element_size(header), bytes = (size_t)data_bytes(header);
    void *stored = NULL, *copy = NULL;
    FV_TRY(make_room_for_strings(file));
    FV_TRY(fv_pool_take(&file->pool, bytes, &stored));
    FV_TRY(fv_read_at(file->descriptor, file->path, stored, bytes, header->size));
    if (header->big_endian) swap_bytes(stored, bytes / header->character_size, header->character_size);
    for (size_t i = 0; i < bytes / size; i++) {
        char *text = (char *)stored + i * size, *end = text;
        if (header->character_size == 1) end += size;
        for (size_t j = 0; header->character_size > 1 && j < header->text_length; j++) { /* it never grows */
            uint32_t point = 0;
            memcpy(&point, text + j * sizeof point, sizeof point);
            end = fv_utf8_put(end, point);
        }
        FV_TRY(take_zeroed(file, (size_t)(end - text) + 1, &copy));
        const int64_t index = header->fortran_order ? row_major(&header->shape, (int64_t)i) : (int64_t)i;
        ((const char **)file->strings)[index] = memcpy(copy, text, (size_t)(end - text));
    }
    return FV_OK;
}

/* Gives their number, and stores them unless `points` is NULL. */
static size_t take_characters(const char *text, uint32_t points[]) {
    size_t count = 0;
    for (; text && *text; count++) {
        const uint32_t point = fv_utf8_take(&text);
        if (points) points[count] = point;
    }
    return count;
}

static fv_status write_strings(fv_npy *file) {
    fv_npy_header *header = &file->header;
    const char *const *strings = (const char *const *)file->strings;
    const size_t count = (size_t)fv_shape_count(&header->shape);
    void *points = NULL;
    for (size_t i = 0; i < count; i++)
        header->text_length = (size_t)fv_max((int64_t)header->text_length, (int64_t)take_characters(strings[i], NULL));
    FV_TRY(write_header(file));
    FV_TRY(take_zeroed(file, (size_t)data_bytes(header), &points));
    for (size_t i = 0; i < count; i++) take_characters(strings[i], (uint32_t *)points + i * header->text_length);
    return fv_write_at(file->descriptor, file->path, points, (size_t)data_bytes(header), header->size);
}

/* ---- Files ---- */

static fv_status check_header(char *start, size_t start_size, uint64_t file_size, fv_npy_header *header) {
    size_t bytes = 0;
    FV_TRY(fv_npy_parse_header(start, start_size, header));
    FV_TRY(fv_shape_bytes(&header->shape, header->dtype, &bytes));
    if (header->dtype == FV_STRING)
        FV_TRY(fv_shape_bytes(FV_SHAPE(fv_shape_count(&header->shape), (int64_t)fv_npy_element_size(header)), FV_U8,
                              &bytes));
    FV_REQUIRE(bytes <= file_size - header->size, "the file is truncated: %s %s takes %zu bytes, but it has %" PRIu64,
               fv_dtype_name(header->dtype), fv_shape_text(&header->shape).text, bytes, file_size - header->size);
    return FV_OK;
}

static fv_status start_reading(fv_npy *file, fv_array *array) {
    uint64_t size = 0;
    FV_TRY(fv_open_regular(file->path, &file->descriptor, &size));
    char start[FV_NPY_HEADER_LIMIT + 1];
    const size_t start_size = (size_t)fv_min((int64_t)size, FV_NPY_HEADER_LIMIT);
    FV_TRY(fv_read_at(file->descriptor, file->path, start, start_size, 0));
    const fv_status status = check_header(start, start_size, size, &file->header);
    if (status != FV_OK) return fv_fail(status, "'%s': %s", file->path, fv_last_error());
    *array = (fv_array){file->header.dtype, file->header.shape, NULL};
    return array->dtype == FV_STRING ? read_strings(file) : FV_OK;
}

fv_status fv_npy_open(const char *path, fv_array *header, fv_npy **file) {
    *file = allocate(path);
    return *file ? keep_if_ok(start_reading(*file, header), file) : fv_out_of_memory();
}

static fv_status start_writing(fv_npy *file, fv_dtype dtype, const fv_shape *shape) {
    size_t bytes = 0;
    FV_TRY(fv_shape_bytes(shape, dtype, &bytes));
    if (!(FV_TYPE(dtype) & (FV_COMMON_TYPES | FV_TYPE(FV_STRING))))
        return fv_fail(FV_ERROR_UNSUPPORTED, "'%s': an .npy file cannot hold %s", file->path, fv_dtype_name(dtype));
    file->header =
        (fv_npy_header){.dtype = dtype, .shape = *shape, .text_length = 1, .character_size = sizeof(uint32_t)};
    FV_TRY(fv_draft_create(file->path, &file->draft));
    file->descriptor = fv_draft_descriptor(file->draft);
    return dtype == FV_STRING ? make_room_for_strings(file) : write_header(file);
}

fv_status fv_npy_create(const char *path, fv_dtype dtype, const fv_shape *shape, fv_npy **file) {
    *file = allocate(path);
    return *file ? keep_if_ok(start_writing(*file, dtype, shape), file) : fv_out_of_memory();
}

static fv_status start_transfer(const fv_npy *file, const fv_region *box, void *dense, transfer *job) {
    const fv_shape *shape = &file->header.shape;
    FV_REQUIRE(box->rank == shape->rank, "'%s' has %" PRId64 " axes, but the box has %" PRId64, file->path, shape->rank,
               box->rank);
    for (int64_t axis = 0; axis < box->rank; axis++) {
        const fv_span span = box->spans[axis];
        FV_REQUIRE(0 <= span.begin && span.begin <= span.end && span.end <= shape->dims[axis],
                   "the box %s lies outside '%s', which is %s", fv_region_text(box).text, file->path,
                   fv_shape_text(shape).text);
    }
    *job = (transfer){file, fv_dtype_size(file->header.dtype), fv_region_shape(box), dense};
    return FV_OK;
}

static uint64_t file_offset(const transfer *job, int64_t element) {
    return job->file->header.size + (uint64_t)element * job->element_size;
}

static fv_status read_run(void *user, int64_t array_offset, int64_t dense_offset, int64_t count) {
    const transfer *job = user;
    return fv_read_at(job->file->descriptor, job->file->path, job->dense + (size_t)dense_offset * job->element_size,
                      (size_t)count * job->element_size, file_offset(job, array_offset));
}

static fv_status write_run(void *user, int64_t array_offset, int64_t dense_offset, int64_t count) {
    const transfer *job = user;
    return fv_write_at(job->file->descriptor, job->file->path, job->dense + (size_t)dense_offset * job->element_size,
                       (size_t)count * job->element_size, file_offset(job, array_offset));
}

static fv_status read_fortran_run(void *user, int64_t array_offset, int64_t dense_offset, int64_t count) {
    const transfer *job = user;
    const size_t size = job->element_size;
    char chunk[16384];
    const int64_t capacity = (int64_t)(sizeof chunk / size);
    for (int64_t done = 0; done < count; done += capacity) {
        const int64_t length = fv_min(capacity, count - done);
        FV_TRY(fv_read_at(job->file->descriptor, job->file->path, chunk, (size_t)length * size,
                          file_offset(job, array_offset + done)));
        for (int64_t i = 0; i < length; i++)
            memcpy(job->dense + (size_t)row_major(&job->shape, dense_offset + done + i) * size,
                   chunk + (size_t)i * size, size);
    }
    return FV_OK;
}

static fv_status read_fortran_box(transfer *job, const fv_region *box) {
    fv_shape reversed_shape = {box->rank, {0}};
    fv_region reversed_box = *box;
    for (int64_t axis = 0, other = box->rank - 1; other >= 0; axis++, other--) {
        reversed_shape.dims[axis] = job->file->header.shape.dims[other];
        reversed_box.spans[axis] = box->spans[other];
    }
    return fv_region_visit(&reversed_shape, &reversed_box, read_fortran_run, job);
}

fv_status fv_npy_read(void *file, const fv_region *box, void *dense) {
    transfer job;
    FV_TRY(start_transfer(file, box, dense, &job));
    const fv_npy_header *header = &job.file->header;
    const size_t count = (size_t)fv_shape_count(&job.shape);
    if (count == 0) return FV_OK;
    if (header->dtype == FV_STRING) {
        fv_region_read(job.file->strings, &header->shape, job.element_size, box, dense);
        return FV_OK;
    }
    FV_TRY(header->fortran_order ? read_fortran_box(&job, box) : fv_region_visit(&header->shape, box, read_run, &job));
    if (header->big_endian) swap_bytes(dense, count, job.element_size);
    if (header->dtype == FV_BOOL) fv_normalize_bools(dense, count);
    return FV_OK;
}

fv_status fv_npy_write(void *file, const fv_region *box, void *dense) {
    transfer job;
    FV_TRY(start_transfer(file, box, dense, &job));
    FV_REQUIRE(job.file->draft, "'%s' was opened for reading", job.file->path);
    if (!job.file->strings) return fv_region_visit(&job.file->header.shape, box, write_run, &job);
    fv_array strings = {FV_STRING, job.shape, dense};
    FV_TRY(fv_pool_copy(&((fv_npy *)file)->pool, &strings));
    fv_region_write(job.file->strings, &job.file->header.shape, job.element_size, box, strings.data);
    return FV_OK;
}

fv_status fv_npy_commit(fv_npy *file) {
    FV_REQUIRE(file->draft, "'%s' was opened for reading", file->path);
    if (file->strings) FV_TRY(write_strings(file));
    return fv_draft_commit(file->draft);
}

void fv_npy_close(fv_npy *file) {
    if (!file) return;
    if (file->draft)
        fv_draft_destroy(file->draft);
    else if (file->descriptor >= 0)
        fv_close_descriptor(file->descriptor);
    fv_pool_free(&file->pool);
    free(file);
}
