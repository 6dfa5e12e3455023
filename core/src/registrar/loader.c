/* Finds and loads plugin libraries. */
#include "base/memory.h"
#include "registrar/registrar.h"

#include <fovea/extension.h>

#if FOVEA_DLOPEN

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

static VECTOR(char *) problems;

static fv_status load(const char *path) {
    char resolved[PATH_MAX]; /* absolute, so that dlopen does no search of its own */
    if (!realpath(path, resolved)) return fv_fail(FV_ERROR_IO, "%s", strerror(errno));
    void *library = dlopen(resolved, RTLD_NOW | RTLD_LOCAL);
    if (!library) return fv_fail(FV_ERROR_INVALID, "%s", dlerror());
    const fv_plugin *plugin = dlsym(library, "fv_plugin_entry");
    if (plugin) return fv_plugin_add(plugin);
    dlclose(library);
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

static void load_folder(const char *folder, const char *pattern) {
    struct dirent **files = NULL;
    const int count = scandir(folder, &files, NULL, alphasort);
    if (count < 0) {
        fv_set_error("plugin folder '%s' cannot be read: %s", folder, strerror(errno));
        keep_problem();
    }
    for (int i = 0; i < count; i++) {
        char *path = NULL;
        if (!fnmatch(pattern, files[i]->d_name, FNM_PERIOD) &&
            (fv_format(&path, "%s/%s", folder, files[i]->d_name) || fv_plugin_load(path)))
            keep_problem();
        free(path);
        free(files[i]);
    }
    free(files);
}

/* Found when the library loads, since its path may be relative to a working directory that changes later. */
static char own_folder[PATH_MAX];

__attribute__((constructor)) static void find_own_folder(void) {
    Dl_info info;
    if (dladdr(own_folder, &info) && realpath(info.dli_fname, own_folder))
        dirname(own_folder);
    else
        own_folder[0] = '\0';
}

fv_status fv_plugin_require(const char *name) {
    char *path = NULL;
    FV_TRY(fv_format(&path, "%s/libfovea-%s.so", own_folder, name));
    const fv_status status = fv_plugin_load(path);
    free(path);
    return status;
}

void fv_search_plugins(void) {
    if (*own_folder) load_folder(own_folder, "libfovea_*.so");
    char *folders = NULL, *rest = NULL;
    if (fv_set_string(&folders, secure_getenv("FOVEA_PLUGIN_PATH"))) keep_problem();
    if (!folders) return;
    for (char *folder = strtok_r(folders, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest))
        load_folder(folder, "*.so");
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
