/* Frames are only delimited here. Whatever is wrong inside one is left for its format to find. */
#include "frames.h"
#include "source.h"

static fv_status renew(fv_draft **file) {
    if (!*file) FV_TRY(io_create_scratch(fv_temporary_folder(), file));
    return fv_resize_file(fv_draft_descriptor(*file), fv_temporary_folder(), 0);
}

/* ---- Reading ---- */

static fv_status flush(frame_reader *frames) {
    FV_TRY(fv_write_at(fv_draft_descriptor(frames->frame), fv_temporary_folder(), frames->buffer, frames->held,
                       frames->flushed));
    frames->flushed += frames->held;
    frames->held = 0;
    return FV_OK;
}

static size_t pull(frame_reader *frames, uint8_t *bytes, size_t count) {
    size_t done = 0;
    while (done < count && frames->ahead_taken < frames->ahead_count)
        bytes[done++] = frames->ahead[frames->ahead_taken++];
    return done + fread(bytes + done, 1, count - done, frames->stream);
}

/* Moves bytes from the stream to the frame. FV_ERROR_NOT_FOUND if it ends first. */
static fv_status copy(frame_reader *frames, uint64_t count) {
    while (count) {
        if (frames->held == sizeof frames->buffer) FV_TRY(flush(frames));
        const size_t room = sizeof frames->buffer - frames->held, wanted = count < room ? (size_t)count : room;
        const size_t got = pull(frames, frames->buffer + frames->held, wanted);
        frames->held += got;
        count -= got;
        if (got < wanted) return FV_ERROR_NOT_FOUND;
    }
    return FV_OK;
}

/* The same for a few, which `*bytes` then points to. */
static fv_status take(frame_reader *frames, size_t count, const uint8_t **bytes) {
    if (frames->held + count > sizeof frames->buffer) FV_TRY(flush(frames));
    *bytes = frames->buffer + frames->held;
    return copy(frames, count);
}

static fv_status copy_png(frame_reader *frames) {
    const uint8_t *header;
    FV_TRY(take(frames, 8, &header));
    FV_REQUIRE(memcmp(header, "\x89PNG", 4) == 0, "no PNG starts where the next frame should");
    for (bool is_last = false; !is_last;) {
        FV_TRY(take(frames, 8, &header));
        is_last = memcmp(header + 4, "IEND", 4) == 0;
        FV_TRY(
            copy(frames, 4 + ((uint64_t)header[0] << 24 | (unsigned)(header[1] << 16 | header[2] << 8 | header[3]))));
    }
    return FV_OK;
}

/* Segments have lengths, and coded pixels hold no marker but those of restarts. Previews that the frame announces
 * follow its end, so such a photograph is the rest of the stream. */
static fv_status copy_jpeg(frame_reader *frames) {
    enum { MARKER = 0xFF, FIRST_RESTART = 0xD0, START = 0xD8, END = 0xD9, PREVIEWS = 0xE2 };
    const uint8_t *bytes;
    for (uint8_t last = 0, code; true; last = code) {
        FV_TRY(take(frames, 1, &bytes));
        code = *bytes;
        if (last != MARKER || code == MARKER || code <= 1 || (code >= FIRST_RESTART && code <= START)) continue;
        if (code == END) return FV_OK;
        FV_TRY(take(frames, 2, &bytes));
        const size_t length = (size_t)fv_max((bytes[0] << 8 | bytes[1]) - 2, 0);
        FV_TRY(take(frames, length, &bytes));
        if (code == PREVIEWS && length >= 4 && memcmp(bytes, "MPF", 4) == 0) return copy(frames, UINT64_MAX);
    }
}

static fv_status copy_webp(frame_reader *frames) {
    const uint8_t *header;
    FV_TRY(take(frames, 8, &header));
    return copy(frames, (uint64_t)header[7] << 24 | (unsigned)(header[6] << 16 | header[5] << 8 | header[4]));
}

static fv_status copy_y4m(frame_reader *frames) {
    frames->held = strlen(frames->y4m_line);
    memcpy(frames->buffer, frames->y4m_line, frames->held);
    const uint8_t *last = (const uint8_t *)"";
    for (int i = 0; i < Y4M_LINE_BYTES && *last != '\n'; i++) FV_TRY(take(frames, 1, &last));
    return copy(frames, frames->frame_bytes);
}

static fv_status copy_frame(frame_reader *frames) {
    if (!frames->format) return copy(frames, UINT64_MAX);
    if (strcmp(frames->format, "png") == 0) return copy_png(frames);
    if (strcmp(frames->format, "jpeg") == 0) return copy_jpeg(frames);
    if (strcmp(frames->format, "webp") == 0) return copy_webp(frames);
    return *frames->y4m_line ? copy_y4m(frames) : copy(frames, frames->frame_bytes);
}

