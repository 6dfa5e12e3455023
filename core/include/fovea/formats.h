/* Files: ONNX models, and arrays as .npy or as ONNX .pb tensors.
 *
 * Files are saved as <fovea/draft.h> does it: whole or not at all, and synced. A file that cannot be read or
 * written gives FV_ERROR_IO; a damaged one is refused; what is valid but beyond Fovea gives FV_ERROR_UNSUPPORTED, as
 * does all ONNX in a build without it. Threads: saving only reads the graph, and one thread uses an fv_npy at a time.
 */
#ifndef FOVEA_FORMATS_H
#define FOVEA_FORMATS_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* Old opsets are translated, unknown operators become placeholders, and external weights are read only from inside the
 * model's folder. fv_graph_notice() tells of anything that changed. FV_ERROR_UNSUPPORTED for too new an opset. */
FV_API fv_status fv_onnx_load(const char *path, fv_graph **graph);
/* The same from the bytes of a file, which are copied. Refuses a model with external weights. */
FV_API fv_status fv_onnx_load_memory(const void *bytes, size_t size, fv_graph **graph);
/* Keeps the metadata of a model that was loaded. Weights of a model over 2 GiB go to PATH.data. Refuses weights that
 * were never set. */
FV_API fv_status fv_onnx_save(const fv_graph *graph, const char *path);

/* The data is the caller's, to free(), which also frees the text of strings. */
FV_API fv_status fv_onnx_load_array(const char *path, fv_array *array);
/* `name` is the tensor's, inside the file. */
FV_API fv_status fv_onnx_save_array(const fv_array *array, const char *name, const char *path);

/* An .npy file, read or written a box at a time. */
typedef struct fv_npy fv_npy;

/* Takes formats 1 to 3, either byte order and either axis order. `header` gets the type and shape, and no data.
 * Strings are held in memory, and their text lasts until the file is closed. */
FV_API fv_status fv_npy_open(const char *path, fv_array *header, fv_npy **file);
/* Nothing appears at `path` until fv_npy_commit(), even if the process is killed. FV_ERROR_UNSUPPORTED for bfloat16,
 * the small types and containers. */
FV_API fv_status fv_npy_create(const char *path, fv_dtype dtype, const fv_shape *shape, fv_npy **file);
/* Both are an fv_stream_fn on an fv_npy, and refuse a box outside the array. A file being written can also be read. */
FV_API fv_status fv_npy_read(void *file, const fv_region *box, void *dense);
FV_API fv_status fv_npy_write(void *file, const fv_region *box, void *dense);
/* Puts a created file at its path. It must still be closed. */
FV_API fv_status fv_npy_commit(fv_npy *file);
/* Frees `file`, which may be NULL. A created file that was not committed leaves no trace. */
FV_API void fv_npy_close(fv_npy *file);

FV_END_DECLS
#endif
