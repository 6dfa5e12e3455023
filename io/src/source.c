#include "source.h"
#include "builtin.h"
#include "catalogue.h"
#include "exif.h"

/* Photographs compress less than this. */
enum { DENSE_RATIO = 32, LEAST_DENSE_BYTES = 1 << 20 };
enum { LARGE_CHUNK_ELEMENTS = 4096 };

/* ---- Opening ---- */

bool is_pipe(const char *path) { return strcmp(path, "-") == 0 || fv_path_facts(path).kind == FV_PATH_PIPE; }

fv_status open_input_stream(const char *path, FILE **stream) {
    *stream = strcmp(path, "-") == 0 ? stdin : fv_open_stream(path, "r");
    return *stream ? FV_OK : fv_fail_io("open", path);
}

void close_input_stream(FILE *stream) {
    if (stream && stream != stdin) fclose(stream);
}

/* Boxes are read in any order, so a pipe is first emptied into a file that has no name. */
static fv_status copy_pipe(fv_source *source) {
    const char *folder = io_spill_folder(&source->options);
    FILE *pipe = NULL;
    FV_REQUIRE(folder, "%s is a pipe, and --no-spill forbids a copy of it", source->path);
    FV_TRY(io_create_scratch(folder, &source->copy));
    FV_TRY(open_input_stream(source->path, &pipe));
    source->options.descriptor = fv_draft_descriptor(source->copy);
    char bytes[1 << 16];
    fv_status status = FV_OK;
    for (uint64_t done = 0, count; status == FV_OK && (count = fread(bytes, 1, sizeof bytes, pipe)) > 0; done += count)
        status = fv_write_at(source->options.descriptor, folder, bytes, count, done);
    if (ferror(pipe)) status = fv_fail_io("read", source->path);
    close_input_stream(pipe);
    return status;
}

static fv_status read_signature(fv_source *source, uint64_t offset, uint8_t start[SIGNATURE_BYTES], size_t *size) {
    const fv_facts facts = fv_path_facts(source->request.path);
    if (facts.kind == FV_PATH_ABSENT) return fv_fail_io("open", source->path);
    if (facts.kind == FV_PATH_FOLDER) return FV_OK;
    FV_REQUIRE(facts.kind == FV_PATH_FILE, "%s is not a regular file", source->path);
    FV_REQUIRE(facts.bytes, "%s is empty", source->path);
    int descriptor = -1;
    FV_TRY(fv_open_regular(source->request.path, &descriptor, &source->stored_bytes));
    *size = (size_t)fv_min(SIGNATURE_BYTES, (int64_t)(facts.bytes - offset));
    const fv_status status = fv_read_at(descriptor, source->path, start, *size, offset);
    fv_close_descriptor(descriptor);
    return status;
}

void source_release(fv_source *source) {
    ahead_stop(source);
    if (source->file) source->format->close(source->file);
    source->file = NULL;
    store_free(&source->cache);
    shelf_free(&source->spare);
}

static void close_file(fv_source *source) {
    source_release(source);
    source->access = (fv_access){0};
    fv_description_clear(&source->description);
}

static fv_status try_format(void *user, const fv_format *format) {
    fv_source *source = user;
    source->format = format;
    const fv_status status = format->open(&source->request, &source->description, &source->access, &source->file);
    if (status != FV_OK) close_file(source);
    return status;
}

static fv_status find_format(fv_source *source, const uint8_t *start, size_t size) {
    const fv_status status = catalogue_try(source->path, start, size, try_format, source);
    if (status != FV_ERROR_NOT_FOUND) return status;
    FV_REQUIRE(size, "%s is a folder of no known format; to run each file in it, put {name} in an output's path",
               source->path);
    (void)try_format(source,
                     &builtin_formats[NPY_FORMAT]); /* the core's refusal says what the file is, if it can tell */
    return fv_fail(
        FV_ERROR_INVALID,
        "%s; an input is a .npy or .pb array, a PNG, JPEG, WebP, TIFF, Zarr, NIfTI, WAV, FLAC or Y4M, or a whole slide",
        fv_last_error());
}

/* Files that were sent down one pipe must not pass for the first of them. Each may be padded to an even length. */
static fv_status refuse_followers(fv_source *source) {
    const uint64_t end = source->access.stored_end;
    if (!end || end >= source->stored_bytes || !source->format->recognises) return FV_OK;
    uint8_t start[SIGNATURE_BYTES] = {0};
    size_t size = 0;
    FV_TRY(read_signature(source, end, start, &size));
    for (size_t padding = 0; padding <= end % 2 && padding < size; padding++)
        FV_REQUIRE(!source->format->recognises(start + padding, size - padding), FV_SEVERAL_FILES);
    return FV_OK;
}

static uint64_t decoded_bytes(const fv_source *source) {
    return bytes_of(&source->description.shape, source->description.dtype);
}

