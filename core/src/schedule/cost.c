#include "schedule/cost.h"

#include "schedule/forecast.h"

#include <math.h>

/* For a device that states none: operations a second, operations for each byte moved, and seconds a step. */
#define DEFAULT_FLOPS 1e11
#define FLOPS_A_BYTE 6.0
#define HOST_LATENCY 1.5e-6
#define DEVICE_LATENCY 1e-5
/* Of the core's own work for each firing. */
#define FIRING_OVERHEAD 2e-6
/* Of handing a band to a device, or taking one back. */
#define TRANSFER_LATENCY 2.5e-5
#define LINK_BANDWIDTH 4.5e10
/* A device makes each result on one thread, so that no step is quicker than one of those, up to a limit. */
#define SECONDS_AN_OPERATION 4e-9
#define LONGEST_RESULT 2e-5
/* Files of whole rows, such as PNG, must be held until the last strip, so strips have to be a clear gain. */
#define COLUMN_PENALTY 1.05
/* The part of a step's latency that a copy to or from a ring costs a device, which runs it beside a layer. */
#define RING_LATENCY 0.2
/* Of each contiguous run that the host copies. */
#define RUN_LATENCY 1e-8

/* Winograd's method takes four rows at once. By the axes that it works on: how many times as quick it is, and as large
 * it makes the weights. */
#define ROWS_TOGETHER 4.0
static const struct method { double gain, growth; } methods[] = {{1, 1}, {1.6, 2}, {2, 4}};
#define LEAST_FETCHES 3.0   /* of the weights in a firing on the host, at the bandwidth of all threads */
#define PASSING_COST 2.0    /* times the arithmetic */
#define CACHED_WEIGHTS 0.65 /* of a thread's cache: a stage with no more never fetches them again */
#define SLICE_COST 16.0     /* channels' worth of time, in which each further slice of a layer reads the input again */
#define PACKING_BANDWIDTH 4e9 /* for weights that do not stay resident */
#define BATCH_BYTES                                                                                                    \
    (48 * 36 * 4.0)                /* of its scratch for each channel, in or out, at which the weights are well used   \
                                    */
#define LEAST_DENSE_ARITHMETIC 256 /* for each result; a depthwise layer has less */

/* Between a band and its store: passes over the bytes, and seconds for each contiguous run, on the host's threads. An
 * input or an output may be a stream. */
#define HOST_BANDWIDTH 4e10 /* where the kernels run elsewhere */
static const struct {
    double passes, run_latency;
} copying[] = {
    [FV_STORED_IN_MEMORY] = {2, RUN_LATENCY},
    [FV_STORED_ON_DISK] = {3, 1e-6},
    [FV_STORED_IN_OUTPUT] = {2, 2 * RUN_LATENCY},
};

fv_status fv_model_init(fv_model *model, const fv_pipeline *pipeline, bool portable) {
    const fv_device *device = fv_engine_first(pipeline->engine);
    const fv_device_limits *limits = portable ? &(fv_device_limits){0} : &device->limits;
    *model =
        (fv_model){pipeline, .on_host = fv_is_host(device->home), .arithmetic = fv_graph_arithmetic(pipeline->graph)};
    model->flops = limits->flops > 0 ? limits->flops : DEFAULT_FLOPS;
    model->bandwidth = limits->bandwidth > 0 ? limits->bandwidth : model->flops / FLOPS_A_BYTE;
    model->latency = limits->latency > 0 ? limits->latency : model->on_host ? HOST_LATENCY : DEVICE_LATENCY;
    model->latency += FIRING_OVERHEAD;
    model->cache = (double)limits->cache;
    model->threads = pipeline->threaded && !portable ? pipeline->engine->threads : 1;
    FV_TRY(fv_new(model->forecasts, pipeline->groups.count));
    return fv_new(model->halos, pipeline->groups.count);
}

void fv_model_free(fv_model *model) {
    free(model->forecasts);
    free(model->halos);
}

