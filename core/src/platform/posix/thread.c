#include "base/memory.h"

#include <fovea/platform.h>
#include <pthread.h>
#include <signal.h>

/* musl and macOS would give less. */
enum { LEAST_STACK = 2 << 20 };

struct fv_thread {
    pthread_t handle;
    void (*body)(void *user);
    void *user;
};

static void *run(void *argument) {
    const fv_thread *thread = argument;
    thread->body(thread->user);
    return NULL;
}

static int create(fv_thread *thread) {
    pthread_attr_t attributes;
    size_t stack = 0;
    int error = pthread_attr_init(&attributes);
    if (error) return error;
    pthread_attr_getstacksize(&attributes, &stack);
    if (stack < LEAST_STACK) pthread_attr_setstacksize(&attributes, LEAST_STACK);

    sigset_t blocked, before; /* the new thread inherits the mask */
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    error = pthread_create(&thread->handle, &attributes, run, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

fv_status fv_thread_start(void (*body)(void *user), void *user, fv_thread **thread) {
    FV_TRY(fv_new(*thread, 1));
    **thread = (fv_thread){.body = body, .user = user};
    const int error = create(*thread);
    if (!error) return FV_OK;
    free(*thread);
    *thread = NULL;
    return fv_fail(FV_ERROR_MEMORY, "cannot start a thread: %s", strerror(error));
}

void fv_thread_join(fv_thread *thread) {
    if (thread) pthread_join(thread->handle, NULL);
    free(thread);
}

void fv_thread_forget(fv_thread *thread) { free(thread); }
