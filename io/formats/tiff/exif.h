/* Exif, between the directories of a TIFF and the block that other formats hold. libtiff reads and writes both.
 * A directory of it that is damaged is left out, as viewers do, and so are the maker's notes, which cannot move. */
#ifndef TIFF_EXIF_H
#define TIFF_EXIF_H

#include "stream.h"

/* From the current directory, which it leaves. */
fv_status read_exif(const tiff_stream *stream, fv_description *description);
/* Before any other tag of a directory. Without `in_full`, only what needs no directory of its own. */
fv_status write_exif(const tiff_stream *stream, const fv_description *description, bool in_full);

#endif
