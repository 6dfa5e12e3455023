#include "sink.h"
#include "catalogue.h"
#include "pyramid.h"

enum { FLUSHED_BYTES = 8 << 20, MOST_BEHIND_BYTES = 8 << 20 };
/* A row of a coarser level ends in a chunk that is only partly used, in each of its planes. */
enum { PARTIAL_CHUNKS = 4 };

/* ---- Axes ---- */

static bool is_stack(fv_axis_kind kind) { return kind == FV_AXIS_Z || kind == FV_AXIS_TIME || kind == FV_AXIS_PAGE; }

static bool is_vacant(const fv_description *arranged, int place) {
    return place != NO_AXIS && arranged->shape.dims[place] == 1;
}

/* Pages may stand for depth or time, and the reverse. */
static int find_place(const fv_description *given, const fv_description *arranged, fv_axis_kind kind) {
    static const fv_axis_kind stacks[] = {FV_AXIS_PAGE, FV_AXIS_Z, FV_AXIS_TIME};
    const int own = fv_find_axis(arranged, kind);
    if (own != NO_AXIS || !is_stack(kind) || fv_axis_extent(given, kind) == 1) return own;
    for (size_t i = 0; i < (kind == FV_AXIS_PAGE ? FV_COUNT(stacks) : 1); i++)
        if (is_vacant(arranged, fv_find_axis(arranged, stacks[i])) && fv_axis_extent(given, stacks[i]) == 1)
            return fv_find_axis(arranged, stacks[i]);
    return NO_AXIS;
}

fv_status arrange_axes(const fv_format *format, fv_description *description, int places[]) {
    const fv_description given = *description;
    for (int axis = 0; axis < given.shape.rank; axis++) places[axis] = axis;
    if (!format->axes || (format->flags & FV_FORMAT_BARE_TOO && !given.axes[0].kind)) return FV_OK;
    fv_shape ones = {(int64_t)strlen(format->axes), {0}};
    for (int axis = 0; axis < ones.rank; axis++) {
        ones.dims[axis] = 1;
        description->axes[axis] = (fv_axis){.step = 1};
    }
    fv_describe_axes(description, format->axes, &ones);
    for (int axis = 0; axis < given.shape.rank; axis++) {
        const fv_axis_kind kind = given.axes[axis].kind;
        int place = kind ? find_place(&given, description, kind) : (int)fv_max(axis + ones.rank - given.shape.rank, -1);
        if (!is_vacant(description, place)) place = NO_AXIS;
        FV_REQUIRE(place != NO_AXIS || given.shape.dims[axis] == 1,
                   "%s does not fit the format '%s', whose axes are %s; use .ome.tif, .ome.zarr or .npy",
                   fv_axes_text(&given).text, format->name, format->axes);
        if ((places[axis] = place) == NO_AXIS) continue;
        const fv_axis_kind kept = description->axes[place].kind;
        description->shape.dims[place] = given.shape.dims[axis];
        description->axes[place] = given.axes[axis];
        description->axes[place].kind = kept;
    }
    return FV_OK;
}

/* ---- Chunks ---- */

static uint64_t checksum_of(const block *whole) {
    return hash_bytes(0, whole->data, (size_t)box_count(&whole->box) * fv_dtype_size(whole->dtype));
}

static fv_status feed_next_level(level *from, const block *whole) {
    const fv_sink *sink = from->sink;
    if (!from->halved) return FV_OK;
    const fv_region box = halve_box(&whole->box, sink->access.halved);
    const block half = block_dense(from->halved, whole->dtype, &box);
    halve_block(&sink->description, sink->access.halved, whole, &half);
    return gatherer_add(&from[1].boxes, &half);
}

/* A large file goes to the disk as it grows, which leaves little to sync and the system's cache to others. */
static void write_behind(fv_sink *sink, const block *whole) {
    sink->unflushed += (uint64_t)box_count(&whole->box) * fv_dtype_size(whole->dtype);
    if (sink->unflushed < FLUSHED_BYTES) return;
    fv_write_behind(sink->request.descriptor);
    sink->unflushed = 0;
}

