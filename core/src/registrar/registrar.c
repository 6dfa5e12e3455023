/* String-keyed tables of operator types, backends and kernels. */
#include "registrar/registrar.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "platform/lock.h"

#include <fovea/extension.h>

enum { MOST_NAME = 127, KEY_SIZE = 2 * MOST_NAME + 3 };

typedef struct entry {
    VECTOR(void *) items; /* best first */
    UT_hash_handle hh;
    char key[];
} entry;

static entry *operators, *backends, *kernels, *extensions;
static VECTOR(const fv_plugin *) plugins;

/* What one plugin has added so far, to be taken back if it fails. */
typedef struct addition {
    entry **table, *entry;
    size_t position;
} addition;

struct fv_registrar {
    VECTOR(addition) additions;
};

/* An entry point may look things up, or load another plugin, so a thread may come for the lock again. */
static fv_lock lock = FV_UNLOCKED;
static _Thread_local int depth;

static void take_lock(void) {
    if (depth++ == 0) fv_lock_take(&lock);
}

void fv_registrar_unlock(void) {
    if (--depth == 0) fv_lock_release(&lock);
}

__attribute__((constructor)) static void watch_forks(void) { fv_around_forks(take_lock, fv_registrar_unlock); }

void fv_registrar_lock(void) {
    static bool filled;
    take_lock();
    if (filled) return;
    filled = true;
    if (fv_plugin_add(&fv_builtin_operators))
        filled = false; /* out of memory: the next call tries again */
    else
        fv_search_plugins();
}

static entry *find(entry *table, const char *key) {
    entry *found = NULL;
    if (key) HASH_FIND_STR(table, key, found);
    return found;
}

static const void *look_up(entry *const *table, const char *key, int index) {
    fv_registrar_lock();
    const entry *found = find(*table, key);
    const void *item = found && (size_t)index < found->items.count ? found->items.items[index] : NULL;
    fv_registrar_unlock();
    return item;
}

static const void *item_at(entry *const *table, int index) {
    fv_registrar_lock();
    const entry *at = index < 0 ? NULL : *table;
    while (at && index-- > 0) at = at->hh.next;
    const void *item = at ? at->items.items[0] : NULL;
    fv_registrar_unlock();
    return item;
}

static void drop_if_empty(entry **table, entry *emptied) {
    if (emptied->items.count) return;
    if (emptied->hh.tbl) HASH_DEL(*table, emptied);
    free(emptied->items.items);
    free(emptied);
}

/* Puts a copy of `item` at `position` among the key's items. */
static fv_status add(fv_registrar *registrar, entry **table, const char *key, size_t position, const void *item,
                     size_t size) {
    FV_TRY(vector_reserve(&registrar->additions, registrar->additions.count + 1));
    entry *target = find(*table, key);
    if (!target) {
        target = calloc(1, sizeof *target + strlen(key) + 1);
        if (!target) return fv_out_of_memory();
        memcpy(target->key, key, strlen(key) + 1);
        HASH_ADD_STR(*table, key, target);
    }
    void *copy = malloc(size);
    if (!copy || !target->hh.tbl || vector_push(&target->items, NULL)) {
        free(copy);
        drop_if_empty(table, target);
        return fv_out_of_memory();
    }
    for (size_t i = target->items.count - 1; i > position; i--) target->items.items[i] = target->items.items[i - 1];
    target->items.items[position] = memcpy(copy, item, size);
    return vector_push(&registrar->additions, (addition){table, target, position});
}

static void take_back(const addition *added) {
    free(added->entry->items.items[added->position]);
    vector_remove(&added->entry->items, added->position);
    drop_if_empty(added->table, added->entry);
}

static fv_status add_plugin(const fv_plugin *plugin) {
    VECTOR_EACH (known, &plugins)
        if (*known == plugin) return FV_OK;
    fv_registrar registrar = {0};
    fv_status status = FV_CALL_OUT("its entry point", plugin->load(&registrar));
    if (!status) status = vector_push(&plugins, plugin);
    while (status && registrar.additions.count) take_back(&registrar.additions.items[--registrar.additions.count]);
    free(registrar.additions.items);
    return status;
}

fv_status fv_plugin_add(const fv_plugin *plugin) {
    FV_REQUIRE(plugin, "the plugin is missing");
    if (plugin->revision > FV_REVISION)
        return fv_fail(FV_ERROR_UNSUPPORTED, "it needs the newer interface version %d, and this Fovea has %d",
                       (int)plugin->revision, FV_REVISION);
    fv_registrar_lock();
    const fv_status status = add_plugin(plugin);
    fv_registrar_unlock();
    return status;
}

static fv_status check_name(const char *name, const char *what) {
    FV_REQUIRE(name && *name && strlen(name) <= MOST_NAME, "%s needs a name of 1 to %d bytes", what, MOST_NAME);
    return FV_OK;
}

fv_status fv_register_operator(fv_registrar *registrar, const fv_operator_type *type) {
    fv_operator_type copy = {0};
    FV_TRY(fv_copy_sized(&copy, sizeof copy, type, "an operator type"));
    FV_TRY(check_name(copy.name, "an operator type"));
    FV_REQUIRE(!find(operators, copy.name), "the operator name '%s' is in use", copy.name);
    FV_REQUIRE(copy.infer || copy.expand, "operator '%s' needs `infer` or `expand`", copy.name);
    FV_REQUIRE(copy.outputs && copy.outputs->name, "operator '%s' has no output port", copy.name);
    FV_REQUIRE(copy.defaults || !copy.attr_count, "operator '%s' has attributes but no defaults", copy.name);
    if (copy.domain && !*copy.domain) copy.domain = NULL;
    return add(registrar, &operators, copy.name, 0, &copy, sizeof copy);
}

