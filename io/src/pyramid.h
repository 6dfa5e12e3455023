/* The coarser levels of an image. `halved` has a bit for each axis that shrinks. */
#ifndef IO_PYRAMID_H
#define IO_PYRAMID_H

#include "boxes.h"

/* Of a box that begins at even places. */
fv_region halve_box(const fv_region *box, uint32_t halved);
/* Fills `coarse`, which holds halve_box() of the fine one, with means that leave out no-data. Of labels it takes the
 * first. */
void halve_block(const fv_description *description, uint32_t halved, const block *fine, const block *coarse);

#endif
