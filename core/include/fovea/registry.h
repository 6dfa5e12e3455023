/* The registrar as users see it: loading plugins, and asking what is registered. All of it is thread-safe.
 *
 * At first use Fovea loads each libfovea_*.so beside the library and each .so in the folders of FOVEA_PLUGIN_PATH,
 * which colons separate. Loading opens no device, and plugins are never unloaded. Lists give NULL past their end. */
#ifndef FOVEA_REGISTRY_H
#define FOVEA_REGISTRY_H

#include <fovea/base.h>

FV_BEGIN_DECLS

/* Registers all that the plugin has, or nothing. Loading one twice is harmless. */
FV_API fv_status fv_load_plugin(const char *path);
/* Why plugins that were found by searching did not load. */
FV_API const char *fv_plugin_problem(int index);

FV_API const char *fv_backend_name(int index);
/* Asks the driver, which may be slow, and fails if there is none. Device 0 is the default. */
FV_API fv_status fv_backend_device_count(const char *backend, int *count);
FV_API const char *fv_backend_device_name(const char *backend, int device);

/* Operator types, private ones included. */
FV_API const fv_operator_type *fv_operator_type_at(int index);
FV_API const fv_operator_type *fv_find_operator_type(const char *name);

/* The kernels of one backend for one operator, best first. The struct is in <fovea/plugin.h>. */
typedef struct fv_kernel fv_kernel;
FV_API const fv_kernel *fv_kernel_at(const char *backend, const char *op, int index);
/* FV_OK if the kernel accepts the inferred node; otherwise fv_last_error() says why not. */
FV_API fv_status fv_kernel_accepts(const fv_kernel *kernel, const fv_node *node);

FV_END_DECLS
#endif
