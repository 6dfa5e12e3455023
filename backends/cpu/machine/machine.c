#include "machine/machine.h"

#include <fovea/platform.h>
#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#ifdef CPU_HAS_CPUINFO
#include <cpuinfo.h>
#define HAS(feature) (cpuinfo_initialize() && cpuinfo_has_x86_##feature())
#define HAS_FMA HAS(fma3)
#else
#define HAS(feature) __builtin_cpu_supports(#feature)
#define HAS_FMA HAS(fma)
#endif

enum {
    USUAL_CACHE_BYTES = 512 << 10,
    TASKS_PER_THREAD = 8, /* enough for a thread that falls behind to be helped */
    LEAST_TASK_WORK = 100000,
    LEAST_SHARED_WORK = 50000,
    LEAST_THREAD_WORK = 12000, /* once threads meet, one more costs little, and its part is mostly in its own cache */
    COARSEST_PART = 4,         /* of a thread's share, in one range */
    FINEST_PART = 32,
};

extern const cpu_isa cpu_isa_portable, cpu_isa_avx2, cpu_isa_avxvnni, cpu_isa_avx512, cpu_isa_amx, cpu_isa_zen5,
    cpu_isa_neon, cpu_isa_neondot;

#if defined(__x86_64__)
/* Older releases of cpuinfo and Clang do not know these. */
enum { AVX_VNNI = 1 << 4, AVX512_BF16 = 1 << 5 };

static bool has_recent(unsigned feature) {
    unsigned features = 0, unused = 0;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && features & feature;
}

/* AMD's cores, from Zen 5 on, start two additions and two multiplications of 512 bits in a cycle. */
static bool has_separate_adders(void) {
    enum { ZEN5_FAMILY = 0x1A };
    unsigned vendor = 0, version = 0, unused = 0;
    __get_cpuid(0, &unused, &vendor, &unused, &unused);
    __get_cpuid(1, &version, &unused, &unused, &unused);
    return vendor == signature_AMD_ebx && (version >> 8 & 0xF) + (version >> 20 & 0xFF) >= ZEN5_FAMILY;
}

/* For a processor with AVX-512, which has `xgetbv`. */
static bool may_use_amx(void) {
    enum { BFLOATS_TILES_BYTES = 1 << 22 | 1 << 24 | 1 << 25, TILE_STATE = 3 << 17 };
    unsigned features = 0, saved = 0, unused = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    return (features & BFLOATS_TILES_BYTES) == BFLOATS_TILES_BYTES && (saved & TILE_STATE) == TILE_STATE &&
           fv_permit_amx();
}
#endif

const cpu_isa *cpu_find_isa(const char *name) {
#if defined(__x86_64__)
    const bool avx512 = HAS(avx512f) && HAS(avx512bw) && HAS(avx512dq) && HAS(avx512vl) && HAS(avx512vnni);
    /* Permission changes the whole process, so it is not asked for in vain. */
    if (avx512 && (!name || strcmp(name, cpu_isa_amx.name) == 0) && may_use_amx()) return &cpu_isa_amx;
#endif
    const cpu_isa *best_first[] = {
#if defined(__x86_64__)
        avx512 && (name || has_separate_adders()) ? &cpu_isa_zen5 : NULL,
        avx512 ? &cpu_isa_avx512 : NULL,
        HAS(avx2) && HAS_FMA && has_recent(AVX_VNNI) ? &cpu_isa_avxvnni : NULL,
        HAS(avx2) && HAS_FMA ? &cpu_isa_avx2 : NULL,
#elif defined(__aarch64__)
        fv_has_arm_dot_product() ? &cpu_isa_neondot : NULL,
        &cpu_isa_neon,
#endif
        &cpu_isa_portable,
    };
    for (size_t i = 0; i < sizeof best_first / sizeof(const cpu_isa *); i++) {
        if (best_first[i] && (!name || strcmp(name, best_first[i]->name) == 0)) return best_first[i];
    }
    return NULL;
}

bool cpu_has_bfloats(const cpu_isa *isa) {
#if defined(__x86_64__)
    if (!has_recent(AVX512_BF16)) return false;
#endif
    return isa->multiply_bfloats;
}

int64_t cpu_cache_bytes(void) {
#ifdef CPU_HAS_CPUINFO
    const struct cpuinfo_cache *cache = cpuinfo_initialize() ? cpuinfo_get_l2_cache(0) : NULL;
    if (cache) return cpu_min(cpu_max(cache->size, USUAL_CACHE_BYTES / 2), (int64_t)USUAL_CACHE_BYTES * 4);
#endif
    return USUAL_CACHE_BYTES;
}

int64_t cpu_task_count(const cpu_machine *machine, double work) {
    double affordable = work / LEAST_TASK_WORK;
    int64_t threads = machine->threads, most = threads * TASKS_PER_THREAD;
    if (threads == 1 || affordable < 2) return 1;
    if (affordable >= (double)most) return most;
    int64_t count = (int64_t)affordable;
    return count > threads ? count - count % threads : count;
}

void cpu_for_ranges(const cpu_machine *machine, int64_t count, int64_t work, cpu_range_task *task,
                    const void *context) {
    if (count <= 0) return;
    const double total = (double)count * (double)work;
    const int64_t threads =
        total < LEAST_SHARED_WORK ? 1 : (int64_t)fmin(total / LEAST_THREAD_WORK, (double)machine->threads);
    const int64_t share = cpu_ceil_div(count, threads);
    const int64_t grain = threads == 1 ? count : cpu_max(cpu_ceil_div(LEAST_TASK_WORK, work), share / FINEST_PART);
    const cpu_items items = {count, grain, cpu_max(grain + grain / 2, cpu_ceil_div(share, COARSEST_PART))};
    cpu_pool_divide(machine->pool, (int)threads, items, task, context);
}