bool source_is_dense(const fv_source *source) {
    const uint64_t bytes = decoded_bytes(source) + source->access.codec_bytes;
    return source->stored_bytes && bytes > LEAST_DENSE_BYTES && bytes / DENSE_RATIO > source->stored_bytes;
}

uint64_t source_disk_bytes(const fv_source *source) {
    const uint64_t bytes = decoded_bytes(source);
    return source->access.in_order && bytes > source->memory_limit ? bytes : 0;
}

static fv_status check_choice(const char *option, int32_t chosen, int32_t count) {
    count = count ? count : 1;
    FV_REQUIRE(chosen >= 0 && chosen < count, "there is no --%s %d: it has %d, counted from 0", option, chosen, count);
    return FV_OK;
}

static fv_status lay_out_chunks(fv_source *source) {
    const fv_description *description = &source->description;
    grid *chunks = &source->chunks;
    *chunks = (grid){description->shape, source->access.chunk};
    if (!chunks->chunk.rank) return FV_OK;
    FV_REQUIRE(chunks->chunk.rank == chunks->shape.rank, "its chunks have another number of axes than its array");
    for (int64_t axis = 0; axis < chunks->shape.rank; axis++) {
        FV_REQUIRE(chunks->chunk.dims[axis] > 0, "its chunks are empty");
        chunks->chunk.dims[axis] = fv_min(chunks->chunk.dims[axis], fv_max(chunks->shape.dims[axis], 1));
    }
    const char *folder = io_spill_folder(&source->options);
    const bool holds_all = source->access.in_order && !folder && !source->options.memory;
    source->memory_limit = holds_all ? UINT64_MAX : io_chunk_memory(&source->options);
    source->cache = (store){description->dtype, bytes_of(&chunks->chunk, description->dtype), source->memory_limit,
                            folder, &source->spare};
    shelf_start(&source->spare, source->cache.chunk_bytes);
    return FV_OK;
}

static fv_status check_resources(const fv_source *source) {
    const uint64_t coding = source->access.codec_bytes + source->cache.chunk_bytes;
    const uint64_t held = coding + (source->access.in_order ? decoded_bytes(source) : 0);
    if (!source->options.memory && source_is_dense(source) && held > CAUTIOUS_BYTES)
        return fv_fail(FV_ERROR_MEMORY, "its %s would decode to %s: give --memory if that is expected",
                       io_bytes_text(source->stored_bytes).text, io_bytes_text(held).text);
    if (source_disk_bytes(source) && !source->cache.folder)
        return fv_fail(FV_ERROR_MEMORY,
                       "under --memory its %s of samples need a temporary file; allow one, or use .npy",
                       io_bytes_text(decoded_bytes(source)).text);
    return io_check_codec(&source->options, coding, "decoded");
}

static void pass_notice(const fv_read_request *request, const char *text) {
    fv_source *source = (fv_source *)request;
    if (!source->ahead.is_busy) {
        io_notice(&source->options, "%s: %s", source->path, text);
        return;
    }
    char *earlier = source->ahead.notices;
    (void)io_print(&source->ahead.notices, "%s%s%s", earlier ? earlier : "", earlier ? "; " : "", text);
    free(earlier);
}

static fv_status open_source(fv_source *source, const fv_description *frame) {
    fv_file_options *options = &source->options;
    fv_description *description = &source->description;
    if (options->spill_folder) FV_TRY(io_print(&source->spill_folder, "%s", options->spill_folder));
    options->spill_folder = source->spill_folder;
    if (options->descriptor <= 0 && is_pipe(source->path)) FV_TRY(copy_pipe(source));
    if (options->descriptor > 0) FV_TRY(fv_descriptor_path(options->descriptor, source->stand_in));
    source->request = (fv_read_request){options->descriptor > 0 ? source->stand_in : source->path, options->level,
                                        options->series, io_chunk_memory(options), pass_notice};

    uint8_t start[SIGNATURE_BYTES] = {0};
    size_t size = 0;
    FV_TRY(read_signature(source, 0, start, &size));
    if (frame) *description = *frame;
    FV_TRY(frame ? try_format(source, &builtin_formats[RAW_FORMAT]) : find_format(source, start, size));
    FV_TRY(refuse_followers(source));
    FV_TRY(check_choice("series", options->series, description->series));
    FV_TRY(check_choice("level", options->level, description->levels));
    FV_TRY(fv_shape_bytes(&description->shape, description->dtype, &size));
    const fv_metadata *exif = fv_metadata_find(description, "exif");
    if (exif && !description->orientation) description->orientation = exif_orientation(exif->data, exif->size);
    FV_TRY(lay_out_chunks(source));
    return check_resources(source);
}

fv_status source_open(const char *path, const fv_file_options *options, const fv_description *frame,
                      fv_source **source) {
    FV_TRY(io_new(*source, 1));
    fv_status status = io_copy_sized(&(*source)->options, sizeof *options, options);
    if (status == FV_OK) status = io_print(&(*source)->path, "%s", path);
    if (status == FV_OK) status = io_about(path, open_source(*source, frame));
    if (status == FV_OK) return status;
    fv_source_close(*source);
    *source = NULL;
    return status;
}

