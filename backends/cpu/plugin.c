#include "kernels/kernels.h"
#include "reference/reference.h"
#include "rewrite/rewrite.h"
#include "rewrite/steps.h"

#include <stdlib.h>

enum { MOST_THREADS = 4096 };

static fv_status open_cpu(const fv_device_request *request, fv_device_limits *limits, void **context) {
    const char *wanted = getenv("FOVEA_CPU_ISA");
    const cpu_isa *isa = cpu_find_isa(wanted && *wanted ? wanted : NULL);
    if (!isa) {
        return fv_fail(
            FV_ERROR_UNSUPPORTED,
            "FOVEA_CPU_ISA is '%s', which this processor does not run: its best is '%s', and any runs 'portable'",
            wanted, cpu_find_isa(NULL)->name);
    }
    REFUSE_UNLESS(request->precision != FV_FP16, "it does not compute in fp16: for that, list a GPU backend before it");
    REFUSE_UNLESS(request->precision != FV_BFLOAT16 || cpu_has_bfloats(isa),
                  "bf16 needs a processor with AVX-512 BF16");
    FV_REQUIRE(request->threads <= MOST_THREADS, "%d threads are too many: the most is %d", (int)request->threads,
               MOST_THREADS);
    cpu_pool *pool = cpu_pool_create(request->threads);
    if (!pool) return fv_fail(FV_ERROR_MEMORY, "cannot start the cpu backend's threads: ask for fewer");
    cpu_machine *machine = calloc(1, sizeof *machine + (size_t)cpu_pool_size(pool) * sizeof(cpu_trail));
    if (!machine) {
        cpu_pool_destroy(pool);
        return fv_out_of_memory();
    }
    *machine = (cpu_machine){.isa = isa,
                             .pool = pool,
                             .threads = cpu_pool_size(pool),
                             .cache_floats = cpu_cache_bytes() / (int64_t)sizeof(float),
                             .scratch_floats = INT64_MAX,
                             .trails = (cpu_trail *)(machine + 1),
                             .bfloats = request->precision == FV_BFLOAT16};
    cpu_state_speeds(machine, limits);
    *context = machine;
    return FV_OK;
}

static void close_cpu(void *context) {
    cpu_machine *machine = context;
    cpu_pool_destroy(machine->pool);
    free(machine);
}

static void lend_threads(void *context, int64_t count, cpu_task *task, const void *user) {
    const cpu_machine *machine = context;
    cpu_pool_run(machine->pool, (int)fv_min(machine->threads, count), count, task, user);
}

static bool lend_thread(void *context, void (*errand)(void *user), void *user) {
    return cpu_pool_delegate(((const cpu_machine *)context)->pool, errand, user);
}

static fv_status turn_to_floats(void *context, fv_graph *graph) {
    (void)context;
    FV_TRY(cpu_widen(graph));
    return cpu_multiply_bytes_as_floats(graph);
}

static void lower_for_cpu(void *context, fv_lowering *lowering) {
    (void)context;
    lowering->fusions = FV_FUSE_CONV | FV_FUSE_CONV_TRANSPOSE | FV_FUSE_POOLS | FV_FUSE_GEMM | FV_FUSE_RESIDUAL |
                        FV_FUSE_ACTIVATION | FV_FUSE_ATTENTION | FV_FUSE_AFFINE | FV_FUSE_INTEGER_CONV |
                        FV_FUSE_INTEGER_GEMM | FV_FUSE_INTEGER_ADD | FV_FUSE_INTEGER_MOVES | FV_FUSE_NARROW_WEIGHTS;
    lowering->activations = FV_ALL_ACTIVATIONS;
    lowering->types = FLOATS;
    lowering->layout = FV_NHWC;
    lowering->most_spatial_axes = CPU_AXES;
    lowering->most_sources = CPU_MOST_SOURCES;
    lowering->first = turn_to_floats;
}

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_backend(registrar,
                               FV_BACKEND(.name = "cpu", .open = open_cpu, .close = close_cpu,
                                          .lowering = lower_for_cpu, .rewrite = cpu_rewrite, .parallel = lend_threads,
                                          .delegate = lend_thread, .roles = FV_BACKEND_DEFAULT)));
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "reference", .roles = FV_BACKEND_REFERENCE)));
    FV_TRY(fv_register_operator(registrar, &cpu_separable_type));
    FV_TRY(fv_register_operator(registrar, &cpu_rescale_type));
    FV_TRY(cpu_register_steps(registrar));
    FV_TRY(fv_register_operator(registrar, &cpu_attention_type));
    FV_TRY(reference_register(registrar, "cpu"));
    FV_TRY(reference_register(registrar, "reference"));
    return cpu_register_kernels(registrar);
}
