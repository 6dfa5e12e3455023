/* A folder is its real path. A fleeting file has a name that Windows removes when it is closed, and is adopted by a
 * second name, which stays. */
#include "platform/path.h"
#include "platform/windows/native.h"

#include <aclapi.h>
#include <fcntl.h>

struct fv_folder {
    char path[FV_PATH_SIZE];
};

fv_folder *fv_folder_open(const char *path) {
    fv_folder *folder = malloc(sizeof *folder);
    if (folder && fv_system_real_path(path, folder->path)) return folder;
    free(folder);
    return NULL;
}

void fv_folder_close(fv_folder *folder) { free(folder); }

/* Too long for FV_PATH_SIZE where it must be, so that it is refused and not cut. */
typedef struct inner_path {
    char text[2 * FV_PATH_SIZE];
} inner_path;

static inner_path inside(const fv_folder *folder, const char *name) {
    inner_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder->path, name);
    return path;
}

/* Not everyone who may make a file may say who can read it. */
static int create(const fv_folder *folder, const char *name, DWORD flags) {
    const inner_path path = inside(folder, name);
    HANDLE handle = fv_open_handle(path.text, GENERIC_READ | GENERIC_WRITE | WRITE_DAC, CREATE_NEW, flags);
    if (!handle && errno == EACCES) handle = fv_open_handle(path.text, GENERIC_READ | GENERIC_WRITE, CREATE_NEW, flags);
    return fv_descriptor_of(handle, O_RDWR);
}

int fv_folder_create(const fv_folder *folder, const char *name) { return create(folder, name, 0); }

int fv_folder_create_fleeting(const fv_folder *folder, const char *name, bool is_private) {
    return create(folder, name, FILE_FLAG_DELETE_ON_CLOSE | (is_private ? FILE_ATTRIBUTE_TEMPORARY : 0));
}

/* A hard link, since a symbolic one needs a privilege. */
bool fv_folder_link(const fv_folder *folder, const char *name, const char *target) {
    fv_wide_path link, file;
    return fv_widen_path(inside(folder, name).text, link) && fv_widen_path(target, file) &&
           fv_checked(CreateHardLinkW(link, file, NULL));
}

bool fv_folder_adopt(const fv_folder *folder, const char *name, int descriptor) {
    char path[FV_PATH_SIZE];
    return fv_system_path_of(descriptor, path) && fv_folder_link(folder, name, path);
}

bool fv_folder_rename(const fv_folder *folder, const char *from, const char *to) {
    return fv_system_rename(inside(folder, from).text, inside(folder, to).text);
}

void fv_folder_remove(const fv_folder *folder, const char *name) { fv_system_remove(inside(folder, name).text); }

/* A rename is written through. */
bool fv_folder_sync(const fv_folder *folder) {
    (void)folder;
    return true;
}

static void imitate(int descriptor, HANDLE model) {
    PSECURITY_DESCRIPTOR security = NULL;
    if (!model || GetSecurityInfo(model, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL, NULL, NULL, &security))
        return;
    SetKernelObjectSecurity(fv_handle_of(descriptor), DACL_SECURITY_INFORMATION, security);
    LocalFree(security);
}

void fv_system_imitate(int descriptor, const char *model) {
    HANDLE handle = fv_open_handle(model, READ_CONTROL, OPEN_EXISTING, 0);
    imitate(descriptor, handle);
    fv_close_handle(handle);
}

void fv_folder_imitate(const fv_folder *folder, const char *name, int model, int descriptor) {
    if (name)
        fv_system_imitate(descriptor, inside(folder, name).text);
    else
        imitate(descriptor, fv_handle_of(model));
}