static fv_status code_chunk(fv_sink *sink, int level_number, int64_t number, const block *whole) {
    FV_TRY(sink->format->write(sink->file, level_number, &whole->box, whole->data));
    if (sink->draft) write_behind(sink, whole);
    if (level_number || !sink->folder.has_identity) return FV_OK;
    return folder_draft_record(&sink->folder, &(journal_entry){number, checksum_of(whole)});
}

static fv_status deliver_chunk(void *sink, int level_number, int64_t number, const block *whole) {
    const fv_status status = code_chunk(sink, level_number, number, whole);
    shelf_return(&((fv_sink *)sink)->spare, whole->data);
    return status;
}

static fv_status write_chunk(void *user, int64_t number, const block *whole) {
    level *from = user;
    fv_sink *sink = from->sink;
    const int level_number = (int)(from - sink->levels);
    if (!level_number && sink->is_done) sink->is_done[number] = true;
    FV_TRY(feed_next_level(from, whole));
    return sink->courier ? courier_send(sink->courier, level_number, number, whole)
                         : deliver_chunk(sink, level_number, number, whole);
}

/* A layer of chunks waits at each level, and the memory for it shrinks as the layer does. */
static fv_status start_levels(fv_sink *sink) {
    const fv_access *access = &sink->access;
    if (!access->chunk.rank) return FV_OK;
    FV_REQUIRE(access->chunk.rank == sink->description.shape.rank,
               "its chunks have another number of axes than it has");
    FV_TRY(io_new(sink->levels, 1 + access->coarser_levels));
    fv_region extents = fv_region_whole(&sink->description.shape);
    const int64_t halvings = fv_max(__builtin_popcount(access->halved) - 1, 1);
    while (sink->level_count <= access->coarser_levels) {
        level *next = &sink->levels[sink->level_count++];
        *next = (level){sink, {{fv_region_shape(&extents), access->chunk}, access->in_order, write_chunk, next}, NULL};
        gatherer_start(&next->boxes, sink->description.dtype, &sink->options, &sink->spare);
        next->boxes.waiting.limit >>= fv_min(halvings * (sink->level_count - 1), 8);
        if (next > sink->levels && halvings == 1) next->boxes.waiting.limit += PARTIAL_CHUNKS * sink->spare.bytes;
        if (sink->level_count <= access->coarser_levels && !(next->halved = malloc(next->boxes.waiting.chunk_bytes)))
            return fv_out_of_memory();
        extents = halve_box(&extents, access->halved);
    }
    return FV_OK;
}

/* A chunk counts only if it reads back as it was written, since a crash of the machine can lose any. */
static fv_status recall_chunks(fv_sink *sink) {
    gatherer *boxes = &sink->levels->boxes;
    const int64_t count = grid_count(&boxes->chunks);
    FV_TRY(io_new(sink->is_done, count));
    boxes->is_done = sink->is_done;
    void *memory = malloc(boxes->waiting.chunk_bytes);
    fv_status status = memory ? FV_OK : fv_out_of_memory();
    for (journal_entry entry; status == FV_OK && folder_draft_recall(&sink->folder, &entry);) {
        if (entry.chunk < 0 || entry.chunk >= count || sink->is_done[entry.chunk]) continue;
        const fv_region box = grid_box(&boxes->chunks, entry.chunk);
        const block whole = block_dense(memory, sink->description.dtype, &box);
        if (sink->format->read(sink->file, &box, whole.data) != FV_OK || checksum_of(&whole) != entry.checksum)
            continue;
        sink->is_done[entry.chunk] = true;
        boxes->passed++;
        status = feed_next_level(sink->levels, &whole);
    }
    free(memory);
    FV_TRY(status);
    io_notice(&sink->options, "%s: resuming a killed run, which finished %" PRId64 " of %" PRId64 " chunks", sink->path,
              boxes->passed, count);
    return FV_OK;
}

