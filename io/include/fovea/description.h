/* What a file says about its array: what the axes mean, where it lies, and what its values stand for.
 * Threads: a description is a plain value, which may be read by several at once. */
#ifndef FOVEA_DESCRIPTION_H
#define FOVEA_DESCRIPTION_H

#include <fovea/array.h>

FV_BEGIN_DECLS

/* Either no axis of a file has a meaning, as in a bare array, or each has one of its own. */
typedef enum fv_axis_kind {
    FV_AXIS_UNKNOWN,
    FV_AXIS_X,
    FV_AXIS_Y,
    FV_AXIS_Z,
    FV_AXIS_CHANNEL,
    FV_AXIS_TIME,
    FV_AXIS_PAGE, /* a stack that does not say whether it is depth or a batch */
} fv_axis_kind;

typedef struct fv_axis {
    fv_axis_kind kind;
    double spacing; /* between elements, in `unit`; 0 if unknown. Sound has 1 / rate, in "second" */
    double origin;  /* of the centre of the first element, in `unit` */
    char unit[24];  /* as OME-Zarr spells them: "micrometer", "millimeter", "inch", "second"; or empty */
    /* In an output, the edge before element i lies at `start + i * step` elements of the file that the metadata came
     * from. Spacing, origin and affine already allow for it; it is for positions inside opaque metadata. */
    double start, step;
} fv_axis;

typedef enum fv_content {
    FV_MEASUREMENTS, /* channels are bands, which never convert into each other */
    FV_PICTURE,      /* grey or red, green and blue, perhaps with alpha */
    FV_SOUND,        /* full scale is -1..1 for reals, and the whole range of a signed integer */
    FV_LABELS,       /* classes, which must not be averaged */
} fv_content;

/* Opaque bytes, with a zero after the last. These keys are shared: "icc", a colour profile; "exif", a TIFF header and
 * its directories; "xmp"; "channels", names with a newline after each; "crs", WKT or as "EPSG:4326". Others start with
 * their format's name and a dot. An output inherits all, but those that start with "channels" only if its channels are
 * the input's.
 * --no-metadata leaves out "exif", "xmp" and those that end in ".text". */
typedef struct fv_metadata {
    const struct fv_metadata *next;
    const char *key;
    const void *data;
    size_t size;
} fv_metadata;

/* Start from zeros. It owns its metadata. */
typedef struct fv_description {
    fv_dtype dtype;
    fv_shape shape; /* in the order in which the format stores it */
    fv_axis axes[FV_MAX_RANK];

    fv_content content;
    bool has_alpha;          /* in the last channel, and not premultiplied */
    int32_t bits;            /* that an integer sample really has, as 12; 0 for all of its type's */
    double white;            /* the value that becomes 1 for a model unasked, as 255 or 4095; 0 leaves values raw */
    double slope, intercept; /* a value means `slope * stored + intercept`, unless the slope is 0 */
    bool has_no_data;
    double no_data; /* as stored; may be NaN */

    int32_t orientation; /* as in Exif: 2 to 8 say how to mirror and turn X and Y. An output is always upright */
    bool has_affine;
    double affine[3][4]; /* from (x, y, z, 1) to the world, where (0, 0, 0) is the outer corner of the first element */

    int32_t levels, series; /* how many the file has; 0 counts as 1 */
    const fv_metadata *metadata;
    uint64_t reserved[16];
} fv_description;

/* The place of the axis with that meaning, or -1. */
FV_API int fv_find_axis(const fv_description *description, fv_axis_kind kind);
/* Its extent, or 1 if there is none. */
FV_API int64_t fv_axis_extent(const fv_description *description, fv_axis_kind kind);
/* Sets the rank, the extents and the meanings, from letters of "XYZCTP": ("YXC", FV_SHAPE(480, 640, 3)). */
FV_API void fv_describe_axes(fv_description *description, const char *letters, const fv_shape *shape);
/* The reverse, for messages: "YXC 480x640x3". */
FV_API fv_text fv_axes_text(const fv_description *description);

/* Copies the bytes, and replaces an item of that key. NULL data removes it. */
FV_API fv_status fv_metadata_set(fv_description *description, const char *key, const void *data, size_t size);
/* NULL if there is none. */
FV_API const fv_metadata *fv_metadata_find(const fv_description *description, const char *key);

/* Clear the copy even after a failure. */
FV_API fv_status fv_description_copy(fv_description *copy, const fv_description *original);
/* Frees the metadata, and leaves zeros. */
FV_API void fv_description_clear(fv_description *description);

FV_END_DECLS
#endif
