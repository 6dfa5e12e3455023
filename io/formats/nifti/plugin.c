/* NIfTI in one file, plain or in gzip. nifticlib's own files need the right extension and hold the whole image, so the
 * voxels go through zlib. */
#include "common/pixels.h"
#include "common/text.h"
#include "common/units.h"
#include "header.h"

#include <fovea/file_format.h>
#include <fovea/platform.h>
#include <unistd.h>
#include <zlib.h>

enum { CHUNK_BYTES = 1 << 18, GZIP_BUFFER_BYTES = 1 << 16, FLAG_BYTES = 4, MOST_EXTENSION_BYTES = 64 << 20 };

/* The flag that there are extensions, and they themselves. */
#define EXTENSIONS_KEY "nifti.extensions"

typedef struct nifti_file {
    const char *path;
    int descriptor;
    bool owns_descriptor, swaps;
    gzFile gzip; /* NULL once a file is known to be plain */
    fv_shape shape;
    size_t element_size;
    uint64_t start, end; /* of the voxels */
} nifti_file;

static bool recognises(const uint8_t *start, size_t size) {
    bool is_swapped;
    return size >= sizeof(int32_t) && ((start[0] == 0x1F && start[1] == 0x8B) || header_bytes(start, &is_swapped));
}

static fv_status check_gzip(const nifti_file *self, bool succeeded) {
    int code;
    const int reason = errno;
    const char *message = gzerror(self->gzip, &code), *colon = strchr(message, ':');
    if (succeeded && code == Z_OK) return FV_OK;
    if (code == Z_ERRNO) return fv_fail(FV_ERROR_IO, "%s", strerror(reason));
    return fv_fail(FV_ERROR_IO, "the file is damaged:%s", colon ? colon + 1 : " it ends early");
}

static fv_status start_gzip(nifti_file *self, const char *mode) {
    const int copy = dup(self->descriptor);
    if (copy < 0) return fv_fail_io("open", self->path);
    self->gzip = gzdopen(copy, mode);
    if (!self->gzip) close(copy);
    return self->gzip && gzbuffer(self->gzip, GZIP_BUFFER_BYTES) == 0 ? FV_OK : fv_out_of_memory();
}

static fv_status read_next(nifti_file *self, void *bytes, size_t size) {
    return check_gzip(self, gzfread(bytes, 1, size, self->gzip) == size);
}

/* Each chunk is one run of bytes: whole on its last axes, and of one element on its first. */
static fv_status describe_access(nifti_file *self, const fv_description *description, fv_access *access) {
    size_t bytes;
    FV_TRY(fv_shape_bytes(&description->shape, description->dtype, &bytes));
    self->end = self->start + bytes;
    self->shape = description->shape;
    self->element_size = fv_dtype_size(description->dtype);
    *access = (fv_access){.chunk = self->shape, .in_order = self->gzip, .stored_end = self->gzip ? 0 : self->end};
    int64_t room = CHUNK_BYTES / (int64_t)self->element_size;
    for (int axis = (int)self->shape.rank; axis--;) {
        access->chunk.dims[axis] = fv_min(self->shape.dims[axis], room);
        room = access->chunk.dims[axis] < self->shape.dims[axis] ? 1 : room / self->shape.dims[axis];
    }
    return FV_OK;
}

static uint64_t offset_of(const nifti_file *self, const fv_region *box, size_t *bytes) {
    const fv_shape extents = fv_region_shape(box);
    int64_t index = 0;
    for (int axis = 0; axis < box->rank; axis++) index = index * self->shape.dims[axis] + box->spans[axis].begin;
    *bytes = (size_t)fv_shape_count(&extents) * self->element_size;
    return self->start + (uint64_t)index * self->element_size;
}

/* ---- Reading ---- */

/* Each extension starts with its size and its code, and is followed by the next. */
static size_t order_extensions(uint8_t *bytes, size_t size, bool swaps) {
    size_t at = FLAG_BYTES;
    for (uint32_t length; *bytes && size - at >= 2 * sizeof length; at += length) {
        if (swaps) swap_bytes(bytes + at, 2 * sizeof length, sizeof length);
        memcpy(&length, bytes + at, sizeof length);
        if (!length || length % 16 || length > size - at) break;
    }
    return at;
}

static fv_status read_extensions(nifti_file *self, size_t size, fv_description *description) {
    FV_REQUIRE(size <= MOST_EXTENSION_BYTES, "extensions of over 64 MiB are not supported");
    uint8_t *bytes = malloc(size);
    if (!bytes) return fv_out_of_memory();
    fv_status status = read_next(self, bytes, size);
    if (status == FV_OK) size = order_extensions(bytes, size, self->swaps);
    if (status == FV_OK && size > FLAG_BYTES) status = fv_metadata_set(description, EXTENSIONS_KEY, bytes, size);
    free(bytes);
    return status;
}