static fv_status refuse_done(void *user, int64_t number, const fv_region *whole, const fv_region *part) {
    (void)whole, (void)part;
    return ((const fv_sink *)user)->is_done[number] ? FV_ERROR_CANCELLED : FV_OK;
}

bool sink_next_gap(const fv_sink *sink, fv_region *gap) {
    const grid *chunks = &sink->levels->boxes.chunks;
    const uint8_t *first = memchr(sink->is_done, false, (size_t)grid_count(chunks));
    if (!first) return false;
    *gap = grid_box(chunks, first - sink->is_done);
    for (int64_t axis = gap->rank - 1; axis >= 0; axis--) {
        for (fv_span *span = &gap->spans[axis]; span->end < chunks->shape.dims[axis];) {
            fv_region more = *gap;
            more.spans[axis] =
                (fv_span){span->end, fv_min(span->end + chunks->chunk.dims[axis], chunks->shape.dims[axis])};
            if (grid_visit(chunks, &more, refuse_done, (void *)sink) != FV_OK) break;
            span->end = more.spans[axis].end;
        }
    }
    return true;
}

/* ---- Creating ---- */

/* Only a folder that the format can read is an earlier output, and so may be replaced. */
static fv_status check_replaceable(const fv_sink *sink) {
    const fv_path_kind kind = fv_path_facts(sink->path).kind;
    if (kind == FV_PATH_ABSENT) return FV_OK;
    FV_REQUIRE(kind == FV_PATH_FOLDER, "%s is not a folder", sink->path);
    if (is_empty_folder(sink->path)) return FV_OK;
    fv_source *earlier = NULL;
    const fv_status status = fv_source_open(sink->path, NULL, &earlier);
    fv_source_close(earlier);
    FV_REQUIRE(status == FV_OK, "%s holds other files than an earlier output, so it is not replaced", sink->path);
    return FV_OK;
}

static uint64_t behind_bytes(const fv_sink *sink) {
    return (uint64_t)fv_min((int64_t)io_chunk_memory(&sink->options), MOST_BEHIND_BYTES);
}

static fv_status start_folder(fv_sink *sink, sink_start start) {
    FV_TRY(check_replaceable(sink));
    char *trial = NULL;
    if (start.is_trial)
        FV_TRY(
            io_print(&trial, "%.*s.fovea-%" PRId64, (int)fv_folder_length(sink->path), sink->path, fv_nanoseconds()));
    const run_identity *identity = sink->format->flags & FV_FORMAT_RESUMES ? start.identity : NULL;
    const fv_status status = folder_draft_create(&sink->folder, trial ? trial : sink->path, identity, start.restart);
    free(trial);
    sink->request.folder = sink->folder.path;
    sink->request.resumes = sink->folder.resumes;
    sink->request.behind_bytes = behind_bytes(sink);
    return status;
}

static fv_status start_file(fv_sink *sink, sink_start start) {
    const fv_format *format = sink->format;
    const bool has_descriptor = sink->options.descriptor > 0;
    FV_REQUIRE(!has_descriptor || !(format->commit || format->flags & FV_FORMAT_FOLDER),
               "the format '%s' needs a regular file, not a pipe or a video", format->name);
    if (format->flags & FV_FORMAT_FOLDER) return start_folder(sink, start);
    const fv_path_kind kind = fv_path_facts(sink->path).kind;
    FV_REQUIRE(has_descriptor || kind == FV_PATH_ABSENT || kind == FV_PATH_FILE, "%s is not a regular file",
               sink->path);
    if (has_descriptor) sink->request.descriptor = sink->options.descriptor;
    if (has_descriptor || format->commit) return FV_OK;
    FV_TRY(fv_draft_create(sink->path, &sink->draft));
    sink->request.descriptor = fv_draft_descriptor(sink->draft);
    sink->request.behind_bytes = behind_bytes(sink);
    return FV_OK;
}

static fv_status keep_text(const char **text, char **copy) {
    if (*text) FV_TRY(io_print(copy, "%s", *text));
    *text = *copy;
    return FV_OK;
}

