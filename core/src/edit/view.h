#ifndef FOVEA_EDIT_VIEW_H
#define FOVEA_EDIT_VIEW_H

#include <fovea/edit.h>

bool view_has(const fv_view *view, const fv_node *node);

#endif
