#include "platform/library.h"

#include "platform/path.h"
#include "platform/windows/native.h"

const char fv_library_suffix[] = ".dll", fv_list_separator[] = ";";

/* A library's own are sought beside it first. */
static HMODULE load(const char *path, DWORD flags) {
    fv_wide_path wide;
    DWORD mode = 0;
    if (!fv_widen_path(path, wide)) return NULL;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode); /* or a window would ask the user */
    HMODULE library = LoadLibraryExW(wide, NULL, flags);
    const DWORD error = GetLastError();
    SetThreadErrorMode(mode, NULL);
    SetLastError(error);
    return library;
}

static bool can_load(const char *beside, const char *name) {
    char path[FV_PATH_SIZE];
    HMODULE library = NULL;
    if (fv_put_path(path, 0, beside) && fv_put_path(path, fv_folder_length(path), name))
        library = load(path, LOAD_WITH_ALTERED_SEARCH_PATH);
    if (!library) library = LoadLibraryA(name);
    return library && FreeLibrary(library);
}

/* Windows says only that some module is missing, so the file's imports are tried one by one. */
static bool blame_import(const char *path) {
    HMODULE mapped = load(path, LOAD_LIBRARY_AS_IMAGE_RESOURCE);
    if (!mapped) return false;
    const char *image = (const char *)((uintptr_t)mapped & ~(uintptr_t)3); /* the low bits say how it is mapped */
    const IMAGE_NT_HEADERS *headers = (const void *)(image + ((const IMAGE_DOS_HEADER *)image)->e_lfanew);
    const DWORD table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    const IMAGE_IMPORT_DESCRIPTOR *import = (const void *)(image + table);
    while (table && import->Name && can_load(path, image + import->Name)) import++;
    const bool found = table && import->Name;
    if (found) fv_set_error("%s: it is missing, or needs a library that is", image + import->Name);
    FreeLibrary(mapped);
    return found;
}

fv_status fv_library_open(const char *path, void **library) {
    *library = load(path, LOAD_WITH_ALTERED_SEARCH_PATH);
    if (*library) return FV_OK;
    const DWORD error = GetLastError();
    if (error == ERROR_MOD_NOT_FOUND && blame_import(path)) return FV_ERROR_INVALID;
    if (error == ERROR_BAD_EXE_FORMAT) return fv_fail(FV_ERROR_INVALID, "it is not a library for this processor");
    if (error == ERROR_PROC_NOT_FOUND) return fv_fail(FV_ERROR_INVALID, "a library that it needs is too old");
    return fv_fail(FV_ERROR_INVALID, "Windows error %lu", error);
}

const void *fv_library_symbol(void *library, const char *name) { return (const void *)GetProcAddress(library, name); }
void fv_library_close(void *library) { FreeLibrary(library); }

bool fv_library_own_path(char path[FV_PATH_SIZE]) {
    const DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    HMODULE own = NULL;
    fv_wide_path wide;
    return GetModuleHandleExW(flags, (const void *)fv_library_suffix, &own) &&
           GetModuleFileNameW(own, wide, FV_PATH_SIZE) && fv_narrow_path(wide, path);
}