static fv_status create_sink(fv_sink *sink, const fv_description *given, sink_start start) {
    fv_file_options *options = &sink->options;
    fv_description *description = &sink->description;
    size_t bytes = 0;
    FV_TRY(keep_text(&options->name, &sink->name));
    FV_TRY(keep_text(&options->compression, &sink->compression));
    FV_TRY(keep_text(&options->spill_folder, &sink->spill_folder));
    FV_REQUIRE(options->quality >= 0 && options->quality <= 100, "a quality is from 1 to 100, not %d",
               options->quality);
    FV_TRY(catalogue_find_writer(sink->path, options->format, &sink->format));
    const fv_format *format = sink->format;
    FV_TRY(fv_shape_bytes(&given->shape, given->dtype, &bytes));
    FV_REQUIRE(format->types >> given->dtype & 1, "the format '%s' cannot hold %s", format->name,
               fv_dtype_name(given->dtype));
    FV_REQUIRE(bytes || !format->axes, "the format '%s' cannot hold an empty array; use .npy", format->name);
    if (format->flags & FV_FORMAT_IN_MEMORY && io_check_codec(options, bytes, "held") != FV_OK)
        return fv_fail(FV_ERROR_MEMORY, "%s in memory; or use .npy", fv_last_error());
    sink->given_shape = given->shape;
    FV_TRY(fv_description_copy(description, given));
    FV_TRY(arrange_axes(format, description, sink->places));

    sink->request = (fv_write_request){.path = sink->path,
                                       .descriptor = -1,
                                       .compression = options->compression,
                                       .quality = options->quality,
                                       .name = options->name ? options->name : ""};
    FV_TRY(start_file(sink, start));
    FV_TRY(format->create(&sink->request, description, &sink->access, &sink->file));
    FV_TRY(io_check_codec(options, sink->access.codec_bytes, "encoded"));
    FV_TRY(start_levels(sink));
    if (sink->folder.resumes && sink->level_count) FV_TRY(recall_chunks(sink));
    if (!start.plan || start.is_trial || !sink->level_count) return FV_OK;
    return courier_create(start.plan, deliver_chunk, sink, io_chunk_memory(options) / sink->spare.bytes,
                          &sink->courier);
}

fv_status sink_create(const char *path, const fv_description *description, const fv_file_options *options,
                      sink_start start, fv_sink **sink) {
    FV_TRY(io_new(*sink, 1));
    fv_status status = io_copy_sized(&(*sink)->options, sizeof *options, options);
    if (status == FV_OK) status = io_print(&(*sink)->path, "%s", path);
    if (status == FV_OK) status = io_about(path, create_sink(*sink, description, start));
    if (status == FV_OK) return status;
    (*sink)->folder.is_kept |= (*sink)->folder.resumes;
    fv_sink_close(*sink);
    *sink = NULL;
    return status;
}

fv_status fv_sink_create(const char *path, const fv_description *description, const fv_file_options *options,
                         fv_sink **sink) {
    return sink_create(path, description, options, (sink_start){0}, sink);
}

uint64_t sink_disk_bytes(const fv_sink *sink) {
    const uint64_t bytes = bytes_of(&sink->description.shape, sink->description.dtype);
    return sink->access.in_order && sink->level_count && bytes > sink->levels->boxes.waiting.limit ? bytes : 0;
}

/* ---- Writing ---- */

/* The caller's memory, with its axes in the file's order. */
static block arranged_block(const fv_sink *sink, const fv_region *box, void *dense) {
    const block given = block_dense(dense, sink->description.dtype, box);
    block arranged = {dense, given.dtype, fv_region_whole(&sink->description.shape), {0}};
    for (int axis = 0; axis < box->rank; axis++) {
        if (sink->places[axis] == NO_AXIS) continue;
        arranged.box.spans[sink->places[axis]] = box->spans[axis];
        arranged.strides[sink->places[axis]] = given.strides[axis];
    }
    return arranged;
}

