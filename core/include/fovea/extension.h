/* The registrar, for libraries on top of the core that have plugins of their own kind, as the one for files has.
 * All that takes no plan is thread-safe. */
#ifndef FOVEA_EXTENSION_H
#define FOVEA_EXTENSION_H

#include <fovea/plan.h>
#include <fovea/plugin.h>

FV_BEGIN_DECLS

/* In an entry point: adds a copy of `item` to the list named `kind`. It is taken back if the plugin fails. */
FV_API fv_status fv_register_extension(fv_registrar *registrar, const char *kind, const void *item, size_t size);
/* In the order of their registration, and NULL past the end. It lives for ever. */
FV_API const void *fv_extension_at(const char *kind, int index);

/* Loads libfovea-NAME from beside the library: a plugin that is not loaded unasked. Fails as fv_plugin_load() does. */
FV_API fv_status fv_plugin_require(const char *name);

/* What a plan was compiled from: its own copy of the graph, and its options. Borrowed from the plan, which must not be
 * running. */
FV_API const fv_graph *fv_plan_graph(const fv_plan *plan);
FV_API const fv_options *fv_plan_options(const fv_plan *plan);

/* For a stream function of a running plan: has one of the plan's threads call `errand` soon, while the run goes on
 * without it. False if it has none to spare. */
FV_API bool fv_plan_delegate(fv_plan *plan, void (*errand)(void *user), void *user);

FV_END_DECLS
#endif
