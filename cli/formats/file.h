/* A file of any format, as an array that is read or written a box at a time.
 *
 * A plan asks for boxes in any order, while image codecs work by rows. So the samples of an image pass through a
 * store: memory if they are few, and otherwise a temporary file. */
#ifndef CLI_FILE_H
#define CLI_FILE_H

#include "program.h"
#include <fovea/draft.h>

/* The axes of an image. Its channels are either planes or interleaved samples; the other axis has extent 1. */
enum { IMAGE_PLANE, IMAGE_PAGE, IMAGE_ROW, IMAGE_COLUMN, IMAGE_SAMPLE, IMAGE_RANK };

typedef struct file_format file_format;

typedef struct data_file {
    const char *path; /* as the user gave it */
    char *source;     /* of an input: what to open, which for a pipe is a copy */
    uint64_t source_bytes;
    const char *tensor_name; /* for formats that record one */
    const file_format *format;
    fv_dtype dtype;
    fv_shape shape;
    int orientation;        /* of an image, as in Exif: 2 to 8 say how it is mirrored and turned */
    uint64_t decoder_bytes; /* memory that decoding needs */

    void *memory; /* the store is one of these two */
    fv_npy *npy;
    fv_draft *draft; /* of an output, or the copy of a pipe */
} data_file;

struct file_format {
    bool is_image;
    uint32_t types;                                  /* that it can write */
    int64_t most_channels, most_pages, longest_side; /* in an image that it writes */
    /* Finds the type and the shape. Other formats than images also open the store. */
    fv_status (*open)(data_file *file);
    /* Images only: from the file to the store, and from the store to the draft. */
    fv_status (*decode)(data_file *file);
    fv_status (*encode)(data_file *file);
    /* Other formats only: makes the store, and gives the finished file its name. */
    fv_status (*create)(data_file *file);
    fv_status (*commit)(data_file *file);
};

extern const file_format npy_format, pb_format, png_format, jpeg_format, tiff_format;

typedef struct store_policy {
    const char *folder; /* NULL forbids temporary files */
    uint64_t budget;    /* 0 for none */
} store_policy;

/* Reading: open finds the format, by content, with the type and shape; load makes the data readable. Close the file
 * even after a failure. */
fv_status file_open(data_file *file, const char *path, const store_policy *policy);
fv_status file_load(data_file *file, const store_policy *policy);

/* Writing: name finds the format, by extension; the caller sets the type and shape; create claims the space; encode
 * follows the last write; and only commit changes what is at the path. */
fv_status file_name(data_file *file, const char *path);
fv_status file_create(data_file *file, const store_policy *policy);
fv_status file_encode(data_file *file);
fv_status file_commit(data_file *file);

fv_status file_read(const data_file *file, const fv_region *box, void *dense);
fv_status file_write(const data_file *file, const fv_region *box, void *dense);
void file_close(data_file *file);

uint64_t file_bytes(const data_file *file);
/* Whether it is an image that is much larger decoded than stored, as are blank ones and those whose headers lie. */
bool file_is_dense(const data_file *file);
/* The size of its temporary file, if it needs one. */
uint64_t file_disk_bytes(const data_file *file, const store_policy *policy);
/* Refuses a file that loading or creating could not keep within the policy. */
fv_status file_check_policy(const data_file *file, const store_policy *policy);

/* For codecs: the shape of an image, the box of one of its rows, and that row's size. */
fv_shape image_shape(int64_t pages, int64_t height, int64_t width, int64_t channels);
fv_region image_row(const data_file *file, int64_t plane, int64_t page, int64_t row);
size_t image_row_bytes(const data_file *file);

#endif