fv_storage fv_storage_of(const fv_tensor *tensor, const fv_allowance *allowance) {
    if (tensor->output_uses || fv_node_has(tensor->node, FV_OP_SOURCE)) return FV_STORED_IN_OUTPUT;
    const uint64_t bytes = fv_tensor_bytes(tensor);
    /* The host merges a reduction's parts. */
    if (bytes && bytes <= allowance->largest_on_device && !tensor->node->type->reduction) return FV_STORED_ON_DEVICE;
    return bytes > allowance->largest_in_memory ? FV_STORED_ON_DISK : FV_STORED_IN_MEMORY;
}

fv_device *fv_keeper_of(const fv_pipeline *pipeline, const fv_tensor *tensor, const fv_allowance *allowance) {
    fv_engine *engine = pipeline->engine;
    if (engine->trace && !pipeline->live) return tensor != pipeline->by_rows ? &engine->host : NULL;
    const fv_storage storage = fv_storage_of(tensor, allowance);
    if (storage == FV_STORED_ON_DEVICE) return fv_engine_first(engine)->home;
    return storage == FV_STORED_IN_MEMORY ? &engine->host : NULL;
}

fv_allowance fv_allowance_beside(const fv_pipeline *pipeline, fv_allowance allowance, fv_resident resident) {
    const uint64_t buffer = fv_engine_first(pipeline->engine)->limits.largest_buffer;
    if (resident.device > 0 && buffer) allowance.device = fmin(allowance.device, (double)buffer);
    allowance.host -= resident.host;
    allowance.device -= resident.device;
    return allowance;
}

bool fv_overlaps_transfers(const fv_engine *engine, const fv_stage *stage) {
    const fv_backend *backend = fv_engine_first(engine)->backend;
    return engine->devices.count == 1 && backend->allocate && backend->mark &&
           (backend->copy || fv_sweep_axis(stage) == FV_NO_AXIS);
}

bool fv_shares_scratch(const fv_pipeline *pipeline, const fv_stage *stage) {
    return pipeline->threaded && stage->scratch_limit && (pipeline->live || fv_sweep_axis(stage) != FV_NO_AXIS);
}

static double overlapped(double a, double b) { return sqrt(a * a + b * b); }

static double product(const double values[], int64_t count) {
    double total = 1;
    for (int64_t i = 0; i < count; i++) total *= values[i];
    return total;
}

/* ---- One firing ---- */

/* Between the host and a device. */
typedef struct traffic {
    double up, down; /* seconds on the bus */
    double transfers;
} traffic;

typedef struct tally {
    double lasting, live, peak; /* bytes where the kernels run: for the whole strip, for now, and the most of that */
    double scratch;             /* that all roles share */
    double staged, largest;     /* bytes that pass to and from stores in one step, and of the largest buffer */
    double seconds, copying;    /* the second by the host, between bands and stores */
    double fetching;            /* seconds more, unless the weights stay in the cache */
    double arithmetic, whole_arithmetic; /* of the strip, and of all with nothing done twice */
    double weights, fired_weights;       /* bytes of all roles, and of all their firings */
    double packed_weights;               /* the first, as kernels read them */
    traffic bus;
    double filling; /* seconds on the bus for one firing of each role */
} tally;

/* One role's firing. */
typedef struct firing {
    fv_extents box;
    double bytes, scratch, weights; /* that it holds while it runs */
    double seconds, copying, fetching;
    traffic bus;
} firing;

/* How many contiguous runs a box of those extents has, in an array of the others. */
static double runs_in(const double inner[], const double outer[], int64_t rank) {
    int64_t axis = rank;
    while (axis > 0 && inner[axis - 1] >= outer[axis - 1]) axis--;
    return product(inner, axis - 1);
}

static double runs_in_tensor(const double inner[], const fv_shape *shape) {
    double outer[FV_MAX_RANK];
    for (int64_t axis = 0; axis < shape->rank; axis++) outer[axis] = (double)shape->dims[axis];
    return runs_in(inner, outer, shape->rank);
}