static fv_status read_y4m_header(frame_reader *frames) {
    char *line = frames->y4m_line;
    size_t length = 0;
    while (length + 1 < sizeof frames->y4m_line && pull(frames, (uint8_t *)line + length, 1) &&
           line[length++] != '\n') {
    }
    FV_REQUIRE(strchr(line, '\n'), "its Y4M header has no end");
    y4m_header header;
    FV_TRY(y4m_parse(line, &header));
    frames->frame_bytes = y4m_frame_bytes(&header);
    return FV_OK;
}

fv_status frame_reader_open(frame_reader *frames, const char *path, uint64_t raw_bytes) {
    frames->path = path;
    frames->frame_bytes = raw_bytes;
    FV_TRY(open_input_stream(path, &frames->stream));
    const uint8_t *start = frames->ahead;
    if (!raw_bytes) frames->ahead_count = fread(frames->ahead, 1, sizeof frames->ahead, frames->stream);
    frames->format = raw_bytes                                    ? "raw"
                     : memcmp(start, "\x89PNG", 4) == 0           ? "png"
                     : memcmp(start, "\xFF\xD8\xFF", 3) == 0      ? "jpeg"
                     : memcmp(start + 8, "WEBP", 4) == 0          ? "webp"
                     : y4m_recognises(start, frames->ahead_count) ? "y4m"
                                                                  : NULL;
    return y4m_recognises(start, frames->ahead_count) ? io_about(path, read_y4m_header(frames)) : FV_OK;
}

fv_status frame_reader_next(frame_reader *frames, int *descriptor) {
    *descriptor = 0;
    if (frames->ahead_taken == frames->ahead_count) {
        frames->ahead_taken = 0;
        frames->ahead_count = fread(frames->ahead, 1, 1, frames->stream);
    }
    fv_status status = FV_OK;
    if (frames->ahead_count) {
        FV_TRY(renew(&frames->frame));
        frames->flushed = frames->held = 0;
        status = copy_frame(frames);
        if (status == FV_OK || status == FV_ERROR_NOT_FOUND) status = flush(frames);
        *descriptor = fv_draft_descriptor(frames->frame);
    }
    return ferror(frames->stream) ? fv_fail_io("read", frames->path) : io_about(frames->path, status);
}

void frame_reader_close(frame_reader *frames) {
    close_input_stream(frames->stream);
    fv_draft_destroy(frames->frame);
}

/* ---- Writing ---- */

fv_status frame_writer_begin(frame_writer *frames, int *descriptor) {
    if (!frames->video && !is_pipe(frames->path)) FV_TRY(fv_draft_create(frames->path, &frames->video));
    FV_TRY(renew(&frames->frame));
    *descriptor = fv_draft_descriptor(frames->frame);
    return FV_OK;
}

static fv_status put(frame_writer *frames, const void *bytes, size_t count) {
    frames->written += count;
    if (frames->video)
        return fv_write_at(fv_draft_descriptor(frames->video), frames->path, bytes, count, frames->written - count);
    if (!frames->pipe) frames->pipe = strcmp(frames->path, "-") == 0 ? stdout : fv_open_stream(frames->path, "w");
    if (frames->pipe && fwrite(bytes, 1, count, frames->pipe) == count && fflush(frames->pipe) == 0) return FV_OK;
    return fv_fail_io("write", frames->path);
}

fv_status frame_writer_end(frame_writer *frames, const char *format) {
    const int frame = fv_draft_descriptor(frames->frame);
    const uint64_t size = fv_descriptor_facts(frame).bytes;
    const bool is_y4m = strcmp(format, "y4m") == 0, is_first = !frames->written;
    char bytes[1 << 16], line[Y4M_LINE_BYTES] = "";
    if (is_y4m) FV_TRY(fv_read_at(frame, frames->path, line, (size_t)fv_min((int64_t)size, sizeof line - 1), 0));
    const size_t header_bytes = is_y4m ? strcspn(line, "\n") + 1 : 0;
    if (is_first) {
        memcpy(frames->y4m_line, line, header_bytes);
        frames->frame_bytes = size;
    }
    FV_REQUIRE((size == frames->frame_bytes && memcmp(line, frames->y4m_line, header_bytes) == 0) ||
                   (!is_y4m && strcmp(format, "raw") != 0),
               "%s: the frames of a video must have one size and kind", frames->path);
    for (uint64_t done = is_first ? 0 : header_bytes, count; done < size; done += count) {
        count = (uint64_t)fv_min(sizeof bytes, (int64_t)(size - done));
        FV_TRY(fv_read_at(frame, frames->path, bytes, count, done));
        FV_TRY(put(frames, bytes, count));
    }
    return FV_OK;
}

fv_status frame_writer_commit(frame_writer *frames) { return frames->video ? fv_draft_commit(frames->video) : FV_OK; }

void frame_writer_close(frame_writer *frames) {
    if (frames->pipe && frames->pipe != stdout) fclose(frames->pipe);
    fv_draft_destroy(frames->video);
    fv_draft_destroy(frames->frame);
}
