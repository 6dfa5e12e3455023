/* A forked child works or gets an error, whatever another thread was doing. */
#include "support/support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 1 << 16, PATIENCE_SECONDS = 60 };

static float x[COUNT], y[COUNT];
static fv_plan *plan;

static bool holds_in_child(bool (*claim)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        _exit(!claim());
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static fv_status compile(fv_progress_fn progress, void *user) {
    fv_graph *graph = fv_graph_create();
    fv_output(graph, "y", fv_exp(graph, fv_input(graph, "x", FV_F32, FV_SHAPE(COUNT))));
    const fv_status status =
        fv_compile(graph, FV_OPTIONS(.threads = 2, .progress = progress, .progress_user = user), &plan);
    fv_graph_destroy(graph);
    FV_TRY(status);
    FV_TRY(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(COUNT), .data = x)));
    return fv_plan_bind_output(plan, "y", FV_DATA(.data = y));
}

static bool runs(void) {
    y[COUNT - 1] = 0;
    return fv_plan_run(plan) == FV_OK && y[COUNT - 1] == 1;
}

static bool is_refused_but_another_runs(void) {
    const bool refused = fv_plan_run(plan) == FV_ERROR_INVALID && strstr(fv_last_error(), "forked");
    fv_plan_destroy(plan);
    return refused && compile(NULL, NULL) == FV_OK && runs();
}

static bool wait_for_the_fork(void *barrier, double done) {
    static bool waited;
    (void)done;
    for (int i = 0; i < 2 && !waited; i++) pthread_barrier_wait(barrier);
    return waited = true;
}

static void *run_once(void *succeeded) {
    *(bool *)succeeded = runs();
    return NULL;
}

Test(forks, a_plan_that_was_running_is_refused_and_an_idle_one_runs) {
    pthread_barrier_t barrier;
    pthread_t thread;
    bool succeeded = false;
    pthread_barrier_init(&barrier, NULL, 2);
    assert_ok(compile(wait_for_the_fork, &barrier));
    cr_assert_eq(pthread_create(&thread, NULL, run_once, &succeeded), 0);
    pthread_barrier_wait(&barrier);
    cr_expect(holds_in_child(is_refused_but_another_runs));
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    cr_expect(succeeded);
    cr_expect(holds_in_child(runs));
    fv_plan_destroy(plan);
    pthread_barrier_destroy(&barrier);
}

static bool finds_an_operator(void) { return fv_operator_type_find("Relu"); }

static void *keep_looking(void *stop) {
    while (!atomic_load((atomic_bool *)stop)) fv_operator_type_at(100);
    return NULL;
}

Test(forks, the_registrar_is_not_left_locked) {
    atomic_bool stop = false;
    pthread_t thread;
    cr_assert(finds_an_operator());
    cr_assert_eq(pthread_create(&thread, NULL, keep_looking, &stop), 0);
    for (int i = 0; i < 20; i++) cr_assert(holds_in_child(finds_an_operator));
    atomic_store(&stop, true);
    pthread_join(thread, NULL);
}