static double copy_seconds(const fv_model *model, double bytes, double runs) {
    return 2 * bytes / model->bandwidth + (model->on_host ? runs * RUN_LATENCY : model->latency);
}

static bool is_kept_with_kernels(const fv_model *model, const fv_tensor *tensor, const fv_allowance *allowance) {
    return fv_keeper_of(model->pipeline, tensor, allowance) == fv_engine_first(model->pipeline->engine)->home;
}

/* A device reaches a run in the plan's own memory by itself. */
static void count_store(const fv_model *model, fv_storage storage, double bytes, double runs, firing *f) {
    if (storage == FV_STORED_ON_DEVICE) {
        f->seconds += runs * copy_seconds(model, bytes / runs, 1);
        return;
    }
    if (!model->on_host && storage == FV_STORED_IN_MEMORY && runs <= 1) return;
    f->copying += copying[storage].passes * bytes / (model->on_host ? model->bandwidth : HOST_BANDWIDTH) +
                  runs * copying[storage].run_latency;
}

/* A reader takes a view of a band if it can, and otherwise a copy. */
static void count_edge(const fv_model *model, const fv_stage *stage, const fv_allowance *allowance, const fv_role *role,
                       const fv_edge *edge, firing *f, tally *sum) {
    const int number = fv_maker_of(stage, role, edge);
    fv_extents window;
    fv_read_through(role->group, edge, &f->box, &window);
    const double bytes = product(window.of, edge->extents.rank) * (double)fv_dtype_size(edge->tensor->dtype);
    f->seconds += bytes / model->bandwidth;
    sum->largest = most(sum->largest, bytes);
    if (number == FV_STORED) {
        const fv_storage storage = fv_storage_of(edge->tensor, allowance);
        const double runs = runs_in_tensor(window.of, &edge->tensor->shape);
        if (runs <= 1 && is_kept_with_kernels(model, edge->tensor, allowance)) return;
        const bool travels = !model->on_host && storage != FV_STORED_ON_DEVICE;
        const bool doubled = travels && stage->double_buffered;
        *(doubled ? &sum->lasting : &f->bytes) += bytes * (1 + doubled);
        sum->largest = most(sum->largest, bytes * (1 + doubled));
        count_store(model, storage, bytes, runs, f);
        sum->staged += travels ? bytes : 0;
        f->bus.up += travels ? bytes / LINK_BANDWIDTH : 0;
        f->bus.transfers += travels && !(doubled && bytes >= (double)fv_tensor_bytes(edge->tensor));
        return;
    }
    const fv_role *maker = &stage->roles.items[number];
    const fv_forecast *made = &model->forecasts[number], *own = &model->forecasts[role - stage->roles.items];
    const double runs =
        maker->group->domain.rank == edge->extents.rank ? runs_in(window.of, made->box.of, edge->extents.rank) : 1;
    bool copied = runs > 1, idle = false;
    if (maker->axis != FV_NO_AXIS) {
        const fv_reach *reach = &edge->reach[role->axis];
        const double lag = made->lead - (reach->rate * own->lead + reach->lead);
        copied |= lag >= made->band || (lag > 0 && made->quantum > made->band);
        idle = made->band > reach->rate * own->band; /* in some ticks, when its own area takes the copy */
    }
    if (!copied && !idle) return;
    f->bytes += copied ? bytes : 0;
    f->seconds += copy_seconds(model, bytes, runs);
}

