/* Files: ONNX models, and arrays as .npy or as ONNX .pb tensors. Files are written whole or not at all. */
#ifndef FOVEA_FORMATS_H
#define FOVEA_FORMATS_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* Old opsets are translated, unknown operators become placeholders, and external weights are read only from inside the
 * model's folder. fv_graph_notice() tells of anything that changed. */
FV_API fv_status fv_onnx_load(const char *path, fv_graph **graph);
/* Weights of a model over 2 GiB go to PATH.data. */
FV_API fv_status fv_onnx_save(const fv_graph *graph, const char *path);

/* Loaded data is the caller's, to free(). */
FV_API fv_status fv_onnx_load_array(const char *path, fv_array *array);
FV_API fv_status fv_onnx_save_array(const fv_array *array, const char *name, const char *path);

/* An .npy file, read or written a box at a time. */
typedef struct fv_npy fv_npy;
/* Takes formats 1 to 3, either byte order and either axis order. `header` gets the type and shape, and no data. */
FV_API fv_status fv_npy_open(const char *path, fv_array *header, fv_npy **file);
/* Nothing appears at `path` until fv_npy_commit(), even if the process is killed. */
FV_API fv_status fv_npy_create(const char *path, fv_dtype dtype, const fv_shape *shape, fv_npy **file);
/* Both are an fv_stream_fn on an fv_npy. A file being written can also be read. */
FV_API fv_status fv_npy_read(void *file, const fv_region *box, void *dense);
FV_API fv_status fv_npy_write(void *file, const fv_region *box, void *dense);
FV_API fv_status fv_npy_commit(fv_npy *file);
FV_API void fv_npy_close(fv_npy *file);

/* A file under construction, without a name until it replaces `path` in one step. */
typedef struct fv_draft fv_draft;
FV_API fv_status fv_draft_create(const char *path, fv_draft **draft);
/* Open for reading and writing. */
FV_API int fv_draft_descriptor(const fv_draft *draft);
/* Claims disk space now, so that too little is found before the work. */
FV_API fv_status fv_draft_reserve(fv_draft *draft, uint64_t bytes);
FV_API fv_status fv_draft_commit(fv_draft *draft);
/* Without a commit, no trace is left. */
FV_API void fv_draft_destroy(fv_draft *draft);

FV_END_DECLS
#endif
