/* Times building, inferring, optimising and planning graphs of 10,000 and 100,000 nodes, to show that the work grows
 * linearly. Each figure is a mean of processor time. The sizes take turns and get equal shares of the time, so that a
 * noisy machine affects both alike, and each run is a new process with a fresh heap. */
#include <fovea/fovea.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BUILD, INFER, OPTIMISE, PLAN, PHASES, SMALL = 10000, LARGE = 100000 };
enum { LARGE_RUNS = 4, SMALL_RUNS = LARGE_RUNS * LARGE / SMALL };

/* A residual block with something for most recipes to do. */
static fv_tensor *block(fv_graph *graph, fv_tensor *x) {
    fv_tensor *y = fv_pad(graph, x, FV_AXES(0, 0, 1, 1, 0, 0, 1, 1), NULL);
    y = fv_batch_norm(graph, fv_conv(graph, y, 4, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3))), NULL);
    y = fv_relu(graph, fv_transpose(graph, fv_identity(graph, y), FV_AXES(0, 2, 3, 1)));
    y = fv_transpose(graph, y, FV_AXES(0, 3, 1, 2));
    return fv_add(graph, x, fv_mul(graph, fv_tanh(graph, y), fv_tanh(graph, y)));
}

static fv_status run_phase(int phase, int64_t nodes, fv_graph *graph, fv_plan **plan) {
    if (phase == OPTIMISE) return fv_optimize(graph);
    if (phase == PLAN) {
        FV_TRY(fv_compile(graph, FV_OPTIONS(.threads = 1), plan));
        return fv_plan_prepare(*plan);
    }
    if (phase == INFER) { /* a new input shape, since the builders inferred the first */
        FV_TRY(fv_tensor_declare(fv_graph_input(graph, 0), FV_F32, FV_SHAPE(1, 4, 8, 8)));
        return fv_graph_infer(graph);
    }
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(1, 4, 6, 6));
    while (x && fv_graph_node_count(graph) < nodes) x = block(graph, x);
    fv_output(graph, "y", x);
    return fv_graph_fill(graph, 1);
}

static fv_status time_phases(int64_t nodes, double totals[PHASES]) {
    fv_graph *graph = fv_graph_create();
    fv_plan *plan = NULL;
    fv_status status = graph ? FV_OK : fv_out_of_memory();
    for (int phase = 0; phase < PHASES && !status; phase++) {
        const clock_t start = clock();
        status = run_phase(phase, nodes, graph, &plan);
        totals[phase] += 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC;
    }
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    return status;
}

static bool time_in_child(int64_t nodes, double totals[PHASES]) {
    const pid_t child = fork();
    if (child == 0) {
        const fv_status status = time_phases(nodes, totals);
        if (status) (void)fprintf(stderr, "%s\n", fv_last_error());
        _exit(status != FV_OK);
    }
    int outcome = 0;
    return child > 0 && waitpid(child, &outcome, 0) == child && outcome == 0;
}

static double report(int nodes, const double totals[PHASES], int runs) {
    double sum = 0;
    printf("%8d", nodes);
    for (int phase = 0; phase < PHASES; phase++) {
        printf(" %9.1f", totals[phase] / runs);
        sum += totals[phase] / runs;
    }
    printf(" %9.1f\n", sum);
    return sum;
}

int main(void) {
    double *small = mmap(NULL, sizeof(double[2][PHASES]), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (small == MAP_FAILED || !fv_backend_name(0)) return 1; /* which loads the plugins before any timing */
    double *large = small + PHASES;
    for (int run = 0; run < SMALL_RUNS; run++) {
        if (!time_in_child(SMALL, small)) return 1;
        if (run % (LARGE / SMALL) == 0 && !time_in_child(LARGE, large)) return 1;
    }
    printf("%8s %9s %9s %9s %9s %9s (ms)\n", "nodes", "build", "infer", "optimise", "plan", "total");
    const double base = report(SMALL, small, SMALL_RUNS), ratio = report(LARGE, large, LARGE_RUNS) / base;
    printf("%d times the nodes take %.1f times as long\n", LARGE / SMALL, ratio);
    return 0;
}