static fv_status open_nifti(const fv_read_request *request, fv_description *description, fv_access *access,
                            void **file) {
    nifti_file *self = *file = calloc(1, sizeof *self);
    if (!self) return fv_out_of_memory();
    uint64_t file_size;
    int64_t start;
    header stored = {0};
    self->path = request->path;
    FV_TRY(fv_open_regular(request->path, &self->descriptor, &file_size));
    self->owns_descriptor = true;
    FV_TRY(start_gzip(self, "rb"));
    FV_TRY(read_next(self, &stored.size, sizeof stored.size));
    const size_t size = header_bytes(&stored, &self->swaps);
    if (!size) return fv_fail(FV_ERROR_NOT_FOUND, "it holds no NIfTI image");
    FV_TRY(read_next(self, (char *)&stored + sizeof stored.size, size - sizeof stored.size));
    FV_TRY(parse_header(&stored, description, &start));
    self->start = (uint64_t)start;
    FV_TRY(read_extensions(self, (size_t)start - size, description));
    if (gzdirect(self->gzip)) {
        gzclose(self->gzip);
        self->gzip = NULL;
    }
    FV_TRY(describe_access(self, description, access));
    FV_REQUIRE(self->gzip || self->end <= file_size, "the file is damaged: it has %" PRIu64 " bytes of %" PRIu64,
               file_size, self->end);
    return FV_OK;
}

/* The checksum is after the last voxel. */
static fv_status read_end(nifti_file *self) {
    int32_t next = 0;
    FV_TRY(check_gzip(self, gzread(self->gzip, &next, sizeof next) >= 0));
    FV_REQUIRE(!header_bytes(&next, &(bool){false}), FV_SEVERAL_FILES);
    return FV_OK;
}

static fv_status read_nifti(void *file, const fv_region *box, void *dense) {
    nifti_file *self = file;
    size_t bytes;
    const uint64_t offset = offset_of(self, box, &bytes);
    FV_TRY(self->gzip ? read_next(self, dense, bytes) : fv_read_at(self->descriptor, self->path, dense, bytes, offset));
    if (self->swaps) swap_bytes(dense, bytes, self->element_size);
    return self->gzip && offset + bytes == self->end ? read_end(self) : FV_OK;
}

/* ---- Writing ---- */

static fv_status write_bytes(nifti_file *self, const void *bytes, size_t size, uint64_t offset) {
    return self->gzip ? check_gzip(self, gzfwrite(bytes, 1, size, self->gzip) == size)
                      : fv_write_at(self->descriptor, self->path, bytes, size, offset);
}

static fv_status create_nifti(const fv_write_request *request, const fv_description *description, fv_access *access,
                              void **file) {
    nifti_file *self = *file = calloc(1, sizeof *self);
    if (!self) return fv_out_of_memory();
    *self = (nifti_file){request->path, request->descriptor, .gzip = NULL};
    const char *by_name = ends_with(request->path, ".gz") ? "gzip" : "none";
    const char *compression = request->compression ? request->compression : by_name;
    const bool is_named = ends_with(request->path, ".gz") || ends_with(request->path, ".nii");
    FV_REQUIRE(!strcmp(compression, by_name) || (!is_named && !strcmp(compression, "gzip")),
               "the compression of .nii is none and that of .nii.gz is gzip, not '%s'", compression);
    if (!strcmp(compression, "gzip")) FV_TRY(start_gzip(self, "wb1"));
    const fv_metadata none = {.data = (uint8_t[FLAG_BYTES]){0}, .size = FLAG_BYTES};
    const fv_metadata *extensions = fv_metadata_find(description, EXTENSIONS_KEY);
    if (!extensions) extensions = &none;
    header stored;
    FV_TRY(make_header(description, extensions->size, &stored));
    self->start = (uint64_t)stored.size + extensions->size;
    FV_TRY(write_bytes(self, &stored, (size_t)stored.size, 0));
    FV_TRY(write_bytes(self, extensions->data, extensions->size, (uint64_t)stored.size));
    return describe_access(self, description, access);
}

static fv_status write_nifti(void *file, int level, const fv_region *box, const void *dense) {
    (void)level;
    size_t bytes;
    const uint64_t offset = offset_of(file, box, &bytes);
    return write_bytes(file, dense, bytes, offset);
}

static fv_status finish_nifti(void *file) {
    nifti_file *self = file;
    const bool is_closed = !self->gzip || gzclose(self->gzip) == Z_OK;
    self->gzip = NULL;
    return is_closed ? FV_OK : fv_fail_io("write", self->path);
}

static void close_nifti(void *file) {
    nifti_file *self = file;
    if (self->gzip) gzclose(self->gzip);
    if (self->owns_descriptor) fv_close_descriptor(self->descriptor);
    free(self);
}

FV_PLUGIN(registrar) {
    return fv_register_format(registrar, FV_FORMAT(.name = "nifti", .extensions = ".nii .nii.gz",
                                                   .recognises = recognises, .open = open_nifti, .read = read_nifti,
                                                   .axes = "CTZYX", .types = PLAIN_TYPES, .create = create_nifti,
                                                   .write = write_nifti, .finish = finish_nifti, .close = close_nifti));
}
