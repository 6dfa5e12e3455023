/* Finds and loads plugin libraries. */
#include "base/memory.h"
#include "platform/library.h"
#include "registrar/registrar.h"

#include <fovea/extension.h>

#if FOVEA_DLOPEN

static VECTOR(char *) problems;

static fv_status load(const char *path) {
    char resolved[FV_PATH_SIZE]; /* absolute, so that the system does no search of its own */
    if (fv_real_path(path, resolved)) return fv_fail(FV_ERROR_IO, "%s", strerror(errno));
    void *library = NULL;
    FV_TRY(fv_library_open(resolved, &library));
    const fv_plugin *plugin = fv_library_symbol(library, "fv_plugin_entry");
    if (plugin) return fv_plugin_add(plugin);
    fv_library_close(library);
    return fv_fail(FV_ERROR_INVALID, "it is not a Fovea plugin: it has no FV_PLUGIN entry point");
}

fv_status fv_plugin_load(const char *path) {
    FV_REQUIRE(path, "the plugin's path is missing");
    const fv_status status = load(path);
    return status ? fv_fail(status, "plugin '%s' did not load: %s", path, fv_last_error()) : FV_OK;
}

static void keep_problem(void) {
    char *text = strdup(fv_last_error());
    if (text && vector_push(&problems, text)) free(text);
}

typedef struct search {
    const char *folder, *prefix;
} search;

static bool is_plugin(const char *name, const char *prefix) {
    const char *suffix = strrchr(name, '.');
    return *name != '.' && !strncmp(name, prefix, strlen(prefix)) && suffix && !strcmp(suffix, fv_library_suffix);
}

static fv_status load_if_plugin(void *user, const char *name) {
    const search *where = user;
    char *path = NULL;
    if (is_plugin(name, where->prefix) && (fv_format(&path, "%s/%s", where->folder, name) || fv_plugin_load(path)))
        keep_problem();
    free(path);
    return FV_OK;
}

static void load_folder(const char *folder, const char *prefix) {
    if (!fv_list_folder(folder, load_if_plugin, &(search){folder, prefix})) return;
    fv_set_error("plugin folder '%s' cannot be read: %s", folder, strerror(errno));
    keep_problem();
}

/* Found when the library loads, since its path may be relative to a working directory that changes later. */
static char own_folder[FV_PATH_SIZE];

__attribute__((constructor)) static void find_own_folder(void) {
    const size_t length = fv_library_own_path(own_folder) ? fv_folder_length(own_folder) : 0;
    own_folder[length > 1 ? length - 1 : length] = '\0';
}

fv_status fv_plugin_require(const char *name) {
    char *path = NULL;
    FV_TRY(fv_format(&path, "%s/libfovea-%s%s", own_folder, name, fv_library_suffix));
    const fv_status status = fv_plugin_load(path);
    free(path);
    return status;
}

void fv_search_plugins(void) {
    if (*own_folder) load_folder(own_folder, "libfovea_");
    char *folders = NULL;
    if (fv_set_string(&folders, fv_trusted_variable("FOVEA_PLUGIN_PATH"))) keep_problem();
    for (char *rest = folders; rest;) {
        const char *folder = strsep(&rest, fv_list_separator);
        if (*folder) load_folder(folder, "");
    }
    free(folders);
}

const char *fv_plugin_problem(int index) {
    fv_registrar_lock();
    const char *problem = (size_t)index < problems.count ? problems.items[index] : NULL;
    fv_registrar_unlock();
    return problem;
}

#else

fv_status fv_plugin_load(const char *path) {
    return fv_fail(FV_ERROR_UNSUPPORTED, "a static build cannot load '%s': link it and call fv_plugin_add()", path);
}

fv_status fv_plugin_require(const char *name) { return fv_plugin_load(name); }

void fv_search_plugins(void) {}

const char *fv_plugin_problem(int index) {
    (void)index;
    return NULL;
}

#endif
