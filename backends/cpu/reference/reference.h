/* Plain kernels, written to be read. They are the backend "reference", and the lowest-priority kernels of "cpu".
 * They use no context. A file defines one family, and its folder's list.h names it with a line FAMILY(name). */
#ifndef FOVEA_CPU_REFERENCE_H
#define FOVEA_CPU_REFERENCE_H

#include <fovea/plugin.h>

/* KERNELS(name, {.op = "Relu", .run = relu}, {...}) */
#define KERNELS(family, ...) const fv_kernel reference_##family[] = {__VA_ARGS__, {0}}

/* Registers them all for `backend`, at priority 0. */
fv_status reference_register(fv_registrar *registrar, const char *backend);

#endif
