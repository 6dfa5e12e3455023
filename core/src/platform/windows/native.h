/* Between Fovea's terms and those of Windows: paths, errors and handles. */
#ifndef FOVEA_PLATFORM_NATIVE_H
#define FOVEA_PLATFORM_NATIVE_H

#include "platform/system.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef wchar_t fv_wide_path[FV_PATH_SIZE];

/* Absolute, and in the form that lifts the limit of 260 characters where it needs that. */
bool fv_widen_path(const char *path, fv_wide_path wide);
/* In UTF-8, with '/' and without that form. */
bool fv_narrow_path(const wchar_t *wide, char path[FV_PATH_SIZE]);

/* Passes a call's result on. If that is false, errno gets the nearest thing to GetLastError(). */
bool fv_checked(bool succeeded);

/* Others may read, write, rename and remove the file meanwhile, as on other systems. NULL on failure. */
HANDLE fv_open_handle(const char *path, DWORD access, DWORD disposition, DWORD flags);
/* The descriptor owns the handle, which may be NULL. `flags` are those of open(). */
int fv_descriptor_of(HANDLE handle, int flags);
HANDLE fv_handle_of(int descriptor);
/* Keeps errno, and takes NULL. */
void fv_close_handle(HANDLE handle);
bool fv_path_of_handle(HANDLE handle, char path[FV_PATH_SIZE]);

#endif
