/* What the pages of a file stand for, as its description says in one of three dialects. */
#ifndef TIFF_STACK_H
#define TIFF_STACK_H

#include "page.h"
#include "xml.h"

enum { AXIS_KINDS = FV_AXIS_PAGE + 1 };

/* The item of metadata that names the dialect of an input, so that its output can have the same. */
#define DIALECT_KEY "tiff.dialect"

typedef struct stack_plane {
    const char *file; /* beside this one, or NULL for this one */
    int64_t page;
} stack_plane;

/* The arrays are by fv_axis_kind. The extent of the channels counts planes, each of which may have several samples. */
typedef struct stack {
    int64_t extents[AXIS_KINDS], strides[AXIS_KINDS], count;
    fv_axis axes[AXIS_KINDS];
    stack_plane *planes; /* NULL: each is the page of its number */
    xml *document;       /* holds the names of their files */
} stack;

/* Takes a number as a file gives it. Refuses one that is not a count. */
fv_status stack_set_extent(stack *self, fv_axis_kind kind, double extent);
/* Sets the strides and the count from letters of "CZTP", the fastest first. */
fv_status stack_set_order(stack *self, const char *letters);

/* Each reader gets the text of the first directory's ImageDescription. */

bool is_ome(const char *source);
/* `name` is that of the file itself. Sets the description's count of series, and leaves the stack empty past it. */
fv_status read_ome(stack *self, const char *source, const char *name, int series, int64_t pages,
                   fv_description *description);
/* The pages are in the order CZT, with `samples` channels in each. */
void write_ome(text *document, const fv_description *description, int64_t samples);

bool is_imagej(const char *source);
/* The axes X and Y come with the spacing of the resolution tags. */
fv_status read_imagej(stack *self, const char *source, fv_description *description);
void write_imagej(text *document, const fv_description *description, int64_t samples);

/* tifffile's JSON. Leaves the stack empty unless that is what it is, and it describes these pages. */
fv_status read_shaped(stack *self, const char *source, const page_layout *layout, int64_t pages);

#endif