/* Rows that the next firing reads again lie in a ring meanwhile, and come back in front of the band. */
static double count_carried_rows(const fv_model *model, const fv_role *role, const fv_forecast *own, double row_bytes,
                                 firing *f, tally *sum) {
    const double burst =
        own->readers > 1 && own->lead - own->tail > own->window - own->band ? own->quantum - own->band : 0;
    const double rows = least(own->lead - own->tail + most(own->slack, burst), own->box.of[role->axis]);
    if (!own->readers || rows < 0.75 || own->band >= own->box.of[role->axis]) return 0;
    const double runs = product(own->box.of, role->axis), restored = least(ceil(rows), ceil(own->window) - 1);
    sum->lasting += ceil(rows) * row_bytes;
    const double latency = model->on_host ? RUN_LATENCY : model->latency * RING_LATENCY;
    f->seconds += 2 * ((least(rows, own->band) + restored) * row_bytes / model->bandwidth + runs * latency);
    return restored * row_bytes;
}

/* What Winograd's method can make use of. The arithmetic of a result tells the channels in, and the weights those out.
 */
static double scratch_bytes(const fv_model *model, const fv_stage *stage, const fv_group *group) {
    const double channels = group->arithmetic / (2 * 9) + group->weight_bytes / (2 * group->arithmetic);
    return least((double)stage->scratch_limit, most(model->cache / 2, BATCH_BYTES * channels));
}

/* Arithmetic overlaps with fetching the weights, which a thin band shares among few results. On the host each thread
 * fetches them all; or each a part, and then they pass their results to each other. */
static double with_fetching(const fv_model *model, double computing, double bytes) {
    if (!model->on_host) return overlapped(computing, bytes / model->bandwidth);
    const double all = bytes * most(LEAST_FETCHES, model->threads + 1) / model->bandwidth;
    const double passing = PASSING_COST * computing * (1 - 1 / model->threads) + 2 * model->latency;
    return least(overlapped(computing, all), overlapped(computing + passing, all / model->threads));
}

static void count_kernels(const fv_model *model, const fv_stage *stage, const fv_group *group, firing *f) {
    const fv_extents *box = &f->box;
    const bool plain = model->pipeline->engine->trace; /* exported kernels take no scratch, and no rows together */
    double rims = 1, waste = 1, slicing = 1, weights = group->weight_bytes;
    const double together = ROWS_TOGETHER * group->dilation;
    int windows = 0;
    for (int axis = (int)group->domain.rank; axis-- > 0 && group->edges.count && weights > 0;) {
        const fv_reach *reach = &group->edges.items->reach[axis];
        const double grain = (double)group->axes[axis].grain, rows = box->of[axis] / grain;
        const double share = box->of[axis] / (double)group->domain.dims[axis];
        if (reach->axis == FV_NO_AXIS &&
            model->pipeline->dimensions.items[group->axes[axis].dimension].slices_weights) {
            weights *= share;
            slicing += plain ? 0 : SLICE_COST * (1 - share) / box->of[axis];
        }
        if (!plain && reach->halo >= 1 && reach->rate * grain == 1 && windows++ < 2)
            waste *= ceil(rows / together) * together / rows;
    }
    for (int axis = 0; axis < group->domain.rank; axis++)
        if (group->axes[axis].rim > 0)
            rims *= least(box->of[axis] + group->axes[axis].rim, (double)group->domain.dims[axis]) / box->of[axis];
    const bool dense = group->arithmetic >= LEAST_DENSE_ARITHMETIC;
    const struct method *method = &methods[windows > 1 ? 2 : windows && model->on_host];
    if (!dense || waste > method->gain || (waste == method->gain && !model->on_host)) {
        method = methods;
        waste = 1;
    }
    const double elements = product(box->of, group->domain.rank);
    const double interior = elements * (group->interior_bytes + (rims > 1 ? rims * group->result_bytes : 0));
    const double computing = elements * rims * slicing * group->arithmetic * waste / method->gain / model->flops;
    f->weights = weights * method->growth;
    f->fetching = with_fetching(model, computing, f->weights) - computing;
    f->bytes = interior;
    f->scratch = windows > 1 && dense ? scratch_bytes(model, stage, group) : 0;
    f->seconds = computing + (elements * group->result_bytes + 2 * interior) / model->bandwidth +
                 model->latency * (1 + (interior > 0));
    if (!model->on_host) f->seconds += least(group->arithmetic * SECONDS_AN_OPERATION, LONGEST_RESULT);
}