fv_status fv_source_open(const char *path, const fv_file_options *options, fv_source **source) {
    return source_open(path, options, NULL, source);
}

const fv_description *fv_source_description(const fv_source *source) { return &source->description; }

void fv_source_close(fv_source *source) {
    if (!source) return;
    close_file(source);
    fv_draft_destroy(source->copy);
    free(source->path);
    free(source->spill_folder);
    free(source);
}

/* ---- Reading ---- */

static fv_status decode(fv_source *source, int64_t number, chunk **item) {
    FV_TRY(cache_add(source, number, item));
    const fv_status status = source->format->read(source->file, &(*item)->box, (*item)->data);
    if (status != FV_OK) store_remove(&source->cache, *item);
    return status;
}

static fv_status decode_up_to(fv_source *source, int64_t number, chunk **item) {
    if (source->broken) return fv_fail(source->broken, "it cannot be read past an earlier failure");
    while (!source->broken && source->next <= number) source->broken = decode(source, source->next++, item);
    return source->broken;
}

typedef struct reading {
    fv_source *source;
    block target;
} reading;

static fv_status read_part(void *user, int64_t number, const fv_region *whole, const fv_region *part) {
    (void)whole;
    const reading *job = user;
    fv_source *source = job->source;
    chunk *item = store_find(&source->cache, number);
    if (!item || item->is_pending) FV_TRY(ahead_settle(source));
    if (!item) FV_TRY((source->access.in_order ? decode_up_to : decode)(source, number, &item));
    if (!item) return fv_fail(FV_ERROR_MEMORY, "an earlier failure lost a part of it");
    FV_TRY(store_read(&source->cache, item, part, &job->target));
    if (!source->access.in_order && !item->data && is_spent(item)) store_remove(&source->cache, item);
    return FV_OK;
}

static fv_status read_box(fv_source *source, const fv_region *box, void *dense) {
    FV_TRY(box_check(box, &source->description.shape));
    FV_REQUIRE(source->file, "it is closed");
    if (fv_region_empty(box)) return FV_OK;
    if (!source->chunks.chunk.rank) return source->format->read(source->file, box, dense);
    reading job = {source, block_dense(dense, source->description.dtype, box)};
    return grid_visit(&source->chunks, box, read_part, &job);
}

fv_status fv_source_read(void *source, const fv_region *box, void *dense) {
    return io_about(((fv_source *)source)->path, read_box(source, box, dense));
}

typedef struct visiting {
    fv_source *source;
    int whole_axis;
    piece_visitor *visit;
    void *user, *piece;
    int64_t elements;
} visiting;

static fv_status visit_chunk(void *user, int64_t number, const fv_region *whole, const fv_region *part) {
    (void)number, (void)whole;
    const visiting *job = user;
    const fv_shape extents = fv_region_shape(part);
    const grid slabs = {extents, slab_shape(&extents, job->whole_axis, job->elements)};
    for (int64_t i = 0, count = grid_count(&slabs); i < count; i++) {
        const fv_region box = box_moved(grid_box(&slabs, i), part);
        const block piece = block_dense(job->piece, job->source->description.dtype, &box);
        FV_TRY(fv_source_read(job->source, &box, piece.data));
        FV_TRY(job->visit(job->user, &piece));
    }
    return FV_OK;
}

fv_status source_visit(fv_source *source, const fv_region *box, int whole_axis, piece_visitor *visit, void *user) {
    if (fv_region_empty(box)) return FV_OK;
    const int64_t elements =
        fv_max(fv_min(PIECE_ELEMENTS, box_count(box)), whole_axis == NO_AXIS ? 1 : length_of(box->spans[whole_axis]));
    visiting job = {
        source, whole_axis, visit, user, malloc((size_t)elements * fv_dtype_size(source->description.dtype)), elements};
    if (!job.piece) return fv_out_of_memory();
    grid chunks = source->chunks;
    const bool has_large_chunks = chunks.chunk.rank && fv_shape_count(&chunks.chunk) >= LARGE_CHUNK_ELEMENTS;
    if (whole_axis != NO_AXIS) chunks.chunk.dims[whole_axis] = chunks.shape.dims[whole_axis];
    const fv_status status =
        has_large_chunks ? grid_visit(&chunks, box, visit_chunk, &job) : visit_chunk(&job, 0, box, box);
    free(job.piece);
    return status;
}

fv_status source_drain(fv_source *source) {
    chunk *item = NULL;
    FV_TRY(io_about(source->path, ahead_settle(source)));
    if (!source->access.in_order || !source->chunks.chunk.rank) return FV_OK;
    return io_about(source->path, decode_up_to(source, grid_count(&source->chunks) - 1, &item));
}
