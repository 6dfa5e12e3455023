/* The memory and the names of one export. */
#include "onnx/export.h"

#include <inttypes.h>
#include <stdio.h>

struct fv_onnx_used_name {
    UT_hash_handle hh;
    char text[];
};

void *fv_onnx_allocate(fv_onnx_export *export, size_t count, size_t size) {
    if (vector_push(&export->allocations, NULL) != FV_OK) return NULL;
    void *memory = calloc(count + !count, size);
    if (!memory) fv_set_error("out of memory");
    *vector_last(&export->allocations) = memory;
    return memory;
}

static void *allocate(void *export, size_t size) { return fv_onnx_allocate(export, 1, size); }
static void leave(void *export, void *memory) { (void)export, (void)memory; }

void *fv_onnx_recall(fv_onnx_export *export, const fv_blob *notes, const ProtobufCMessageDescriptor *type) {
    ProtobufCAllocator allocator = {allocate, leave, export};
    return protobuf_c_message_unpack(type, &allocator, notes ? notes->bytes : 0, notes ? notes->data : "");
}

fv_status fv_onnx_claim(fv_onnx_export *export, fv_onnx_used_name **table, const char *wish, char **name) {
    const size_t size = strlen(wish) + sizeof "_9223372036854775807";
    fv_onnx_used_name *entry = fv_onnx_allocate(export, 1, sizeof *entry + size), *holder = NULL;
    if (!entry) return FV_ERROR_MEMORY;
    snprintf(entry->text, size, "%s", wish);
    while (true) {
        HASH_FIND_STR(*table, entry->text, holder);
        if (!holder && *entry->text) break;
        snprintf(entry->text, size, "%s_%" PRId64, wish, ++export->next_suffix);
    }
    HASH_ADD_KEYPTR(hh, *table, entry->text, strlen(entry->text), entry);
    *name = entry->text;
    return entry->hh.tbl ? FV_OK : fv_out_of_memory();
}

bool fv_onnx_has_tensor(const fv_onnx_export *export, const char *name) {
    const fv_onnx_used_name *holder = NULL;
    HASH_FIND_STR(export->tensor_names, name, holder);
    return holder;
}

void fv_onnx_export_free(fv_onnx_export *export) {
    HASH_CLEAR(hh, export->tensor_names);
    HASH_CLEAR(hh, export->node_names);
    HASH_CLEAR(hh, export->symbols);
    VECTOR_EACH (probe, &export->graphs) fv_onnx_probe_free(probe);
    VECTOR_EACH (memory, &export->allocations) free(*memory);
    free(export->graphs.items);
    free((void *)export->allocations.items);
    free((void *)export->opsets.items);
}
