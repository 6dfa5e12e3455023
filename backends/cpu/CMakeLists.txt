file(GLOB_RECURSE reference CONFIGURE_DEPENDS reference/*.c)
fovea_plugin(cpu plugin.c ${reference})