static double result_bytes(const fv_group *group, const fv_extents *box) {
    double bytes = group->result_bytes;
    for (int axis = 0; axis < group->domain.rank; axis++)
        bytes *= group->merged_axes >> axis & 1 ? (double)group->domain.dims[axis] : box->of[axis];
    return bytes;
}

/* Says whether the band is in a doubled area. Sets its bytes to 0 if it is made right in the store. */
static bool count_sink(const fv_model *model, const fv_stage *stage, const fv_allowance *allowance, const fv_role *role,
                       double *band, firing *f, tally *sum) {
    const fv_group *group = role->group;
    const double result = result_bytes(group, &f->box);
    if (group->merge) {
        sum->lasting += model->on_host ? 2 * result : 0;
        sum->staged += 2 * result;
        f->bus.transfers += model->on_host ? 0 : (double)group->root->outputs.count;
        return false;
    }
    const fv_tensor *output = group->root->outputs.items[0];
    const double runs = group->domain.rank ? runs_in_tensor(f->box.of, &output->shape) : 1;
    const fv_storage storage = fv_storage_of(output, allowance);
    if (runs <= 1 && &stage->roles.items[role->last_reader] == role && is_kept_with_kernels(model, output, allowance))
        *band = 0;
    else
        count_store(model, storage, result, runs, f);
    if (model->on_host || storage == FV_STORED_ON_DEVICE) return false;
    sum->staged += result;
    f->bus.down += result / LINK_BANDWIDTH;
    f->bus.transfers++;
    return stage->double_buffered;
}

/* ---- The stage ---- */

static void add_firings(tally *sum, const firing *f, double firings) {
    sum->seconds += firings * f->seconds;
    sum->copying += firings * f->copying;
    sum->fetching += firings * f->fetching;
    sum->packed_weights += f->weights;
    sum->bus.up += firings * f->bus.up;
    sum->bus.down += firings * f->bus.down;
    sum->bus.transfers += firings * f->bus.transfers;
    sum->filling += f->bus.up + f->bus.down;
}

static void count_role(const fv_model *model, const fv_stage *stage, const fv_allowance *allowance, size_t index,
                       tally *sum) {
    const fv_role *role = &stage->roles.items[index];
    const fv_group *group = role->group;
    const fv_forecast *own = &model->forecasts[index];
    firing f;
    for (int axis = 0; axis < group->domain.rank; axis++) {
        f.box.of[axis] = own->box.of[axis];
        f.box.sides[axis] = own->box.sides[axis];
        f.box.middle[axis] = f.box.length[axis] = 0;
    }
    double firings = 1;
    f.copying = 0;
    f.bus = (traffic){0};
    if (role->axis != FV_NO_AXIS && own->band < own->box.of[role->axis]) {
        firings = own->box.of[role->axis] / own->band + 0.5; /* one is split between the two ends */
        f.box.of[role->axis] = own->band;
        f.box.sides[role->axis] = 1;
    }
    double band = result_bytes(group, &f.box);
    count_kernels(model, stage, group, &f);
    if (role->axis != FV_NO_AXIS) band += count_carried_rows(model, role, own, band / own->band, &f, sum);
    VECTOR_EACH (edge, &group->edges) count_edge(model, stage, allowance, role, edge, &f, sum);
    const bool doubled = role->sink && count_sink(model, stage, allowance, role, &band, &f, sum) && !own->resident;
    band *= 1 + doubled;
    *(own->resident || doubled ? &sum->lasting : &sum->live) += band;
    model->forecasts[role->last_reader].freed += own->resident || doubled ? 0 : band;
    const bool shared = fv_shares_scratch(model->pipeline, stage);
    sum->peak = most(sum->peak, sum->live + f.bytes + (shared ? 0 : f.scratch));
    sum->scratch = most(sum->scratch, shared ? f.scratch : 0);
    sum->largest = most(sum->largest, band);
    sum->live -= own->freed;
    add_firings(sum, &f, firings);
    sum->weights += group->weight_bytes;
    sum->fired_weights += firings * group->weight_bytes;
    sum->arithmetic += product(own->box.of, group->domain.rank) * group->arithmetic;
    sum->whole_arithmetic += group->elements * group->arithmetic;
}

