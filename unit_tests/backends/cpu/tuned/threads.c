#include "tuned.h"

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

TUNED_SUITE(tuned_threads);

static fv_array x;

static fv_plan *compile_network(int threads) {
    fv_plan *plan = NULL;
    fv_tensor *y = fv_conv(g, input(FV_SHAPE(1, 16, 40, 40)), 16, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3)));
    fv_output(g, "y", fv_sub(g, y, fv_global_average_pool(g, y)));
    randomize_weights(g, &seed);
    x = random_array(&seed, FV_F32, FV_SHAPE(1, 16, 40, 40));
    assert_ok(fv_compile(g, FV_OPTIONS(.threads = threads), &plan));
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.shape = &x.shape, .dtype = FV_F32, .data = x.data)));
    return plan;
}

static void destroy_network(fv_plan *plan) {
    fv_plan_destroy(plan);
    free(x.data);
}

/* A hash of the output's bits, or 0 if the run fails. */
static uint64_t run_and_hash(fv_plan *plan) {
    fv_array y;
    uint64_t hash = 1;
    if (fv_plan_run(plan) || fv_plan_output(plan, NULL, &y)) return 0;
    for (int64_t i = 0; i < fv_shape_count(&y.shape); i++) hash = hash * 1000003 + ((const uint32_t *)y.data)[i];
    return hash;
}

Test(tuned_threads, every_run_gives_the_same_bits) {
    fv_plan *plan = compile_network(4);
    uint64_t first = run_and_hash(plan);
    cr_assert(first);
    for (int round = 0; round < 30; round++) cr_assert_eq(run_and_hash(plan), first);
    destroy_network(plan);
}

Test(tuned_threads, a_plan_survives_fork) {
    fv_plan *plan = compile_network(3);
    uint64_t expected = run_and_hash(plan);
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        bool same = run_and_hash(plan) == expected;
        destroy_network(plan);
        _exit(!same);
    }
    cr_assert(expected && waitpid(child, &status, 0) == child && status == 0);
    destroy_network(plan);
}

Test(tuned_threads, signals_are_left_to_the_program) {
    fv_plan *plan = compile_network(3);
    sigset_t awaited;
    int received = 0;
    cr_assert(run_and_hash(plan));
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    pid_t child = fork(); /* the test's own process has other threads */
    if (child == 0) {
        run_and_hash(plan);
        pthread_sigmask(SIG_BLOCK, &awaited, NULL);
        kill(getpid(), SIGUSR1);
        _exit(sigwait(&awaited, &received));
    }
    int status = 0;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    destroy_network(plan);
}

static int thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    cr_assert(tasks);
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

Test(tuned_threads, one_allowed_processor_starts_no_thread) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    cr_assert(sched_setaffinity(0, sizeof one, &one) == 0);
    int before = thread_count();
    fv_plan *plan = compile_network(0);
    cr_assert(run_and_hash(plan) && thread_count() == before);
    destroy_network(plan);
}

Test(tuned_threads, an_unknown_instruction_set_is_refused) {
    fv_plan *plan = NULL;
    fv_output(g, "y", fv_relu(g, input(FV_SHAPE(1))));
    setenv("FOVEA_CPU_ISA", "mmx", true);
    assert_refused(fv_compile(g, NULL, &plan), "FOVEA_CPU_ISA is 'mmx'");
}
