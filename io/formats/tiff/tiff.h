/* The hooks of the TIFF formats. */
#ifndef TIFF_TIFF_H
#define TIFF_TIFF_H

#include "common/units.h"
#include "stream.h"

#include <fovea/file_format.h>

/* "rgb" or "bands": whether the first three channels of an input were tagged as colours. */
#define COLOURS_KEY "channels.tiff.colours"

/* What any TIFF may carry. */
static const carried_tag common_tags[] = {{TIFFTAG_ICCPROFILE, TIFF_UNDEFINED, "icc"},
                                          {TIFFTAG_XMLPACKET, TIFF_BYTE, "xmp"},
                                          {TIFFTAG_DOCUMENTNAME, TIFF_ASCII, "tiff.document"}};

fv_status open_tiff(const fv_read_request *request, fv_description *description, fv_access *access, void **file);
fv_status read_tiff(void *file, const fv_region *box, void *dense);
void close_tiff_reader(void *file);

typedef enum tiff_dialect { TIFF_PLAIN, TIFF_COG, TIFF_OME, TIFF_IMAGEJ } tiff_dialect;

#define OME_TYPES (PLAIN_TYPES & ~(FV_TYPE(FV_I64) | FV_TYPE(FV_U64)))
#define IMAGEJ_TYPES (FV_TYPE(FV_U8) | FV_TYPE(FV_U16) | FV_TYPE(FV_I16) | FV_TYPE(FV_F32))

/* The plainest that loses nothing of the description, and the input's own where there was one. */
tiff_dialect choose_dialect(const fv_description *description);
fv_status create_tiff(tiff_dialect dialect, const fv_write_request *request, const fv_description *description,
                      fv_access *access, void **file);
fv_status write_tiff(void *file, int level, const fv_region *box, const void *dense);
fv_status finish_tiff(void *file);
void close_tiff_writer(void *file);

/* A reader and a writer both start with this. */
typedef struct tiff_file {
    void (*close)(void *file);
} tiff_file;

#endif
