/* The registrar as users see it: loading plugins, and asking what is registered.
 *
 * At first use Fovea loads each libfovea_*.so beside the library and each .so in the folders of FOVEA_PLUGIN_PATH,
 * which colons separate. On Windows those are .dll files, and semicolons. Loading opens no device, and plugins are
 * never unloaded, so what these functions return lives for ever. Lists give NULL past their end. All of it is
 * thread-safe. */
#ifndef FOVEA_REGISTRY_H
#define FOVEA_REGISTRY_H

#include <fovea/base.h>

FV_BEGIN_DECLS

/* Registers all that the plugin has, or nothing; loading one twice is harmless. Refuses a file that is no plugin and a
 * name in use. FV_ERROR_IO for a missing file, FV_ERROR_UNSUPPORTED for a newer interface or in a static build, or
 * what the plugin itself fails with. */
FV_API fv_status fv_plugin_load(const char *path);
/* Why plugins that were found by searching did not load. */
FV_API const char *fv_plugin_problem(int index);

/* In the order of their registration. */
FV_API const char *fv_backend_name(int index);
/* Asks the driver, which may be slow. FV_ERROR_DEVICE if there is none, FV_ERROR_NOT_FOUND for an unknown backend. */
FV_API fv_status fv_backend_device_count(const char *backend, int *count);
/* Device 0 is the default. NULL also where counting fails. */
FV_API const char *fv_backend_device_name(const char *backend, int device);

/* Operator types, private ones included, by number and by name. NULL where there is none. */
FV_API const fv_operator_type *fv_operator_type_at(int index);
FV_API const fv_operator_type *fv_operator_type_find(const char *name);

/* Declared in <fovea/plugin.h>. */
typedef struct fv_kernel fv_kernel;

/* The kernels of one backend for one operator, best first. */
FV_API const fv_kernel *fv_kernel_at(const char *backend, const char *op, int index);
/* FV_OK if the kernel accepts the inferred node; otherwise FV_ERROR_UNSUPPORTED, and fv_last_error() says why.
 * Refuses a node of another type, and one that is not inferred. */
FV_API fv_status fv_kernel_accepts(const fv_kernel *kernel, const fv_node *node);

FV_END_DECLS
#endif
