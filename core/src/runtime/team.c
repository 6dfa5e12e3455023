#include "runtime/team.h"

#include <math.h>
#include <stdio.h>

enum { NO_PART = -1 };

/* A first part may include compiling kernels: so many milliseconds, but no more than this share of it. */
#define COLD_MILLISECONDS 1000
#define COLD_SHARE 0.875
/* A member that was left out of a run is thought this much quicker, so that in time it is measured again. */
#define BENEFIT_OF_DOUBT 0.98

#define EACH_MATE(mate, team)                                                                                          \
    for (fv_teammate * (mate) = (team)->mates; (mate) < (team)->mates + (team)->count; (mate)++)

/* ---- Members ---- */

static bool note_progress(void *user, double done) {
    fv_teammate *mate = user;
    fv_team *team = mate->team;
    fv_lock_take(&team->lock);
    mate->done = done;
    const bool goes_on = !team->status;
    if (team->leader->engine.options.progress) fv_condition_notify(&team->changed);
    fv_lock_release(&team->lock);
    return goes_on;
}

fv_status fv_team_create(fv_plan *leader, const char *backends, fv_team **team) {
    const fv_graph *graph = leader->root.graph;
    size_t count = 1;
    for (const char *at = backends; (at = strchr(at, '+')); at++) count++;
    FV_REQUIRE(!leader->engine.options.arena, "a team of backends cannot work in the caller's arena");
    FV_TRY(fv_new(*team, 1));
    **team = (fv_team){leader, .lock = FV_UNLOCKED, .changed = FV_QUIET};
    FV_TRY(fv_set_string(&(*team)->lists, backends));
    FV_TRY(fv_new((*team)->mates, count));
    (*team)->count = count;
    char *rest = (*team)->lists;
    EACH_MATE(mate, *team) {
        *mate = (fv_teammate){*team, .info.backend = strsep(&rest, "+")};
        FV_TRY(fv_new(mate->relays, graph->inputs.count + graph->outputs.count));
        FV_TRY(fv_new(mate->parts, graph->outputs.count));
    }
    return FV_OK;
}

fv_options fv_team_options(fv_teammate *mate) {
    fv_options options = mate->team->leader->engine.options;
    options.backend = mate->info.backend;
    if (options.memory) options.memory = (uint64_t)fv_max((int64_t)(options.memory / mate->team->count), 1);
    if (options.window.rank) options.flags |= FV_EXACT_SIZES;
    options.window = (fv_shape){0};
    options.overlap = 0;
    options.blend = FV_BLEND_CONSTANT;
    options.progress = note_progress;
    options.progress_user = mate;
    return options;
}

void fv_team_destroy(fv_team *team) {
    EACH_MATE(mate, team) {
        free(mate->relays);
        free(mate->parts);
    }
    fv_lock_destroy(&team->lock);
    fv_condition_destroy(&team->changed);
    free(team->mates);
    free(team->lists);
    free(team);
}

/* ---- Data ---- */

typedef struct fv_request {
    const fv_relay *relay;
    const fv_region *box;
    void *dense;
} fv_request;

static fv_status transfer(const fv_request *request) {
    const fv_relay *relay = request->relay;
    return (relay->writes ? fv_binding_write : fv_binding_read)(relay->whole, request->box, request->dense);
}

/* Memory is there for any thread. Streams and device buffers belong to the caller's. */
static fv_status relay_box(void *user, const fv_region *box, void *dense) {
    const fv_relay *relay = user;
    fv_team *team = relay->mate->team;
    fv_region moved = *box;
    for (int64_t axis = 0; relay->writes && axis < moved.rank; axis++) {
        moved.spans[axis].begin += relay->part.spans[axis].begin;
        moved.spans[axis].end += relay->part.spans[axis].begin;
    }
    fv_request request = {relay, &moved, dense};
    if (relay->whole->data) return transfer(&request);
    fv_lock_take(&team->lock);
    relay->mate->request = &request;
    fv_condition_notify(&team->changed);
    while (relay->mate->request) fv_condition_wait(&team->changed, &team->lock);
    const bool failed = team->status;
    fv_lock_release(&team->lock);
    return failed ? fv_fail(FV_ERROR_CANCELLED, "the run has failed elsewhere") : FV_OK;
}

