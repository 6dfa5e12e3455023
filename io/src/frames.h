/* Video as a run of files. Each frame passes through a temporary file, which the ordinary formats read or write. */
#ifndef IO_FRAMES_H
#define IO_FRAMES_H

#include "y4m.h"

/* Starts from zeros. */
typedef struct frame_reader {
    const char *path;
    FILE *stream;
    const char *format; /* of its frames; NULL if it is one file of another kind */
    uint64_t frame_bytes;
    char y4m_line[Y4M_LINE_BYTES];
    uint8_t ahead[12]; /* read to tell the format */
    size_t ahead_count, ahead_taken;

    fv_draft *frame;
    uint64_t flushed;
    size_t held;
    uint8_t buffer[1 << 16];
} frame_reader;

/* `raw_bytes` is the size of a raw frame, or 0 to tell Y4M, PNG, JPEG and WebP by their content. */
fv_status frame_reader_open(frame_reader *frames, const char *path, uint64_t raw_bytes);
/* Gives the descriptor of a file that holds the next frame until the next call, or 0 at the end. */
fv_status frame_reader_next(frame_reader *frames, int *descriptor);
void frame_reader_close(frame_reader *frames);

/* Starts from zeros, but for the path. A pipe gets each frame at once; a file appears at the commit. */
typedef struct frame_writer {
    const char *path;
    FILE *pipe;
    fv_draft *video, *frame;
    uint64_t written, frame_bytes;
    char y4m_line[Y4M_LINE_BYTES];
} frame_writer;

/* Gives the descriptor of an empty file for the next frame. */
fv_status frame_writer_begin(frame_writer *frames, int *descriptor);
/* Adds that frame. Refuses one of raw or Y4M that differs in size from the first. */
fv_status frame_writer_end(frame_writer *frames, const char *format);
fv_status frame_writer_commit(frame_writer *frames);
void frame_writer_close(frame_writer *frames);

#endif