/* Elements that are not in the file's order are put so a slab at a time. */
static fv_status write_unchunked(const fv_sink *sink, const block *boxed) {
    if (block_is_dense(boxed)) return sink->format->write(sink->file, 0, &boxed->box, boxed->data);
    const fv_shape extents = fv_region_shape(&boxed->box);
    const grid slabs = {extents,
                        slab_shape(&extents, fv_find_axis(&sink->description, FV_AXIS_CHANNEL), PIECE_ELEMENTS)};
    void *memory = malloc(bytes_of(&slabs.chunk, boxed->dtype));
    fv_status status = memory ? FV_OK : fv_out_of_memory();
    for (int64_t i = 0, count = grid_count(&slabs); i < count && status == FV_OK; i++) {
        const fv_region part = box_moved(grid_box(&slabs, i), &boxed->box);
        const block copy = block_dense(memory, boxed->dtype, &part);
        block_copy(&copy, boxed, &part);
        status = sink->format->write(sink->file, 0, &part, memory);
    }
    free(memory);
    return status;
}

fv_status sink_write_block(fv_sink *sink, const block *boxed) {
    if (sink->courier) courier_allow(sink->courier, box_count(&boxed->box));
    FV_TRY(io_about(sink->path,
                    sink->level_count ? gatherer_add(&sink->levels->boxes, boxed) : write_unchunked(sink, boxed)));
    sink->written += box_count(&boxed->box);
    return FV_OK;
}

static fv_status write_box(fv_sink *sink, const fv_region *box, void *dense) {
    FV_TRY(box_check(box, &sink->given_shape));
    FV_REQUIRE(!sink->is_finished, "it is finished already");
    if (fv_region_empty(box)) return FV_OK;
    const block boxed = arranged_block(sink, box, dense);
    return sink_write_block(sink, &boxed);
}

fv_status fv_sink_write(void *sink, const fv_region *box, void *dense) {
    return io_about(((fv_sink *)sink)->path, write_box(sink, box, dense));
}

static fv_status finish(fv_sink *sink) {
    const int64_t count = fv_shape_count(&sink->given_shape);
    if (sink->is_finished) return FV_OK;
    FV_REQUIRE(sink->is_done || sink->written == count, "it has %" PRId64 " elements, but %" PRId64 " were written",
               count, sink->written);
    for (int i = 0; i < sink->level_count; i++)
        FV_REQUIRE(sink->levels[i].boxes.passed == grid_count(&sink->levels[i].boxes.chunks),
                   "boxes that were written to it overlap");
    if (sink->courier) FV_TRY(courier_wait(sink->courier));
    if (sink->format->finish) FV_TRY(sink->format->finish(sink->file));
    sink->is_finished = true;
    return FV_OK;
}

fv_status fv_sink_finish(fv_sink *sink) { return io_about(sink->path, finish(sink)); }

fv_status fv_sink_commit(fv_sink *sink) {
    FV_TRY(fv_sink_finish(sink));
    FV_REQUIRE(sink->file, "%s is committed already", sink->path);
    if (sink->format->commit) return sink->format->commit(sink->file);
    sink->format->close(sink->file); /* some systems cannot rename what is open */
    sink->file = NULL;
    if (sink->folder.is_open) return folder_draft_commit(&sink->folder);
    return sink->draft ? fv_draft_commit(sink->draft) : FV_OK;
}

void fv_sink_close(fv_sink *sink) {
    if (!sink) return;
    courier_destroy(sink->courier);
    if (sink->file) sink->format->close(sink->file);
    for (int i = 0; i < sink->level_count; i++) {
        gatherer_free(&sink->levels[i].boxes);
        free(sink->levels[i].halved);
    }
    shelf_free(&sink->spare);
    fv_draft_destroy(sink->draft);
    folder_draft_destroy(&sink->folder);
    fv_description_clear(&sink->description);
    void *const allocations[] = {sink->levels, sink->is_done,     sink->path,
                                 sink->name,   sink->compression, sink->spill_folder};
    for (size_t i = 0; i < FV_COUNT(allocations); i++) free(allocations[i]);
    free(sink);
}
