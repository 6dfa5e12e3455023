/* The one registrar, as the rest of the core sees it. What it returns lives for ever. */
#ifndef FOVEA_REGISTRAR_H
#define FOVEA_REGISTRAR_H

#include <fovea/plugin.h>

/* The built-in operators, registered like any plugin's. */
extern const fv_plugin fv_builtin_operators;

/* Takes the registrar's lock, which a thread may hold several times, and fills the registrar at first use. */
void fv_registrar_lock(void);
void fv_registrar_unlock(void);

/* Loads the plugins beside the library and in FOVEA_PLUGIN_PATH. */
void fv_search_plugins(void);

/* The name of the backend that has the role, or "" if none does. */
const char *fv_backend_with(uint64_t role);

/* Whether a registered kernel was added to the backend of another plugin. */
bool fv_kernel_is_foreign(const fv_kernel *kernel);

/* The message for an unknown name lists the known ones, and the plugins that failed to load. */
fv_status fv_find_backend(const char *name, const fv_backend **backend);

#endif