/* Weights that exceed their budget are packed again for each firing, but for the first, which any schedule pays. */
static double repacking_seconds(const fv_model *model, const tally *sum, double strips) {
    const fv_device *home = fv_engine_first(model->pipeline->engine)->home;
    const double room = (double)home->weight_limit / 2; /* the rest is for expansion and transit */
    if (!home->weight_limit || sum->weights <= room) return 0;
    return (sum->fired_weights * strips - sum->weights) * (1 - room / sum->weights) / PACKING_BANDWIDTH;
}

/* The part of its weights that a firing has to fetch. */
static double uncached_share(const fv_model *model, const tally *sum) {
    if (!model->cache) return 1;
    const double filled = sum->packed_weights * model->threads / model->cache;
    return least(most((filled - CACHED_WEIGHTS) / (1 - CACHED_WEIGHTS), 0), 1);
}

/* With two buffers, a band can set out only when the last but one is back. */
static double strip_seconds(const fv_model *model, const fv_stage *stage, const tally *sum, bool overlaps) {
    const double kernels = sum->seconds + sum->fetching * uncached_share(model, sum);
    const double handing = sum->bus.transfers * TRANSFER_LATENCY;
    const double in_turn = kernels + sum->bus.up + sum->bus.down + handing;
    if (!overlaps) return in_turn + sum->copying;
    if (!stage->double_buffered) return overlapped(in_turn, sum->copying);
    const double busiest = most(kernels, most(sum->bus.up, sum->bus.down));
    return overlapped(most(busiest, in_turn / 2), sum->copying + handing);
}

static bool has_columns(const fv_stage *stage) {
    const int swept = fv_sweep_axis(stage);
    for (int axis = swept + 1; swept != FV_NO_AXIS && axis < stage->strip.rank; axis++)
        if (stage->strip.dims[axis] < fv_leader(stage)->domain.dims[axis]) return true;
    return false;
}

fv_cost fv_stage_cost(fv_model *model, const fv_stage *stage, const fv_allowance *allowance) {
    const fv_engine *engine = model->pipeline->engine;
    const size_t count = stage->roles.count;
    tally sum = {.seconds = model->latency};
    model->work += count;
    fv_forecast_stage(stage, model->forecasts);
    for (size_t index = 0; index < count; index++) count_role(model, stage, allowance, index, &sum);

    const double working = sum.lasting + sum.peak + sum.scratch;
    const bool overlaps = !model->on_host && fv_overlaps_transfers(engine, stage);
    const double staged = model->on_host ? 0 : sum.staged * (1 + overlaps);
    const double host = staged + (model->on_host || engine->devices.count > 1 ? working : 0);
    const double pressure =
        most(host / allowance->host, most(working / allowance->device, sum.largest / allowance->tensor));
    /* Strips at the far border are smaller. */
    const double full = (double)fv_shape_count(&fv_leader(stage)->domain) / (double)fv_shape_count(&stage->strip);
    const double twice = most(sum.arithmetic * full - sum.whole_arithmetic, 0);
    const double strips = (double)fv_strip_count(stage);
    const double seconds = strip_seconds(model, stage, &sum, overlaps) * (full + strips) / 2 +
                           (stage->double_buffered ? sum.filling : 0) + repacking_seconds(model, &sum, strips);
    const double rank = seconds * (has_columns(stage) ? COLUMN_PENALTY : 1) + twice * allowance->thrift / model->flops;
    return (fv_cost){rank, pressure * allowance->safety_factor, seconds, sum.arithmetic * full};
}
