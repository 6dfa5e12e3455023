/* What every part of the library uses. */
#ifndef IO_SUPPORT_H
#define IO_SUPPORT_H

#include <fovea/file_format.h>
#include <fovea/files.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NO_AXIS = -1 };

/* Points `pointer` at so many zeroed items. */
#define io_new(pointer, count)                                                                                         \
    (((pointer) = calloc((size_t)fv_max((int64_t)(count), 1), sizeof *(pointer))) ? FV_OK : fv_out_of_memory())
/* A new string, to free(). */
fv_status io_print(char **text, const char *format, ...) FV_PRINTF(2, 3);
/* Adds to a phrase, cutting what does not fit. */
void io_extend(fv_text *phrase, const char *format, ...) FV_PRINTF(2, 3);
/* "1.5 MiB". */
fv_text io_bytes_text(uint64_t bytes);

/* Passes `status` on, with `subject` put before the message of a failure that does not name it. */
fv_status io_about(const char *subject, fv_status status);
void io_notice(const fv_file_options *options, const char *format, ...) FV_PRINTF(2, 3);

/* Copies a caller's struct of any release over a zeroed one. `given` may be NULL. */
fv_status io_copy_sized(void *copy, size_t size, const void *given);

/* NULL if there are to be no temporary files. */
const char *io_spill_folder(const fv_file_options *options);
/* What the chunks of one file may take. */
uint64_t io_chunk_memory(const fv_file_options *options);
/* Refuses memory of a codec's that is more than the budget. */
fv_status io_check_codec(const fv_file_options *options, uint64_t bytes, const char *activity);

/* A file that has no name, and will get none. */
fv_status io_create_scratch(const char *folder, fv_draft **file);
/* The last part of a path, without final slashes. */
fv_text io_name_of(const char *path);

static inline bool is_real(fv_dtype dtype) { return FV_TYPE(dtype) & FV_FLOAT_TYPES; }
/* Any other type, such as strings, passes between a file and a model only unchanged. */
static inline bool is_convertible(fv_dtype dtype) { return FV_TYPE(dtype) & FV_ALL_TYPES; }
static inline bool is_signed(fv_dtype dtype) { return FV_TYPE(dtype) & FV_SIGNED_TYPES; }
static inline bool is_pixel_type(fv_dtype dtype) { return dtype == FV_U8 || dtype == FV_U16; }
static inline uint64_t bytes_of(const fv_shape *shape, fv_dtype dtype) {
    return (uint64_t)fv_shape_count(shape) * fv_dtype_size(dtype);
}

#endif
