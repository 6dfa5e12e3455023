#include "backend.h"

FV_PLUGIN(registrar) { return gpu_register(registrar, GPU_BACKEND(vulkan)); }
