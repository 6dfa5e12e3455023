#include "base/memory.h"
#include "platform/windows/native.h"

#include <process.h>

enum { STACK = 2 << 20 };

struct fv_thread {
    HANDLE handle;
    void (*body)(void *user);
    void *user;
};

static unsigned __stdcall run(void *argument) {
    const fv_thread *thread = argument;
    thread->body(thread->user);
    return 0;
}

fv_status fv_thread_start(void (*body)(void *user), void *user, fv_thread **thread) {
    FV_TRY(fv_new(*thread, 1));
    **thread = (fv_thread){.body = body, .user = user};
    (*thread)->handle = (HANDLE)_beginthreadex(NULL, STACK, run, *thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if ((*thread)->handle) return FV_OK;
    free(*thread);
    *thread = NULL;
    return fv_fail(FV_ERROR_MEMORY, "cannot start a thread: %s", strerror(errno));
}

void fv_thread_join(fv_thread *thread) {
    if (thread) WaitForSingleObject(thread->handle, INFINITE);
    fv_thread_forget(thread);
}

void fv_thread_forget(fv_thread *thread) {
    if (thread) CloseHandle(thread->handle);
    free(thread);
}
