#include "platform/library.h"

#include <dlfcn.h>
#include <stdlib.h>

const char fv_library_suffix[] = ".so", fv_list_separator[] = ":";

fv_status fv_library_open(const char *path, void **library) {
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *library ? FV_OK : fv_fail(FV_ERROR_INVALID, "%s", dlerror());
}

const void *fv_library_symbol(void *library, const char *name) { return dlsym(library, name); }
void fv_library_close(void *library) { dlclose(library); }

bool fv_library_own_path(char path[FV_PATH_SIZE]) {
    Dl_info info;
    return dladdr(fv_library_suffix, &info) && realpath(info.dli_fname, path);
}

const char *fv_trusted_variable(const char *name) { return secure_getenv(name); }
