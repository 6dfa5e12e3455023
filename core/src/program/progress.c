/* Tells the user how far a run has come. */
#include "program/engine.h"

enum { POLL_MS = 50 };

double fv_now_ms(void) { return (double)fv_nanoseconds() / 1e6; }

fv_status fv_engine_poll(fv_engine *engine) {
    const bool due = engine->options.progress && fv_now_ms() - engine->told_at > POLL_MS;
    return due ? fv_engine_progress(engine, engine->done) : FV_OK;
}

fv_status fv_engine_progress(fv_engine *engine, double done) {
    const fv_options *options = &engine->options;
    if (!options->progress) return FV_OK;
    engine->done = done;
    engine->told_at = fv_now_ms();
    if (options->progress(options->progress_user, done)) return FV_OK;
    return fv_fail(FV_ERROR_CANCELLED, "the run was cancelled");
}