fv_status fv_register_backend(fv_registrar *registrar, const fv_backend *backend) {
    fv_backend copy = {0};
    FV_TRY(fv_copy_sized(&copy, sizeof copy, backend, "a backend"));
    FV_TRY(check_name(copy.name, "a backend"));
    FV_REQUIRE(!strpbrk(copy.name, ":,+"), "the backend name '%s' holds a colon, a comma or a plus", copy.name);
    FV_REQUIRE(!find(backends, copy.name), "the backend name '%s' is in use", copy.name);
    FV_REQUIRE((!copy.allocate + !copy.deallocate + !copy.upload + !copy.download) % 4 == 0,
               "backend '%s' needs all of allocate, deallocate, upload and download, or none", copy.name);
    FV_REQUIRE(!copy.upload_early == !copy.download_late,
               "backend '%s' needs both upload_early and download_late, or neither", copy.name);
    FV_REQUIRE((!copy.record + !copy.replay + !copy.discard) % 3 == 0,
               "backend '%s' needs all of record, replay and discard, or none", copy.name);
    FV_REQUIRE(!copy.mark == !copy.wait && !copy.allocate_pinned == !copy.deallocate_pinned,
               "backend '%s' has half of mark and wait, or of allocate_pinned and deallocate_pinned", copy.name);
    return add(registrar, &backends, copy.name, 0, &copy, sizeof copy);
}

static const char *kernel_key(char key[KEY_SIZE], const char *backend, const char *op) {
    if (!backend || !op || strlen(backend) > MOST_NAME || strlen(op) > MOST_NAME) return NULL;
    stpcpy(stpcpy(stpcpy(key, backend), ":"), op);
    return key;
}

typedef struct registered_kernel {
    fv_kernel kernel;
    bool foreign;
} registered_kernel;

bool fv_kernel_is_foreign(const fv_kernel *kernel) { return ((const registered_kernel *)kernel)->foreign; }

/* Whether an earlier plugin registered the backend. */
static bool is_foreign(const fv_registrar *registrar, const char *backend) {
    const entry *owner = find(backends, backend);
    VECTOR_EACH (added, &registrar->additions)
        if (added->entry == owner) return false;
    return owner != NULL;
}

fv_status fv_register_kernel(fv_registrar *registrar, const fv_kernel *kernel) {
    fv_kernel copy = {0};
    FV_TRY(fv_copy_sized(&copy, sizeof copy, kernel, "a kernel"));
    FV_TRY(check_name(copy.backend, "a kernel's backend"));
    FV_TRY(check_name(copy.op, "a kernel's operator"));
    if (!copy.name) copy.name = copy.op;
    char key[KEY_SIZE];
    const entry *rivals = find(kernels, kernel_key(key, copy.backend, copy.op));
    size_t position = 0;
    while (rivals && position < rivals->items.count &&
           ((const fv_kernel *)rivals->items.items[position])->priority > copy.priority)
        position++;
    const registered_kernel whole = {copy, is_foreign(registrar, copy.backend)};
    return add(registrar, &kernels, key, position, &whole, sizeof whole);
}

fv_status fv_register_extension(fv_registrar *registrar, const char *kind, const void *item, size_t size) {
    FV_TRY(check_name(kind, "a kind of extension"));
    const entry *earlier = find(extensions, kind);
    return add(registrar, &extensions, kind, earlier ? earlier->items.count : 0, item, size);
}

const void *fv_extension_at(const char *kind, int index) { return look_up(&extensions, kind, index); }

const fv_operator_type *fv_operator_type_find(const char *name) { return look_up(&operators, name, 0); }

const fv_operator_type *fv_operator_type_at(int index) { return item_at(&operators, index); }

const fv_kernel *fv_kernel_at(const char *backend, const char *op, int index) {
    char key[KEY_SIZE];
    return look_up(&kernels, kernel_key(key, backend, op), index);
}

const char *fv_backend_name(int index) {
    const fv_backend *backend = NULL;
    for (int i = 0; (backend = item_at(&backends, i)); i++)
        if (!(backend->roles & FV_BACKEND_UNLISTED) && !index--) return backend->name;
    return NULL;
}

const char *fv_backend_with(uint64_t role) {
    const fv_backend *backend = NULL;
    for (int i = 0; (backend = item_at(&backends, i)); i++)
        if (backend->roles & role) return backend->name;
    return "";
}

fv_status fv_find_backend(const char *name, const fv_backend **backend) {
    *backend = look_up(&backends, name, 0);
    if (*backend) return FV_OK;
    fv_set_error(name && *name ? "unknown backend '%s'" : "no backend is named", name);
    fv_set_error("%s; the backends are:%s", fv_last_error(), fv_backend_name(0) ? "" : " none");
    for (int i = 0; fv_backend_name(i); i++) fv_set_error("%s%s %s", fv_last_error(), i ? "," : "", fv_backend_name(i));
    for (int i = 0; fv_plugin_problem(i); i++) fv_set_error("%s; %s", fv_last_error(), fv_plugin_problem(i));
    return FV_ERROR_NOT_FOUND;
}

fv_status fv_backend_device_count(const char *backend, int *count) {
    const fv_backend *found = NULL;
    *count = 0;
    FV_TRY(fv_find_backend(backend, &found));
    if (found->device_count) return FV_CALL_OUT("counting the devices", found->device_count(count));
    *count = 1;
    return FV_OK;
}

const char *fv_backend_device_name(const char *backend, int device) {
    int count = 0;
    if (fv_backend_device_count(backend, &count) || device < 0 || device >= count) return NULL;
    const fv_backend *found = look_up(&backends, backend, 0);
    return found->device_name ? found->device_name(device) : found->name;
}
