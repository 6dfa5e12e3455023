/* YUV4MPEG2: a line of tags, then frames, each a line and its planes. */
#ifndef IO_Y4M_H
#define IO_Y4M_H

#include "support.h"

enum { Y4M_LINE_BYTES = 1024 };

typedef struct y4m_header {
    int64_t width, height;
    int planes, bits;
    int x_shift, y_shift; /* by which the planes of colour are smaller */
    bool is_left_sited, is_top_sited, is_full_range;
} y4m_header;

bool y4m_recognises(const uint8_t *start, size_t size);
fv_status y4m_parse(const char *line, y4m_header *header);
/* Of the planes of one frame. */
uint64_t y4m_frame_bytes(const y4m_header *header);

/* A file of one frame, as grey or RGB of 16 bits in the axes "YXC". The data is the caller's, also after a failure.
 * An output inherits the tags of its input, and so its rate, depth and subsampling. */
fv_status y4m_load(const char *path, fv_description *description, fv_array *pixels);
fv_status y4m_save(const fv_write_request *request, const fv_description *description, const uint16_t *pixels);

#endif
