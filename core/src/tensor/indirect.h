/* Strings and containers, whose elements point to other memory. To the rest of the core those elements are bytes like
 * any others. That is safe because what they point to outlasts the run: it is the caller's, a constant's or a pool's.
 */
#ifndef FOVEA_INDIRECT_H
#define FOVEA_INDIRECT_H

#include "base/memory.h"

#include <fovea/array.h>

static inline bool fv_is_indirect(fv_dtype dtype) { return FV_TYPE(dtype) & FV_INDIRECT_TYPES; }
static inline bool fv_is_container(fv_dtype dtype) { return FV_TYPE(dtype) & FV_CONTAINER_TYPES; }

/* The size of a valid array of no container, with the text of its strings; and a copy of all that in one piece. */
size_t fv_flat_bytes(const fv_array *array);
void fv_flatten_into(const fv_array *array, void *target);

/* Refuses a container that is malformed, or does not hold the `contents` of fv_tensor_declared_contents(). */
fv_status fv_check_container(const fv_array *array, const fv_dtype contents[]);

/* Memory that is taken piece by piece, and given back all at once. It keeps its chunks for the next time. */
typedef struct fv_pool {
    VECTOR(fv_block) chunks;
    size_t current, used;  /* the chunk that is being filled, and how far */
    uint64_t bytes, limit; /* that have been taken, and that may be */
} fv_pool;

fv_status fv_pool_take(fv_pool *pool, size_t bytes, void **data);
/* Points the array at a deep copy. What already lies in the pool is shared. */
fv_status fv_pool_copy(fv_pool *pool, fv_array *array);
/* The same for just what its elements point to. */
fv_status fv_pool_copy_contents(fv_pool *pool, const fv_array *array);
void fv_pool_clear(fv_pool *pool);
void fv_pool_free(fv_pool *pool);

#endif
