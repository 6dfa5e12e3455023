/* The header of NIfTI 1 and 2, through nifticlib, as a description of the axes "CTZYX". */
#ifndef NIFTI_HEADER_H
#define NIFTI_HEADER_H

#include <fovea/description.h>
#include <nifti2_io.h>

typedef union header {
    int32_t size; /* perhaps in the other byte order */
    nifti_1_header one;
    nifti_2_header two;
} header;

/* Of a header that starts so; 0 if none does. */
size_t header_bytes(const void *start, bool *is_swapped);
/* An image of RGB voxels has its channels last. `offset` is that of the voxels. */
fv_status parse_header(header *stored, fv_description *description, int64_t *offset);
/* Of version 1 unless an extent needs 2. The voxels follow the header after `gap` bytes. */
fv_status make_header(const fv_description *description, size_t gap, header *stored);

#endif