void fv_relay_input(fv_teammate *mate, size_t input, const fv_binding *whole) {
    mate->relays[input] = (fv_relay){mate, whole};
    mate->plan->inputs[input] = *whole;
    if (whole->stream || whole->buffer)
        mate->plan->inputs[input] = (fv_binding){whole->dtype, whole->shape, .stream = relay_box, &mate->relays[input]};
}

void fv_relay_output(fv_teammate *mate, size_t output, const fv_binding *whole, const fv_region *part) {
    fv_relay *relay = &mate->relays[mate->plan->root.graph->inputs.count + output];
    *relay = (fv_relay){mate, whole, *part, true};
    mate->plan->outputs[output] = (fv_outlet){{.stream = relay_box, .user = relay}, .capacity = SIZE_MAX};
}

/* ---- Who takes the next part. All of this holds the lock. ---- */

static double hoped_milliseconds(const fv_teammate *mate) {
    return mate->milliseconds - (mate->timed == 1 ? fmin(COLD_MILLISECONDS, mate->milliseconds * COLD_SHARE) : 0);
}

/* Whether the others would do all that is left before this one had done a part. The last to be active never is. */
static bool is_outpaced(const fv_team *team, const fv_teammate *mate, double now) {
    double others = 0;
    EACH_MATE(other, team) {
        if (other == mate || !other->active || !other->timed) continue;
        const double busy = other->part == NO_PART ? 0 : fmax(other->since + other->milliseconds - now, 0);
        others += fmax(floor((hoped_milliseconds(mate) - busy) / other->milliseconds), 0);
    }
    return others >= (double)(team->parts->count - team->claimed);
}

static void claim(fv_team *team, fv_teammate *mate) {
    const double now = fv_now_ms();
    const bool dry = team->leader->dry, left = !team->status && team->claimed < team->parts->count;
    mate->active = left && (dry ? mate->part == NO_PART : !mate->timed || !is_outpaced(team, mate, now));
    mate->part = mate->active ? team->claimed++ : NO_PART;
    mate->since = now;
    mate->done = 0;
}

/* The first failure is the cause of any that follow. */
static void fail(fv_team *team, fv_status status) {
    if (team->status || !status) return;
    team->status = status;
    snprintf(team->message, sizeof team->message, "%s", fv_last_error());
}

static void add_tally(fv_teammate *mate) {
    const fv_plan *plan = mate->plan;
    fv_tally *sum = &mate->tally;
    VECTOR_EACH (variant, &plan->trail) {
        fv_tally part = fv_variant_tally(*variant);
        part.host_bytes += plan->staged - plan->reserved + fv_host_overhead(&plan->engine);
        part.host_bytes += plan->dry ? (*variant)->staged : 0;
        sum->stages = fv_max(sum->stages, part.stages);
        sum->tiles += part.tiles;
        sum->transfers = fv_max(sum->transfers, part.transfers);
        sum->host_bytes = (uint64_t)fv_max((int64_t)sum->host_bytes, (int64_t)part.host_bytes);
        sum->device_bytes = (uint64_t)fv_max((int64_t)sum->device_bytes, (int64_t)part.device_bytes);
        sum->disk_bytes = (uint64_t)fv_max((int64_t)sum->disk_bytes, (int64_t)part.disk_bytes);
        sum->arithmetic += part.arithmetic;
        sum->whole_arithmetic += part.whole_arithmetic;
    }
}

/* A quicker part is believed at once, and a slower one by half. */
static void finish_part(fv_team *team, fv_teammate *mate) {
    const double taken = fmax(fv_now_ms() - mate->since, 1e-6);
    add_tally(mate);
    mate->info.parts++;
    team->finished++;
    if (team->leader->dry) return;
    mate->milliseconds = mate->timed++ ? fmin(taken, (mate->milliseconds + taken) / 2) : taken;
    mate->info.milliseconds += taken;
}

