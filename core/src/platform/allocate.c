/* The part of "base/memory.h" that needs the system. */
#include "base/memory.h"
#include "platform/system.h"

fv_status fv_allocate(size_t bytes, void **data) {
    *data = fv_system_allocate(bytes + !bytes);
    return *data ? FV_OK : fv_fail(FV_ERROR_MEMORY, "out of memory for %zu bytes", bytes);
}

fv_status fv_block_reserve(fv_block *block, size_t bytes) {
    if (block->data && bytes <= block->capacity) return FV_OK;
    free(block->data);
    block->capacity = bytes;
    return fv_allocate(bytes, &block->data);
}
