/* For authors of file formats. A format describes a file and codes its chunks; the library does the rest: it caches
 * chunks, gathers boxes into whole ones, keeps their order, computes pyramids, converts values and axes, puts the path
 * before each message, and lets an output appear whole or not at all.
 *
 * Threads: a file is used by one at a time, but not always the same; different files are used concurrently. */
#ifndef FOVEA_FILE_FORMAT_H
#define FOVEA_FILE_FORMAT_H

#include <fovea/description.h>
#include <fovea/draft.h>
#include <fovea/plugin.h>

FV_BEGIN_DECLS

/* How the library is to read or write one file. Zeroed before `open` and `create`. */
typedef struct fv_access {
    /* Each box is then exactly one chunk of this grid, cut off at the array's ends, and each is written once. Of rank
     * 0: boxes are any, in any order, and are not cached. */
    fv_shape chunk;
    /* Chunks come once each, in row-major order of the grid, as a PNG or a gzip stream needs. */
    bool in_order;
    /* In writing: so many levels follow the full one. Each halves, rounding up, the axes in the set `halved`, which has
     * a bit for each place. All have the same chunk, which is even on those axes. Chunks of different levels mix. */
    int32_t coarser_levels;
    uint32_t halved;
    uint64_t codec_bytes; /* memory that the format needs beyond a chunk, if that is much */
    /* In reading: where the array's bytes end in the file, or 0. The library refuses another such file that follows. */
    uint64_t stored_end;
} fv_access;

/* Requests, and all that they point to, last until `close`. */
typedef struct fv_read_request {
    const char *path;      /* a regular file or a folder; a pipe has been copied */
    int32_t level, series; /* 0 is the finest, and the first. The library refuses those past the description's counts */
    uint64_t cache_bytes;  /* for a library that keeps a cache of its own */
    /* Tells the user of something that is no error. */
    void (*notice)(const struct fv_read_request *request, const char *text);
} fv_read_request;

typedef struct fv_write_request {
    const char *path;   /* where the file will appear; only for its name */
    int descriptor;     /* of an empty file, to read, write and seek in, but not to close */
    const char *folder; /* in its place, with FV_FORMAT_FOLDER: an empty one */
    bool resumes;       /* with FV_FORMAT_RESUMES: it is not empty, but as a killed run of this description left it */
    const char *compression; /* the user's word, as "none" or "zstd", or NULL. Refuse one that is not known */
    int32_t quality;         /* of lossy coding, 1 to 100; 0 for the default */
    const char *name;        /* of the array, for a format that records one; never NULL */
    uint64_t behind_bytes;   /* that may be on their way to the disk; 0 for a frame that is read again at once */
} fv_write_request;

enum {
    FV_FORMAT_FOLDER = 1 << 0,    /* what it writes is a folder */
    FV_FORMAT_RESUMES = 1 << 1,   /* `read` works on a created file, and a chunk may be written again */
    FV_FORMAT_NO_DATA = 1 << 2,   /* it records a no-data value */
    FV_FORMAT_ALPHA = 1 << 3,     /* it records that a channel is alpha */
    FV_FORMAT_PICTURES = 1 << 4,  /* reals that are written as 8 or 16 bits are scaled from 0..1 to black..white */
    FV_FORMAT_PHOTOS = 1 << 5,    /* its channels are always grey or colours, and alpha */
    FV_FORMAT_IN_MEMORY = 1 << 6, /* it holds the whole array, which must therefore fit the budget */
    FV_FORMAT_BARE_TOO = 1 << 7,  /* an array whose axes have no meaning is written as it is, despite `axes` */
};

typedef struct fv_format {
    size_t struct_size;
    const char *name;       /* in lower case, as --output-format takes it */
    const char *extensions; /* ".tif .tiff"; the longest that ends an output's name chooses its format */
    /* Whether a file starts as this format's do. NULL: its extension tells. */
    bool (*recognises)(const uint8_t *start, size_t size);
    uint64_t flags;

    /* `*file` starts NULL, and whatever it is set to is closed, also after a failure. FV_ERROR_NOT_FOUND passes the
     * file on to the next format that might read it. */
    fv_status (*open)(const fv_read_request *request, fv_description *description, fv_access *access, void **file);
    /* `dense` holds just the box, in the description's type and order of axes. */
    fv_status (*read)(void *file, const fv_region *box, void *dense);

    /* The axes that it writes, in its order, as letters of "XYZCTP": "TCZYX". The description then has exactly these,
     * some perhaps of extent 1; pages become Z or T where there is no P. NULL: a bare array of any shape. */
    const char *axes;
    uint64_t types; /* that it writes */
    /* NULL for a format that is only read. Refuses what the format cannot hold, and ignores metadata that it does not
     * know. It writes little: a run is checked by creating its outputs and closing them. */
    fv_status (*create)(const fv_write_request *request, const fv_description *description, fv_access *access,
                        void **file);
    /* The box is in elements of that level. */
    fv_status (*write)(void *file, int level, const fv_region *box, const void *dense);
    /* After the last chunk: writes all that is pending. The library then syncs the file and gives it its name. */
    fv_status (*finish)(void *file);

    void (*close)(void *file);

    /* Only for a format whose library makes its own draft of the request's path: gives that its name. The request then
     * has no descriptor, and messages name the path themselves. */
    fv_status (*commit)(void *file);
} fv_format;

/* The refusal of a file that is several of its format, one after another. */
#define FV_SEVERAL_FRAMES "it holds several frames; write them to a video, or to -o 'OUT/{frame}.png'"
/* The same, for a format that is not taken as frames. */
#define FV_SEVERAL_FILES "it is several files, one after another; frames on a pipe must be PNG, JPEG, WebP, Y4M or raw"

#define FV_FORMAT(...) FV_SIZED(fv_format, __VA_ARGS__)

/* In a plugin's entry point, as fv_register_backend(). Formats of other plugins are tried before Fovea's own. */
FV_API fv_status fv_register_format(fv_registrar *registrar, const fv_format *format);

FV_END_DECLS
#endif