static void work(void *user) {
    fv_teammate *mate = user;
    fv_team *team = mate->team;
    for (bool active = true; active;) {
        team->parts->assign(team->parts->user, mate, mate->part);
        const fv_status status = team->run(mate->plan, team->leader->dry);
        if (status == FV_ERROR_MEMORY && team->leader->engine.options.memory)
            fv_set_error("%s; each of the team's %zu members has an equal share of the budget", fv_last_error(),
                         team->count);
        fv_lock_take(&team->lock);
        fail(team, status);
        if (!status) finish_part(team, mate);
        claim(team, mate);
        active = mate->active;
        fv_condition_notify(&team->changed);
        fv_lock_release(&team->lock);
    }
}

/* ---- The caller's thread ---- */

/* These two release the lock for the callback. */
static void serve(fv_team *team, fv_teammate *mate) {
    const bool failed = team->status;
    fv_lock_release(&team->lock);
    const fv_status status = failed ? FV_OK : transfer(mate->request);
    fv_lock_take(&team->lock);
    fail(team, status);
    mate->request = NULL;
    fv_condition_notify(&team->changed);
}

static bool tell_progress(fv_team *team) {
    fv_engine *engine = &team->leader->engine;
    double done = (double)team->finished;
    EACH_MATE(mate, team) done += mate->done;
    done /= (double)team->parts->count;
    if (!engine->options.progress || team->status || team->leader->dry || done <= engine->done || done >= 1)
        return false;
    fv_lock_release(&team->lock);
    const fv_status status = fv_engine_progress(engine, done);
    fv_lock_take(&team->lock);
    fail(team, status);
    return true;
}

static void attend(fv_team *team) {
    for (bool active = true; active;) {
        bool was_away = tell_progress(team);
        active = false;
        EACH_MATE(mate, team) {
            active |= mate->active;
            was_away |= mate->request != NULL;
            if (mate->request) serve(team, mate);
        }
        if (active && !was_away) fv_condition_wait(&team->changed, &team->lock);
    }
}

/* The leader and the members have the same budget, and never work together. */
static fv_status free_arena(fv_engine *engine) {
    if (!engine->host.arena_bytes) return FV_OK;
    FV_TRY(fv_engine_wait(engine));
    fv_discard_recordings(engine);
    fv_arena_free(engine, &engine->host);
    return FV_OK;
}

fv_status fv_team_stand_down(fv_team *team) {
    EACH_MATE(mate, team) FV_TRY(free_arena(&mate->plan->engine));
    return FV_OK;
}

bool fv_team_begin(fv_team *team, uint64_t key) {
    const bool fresh = key != team->key;
    team->key = key;
    team->shared = false;
    EACH_MATE(mate, team) {
        if (fresh) mate->timed = 0;
        if (!mate->info.parts) mate->milliseconds *= BENEFIT_OF_DOUBT;
        mate->info = (fv_member_info){.backend = mate->info.backend};
        mate->tally = (fv_tally){0};
    }
    return fresh;
}

fv_status fv_team_share(fv_team *team, const fv_parts *parts) {
    FV_TRY(free_arena(&team->leader->engine));
    fv_lock_take(&team->lock);
    team->parts = parts;
    team->claimed = team->finished = 0;
    team->status = FV_OK;
    team->shared = true;
    EACH_MATE(mate, team) {
        mate->plan->reserved = fv_align(team->leader->staged / team->count, FV_ALIGNMENT);
        mate->active = true;
        mate->part = NO_PART;
    }
    EACH_MATE(mate, team) {
        claim(team, mate);
        mate->thread = NULL;
        if (mate->active) fail(team, fv_thread_start(work, mate, &mate->thread));
        mate->active = mate->thread;
    }
    attend(team);
    fv_lock_release(&team->lock);
    EACH_MATE(mate, team) fv_thread_join(mate->thread);
    return team->status ? fv_fail(team->status, "%s", team->message) : FV_OK;
}
