/* fovea backends. */
#include "commands.h"

#include <fovea/files.h>

/* A backend without a driver is listed with no devices and the reason. */
static json_t *describe_backend(const char *name, bool prints) {
    json_t *entry = json_pack("{so}", "name", json_of_text(name)), *devices = put_array(entry, "devices");
    int count = 0;
    if (fv_backend_device_count(name, &count) != FV_OK) {
        put(entry, "problem", json_of_text(fv_last_error()));
        if (prints) printf("%-12s no device: %s\n", name, fv_last_error());
        return entry;
    }
    if (prints && !count) printf("%-12s no device\n", name);
    for (int i = 0; i < count; i++) {
        const char *device = fv_backend_device_name(name, i);
        append(devices, json_of_text(device));
        fv_text option = {""};
        extend(&option, "%s:%d", name, i);
        if (prints) printf("%-12s %s\n", option.text, device ? device : "");
    }
    return entry;
}

static json_t *describe_formats(const char *plugin, bool prints) {
    json_t *entry = json_pack("{so}", "name", json_of_text(plugin));
    const bool loads = fv_format_plugin_load(plugin) == FV_OK;
    if (!loads) put(entry, "problem", json_of_text(fv_last_error()));
    if (prints) printf("%-12s %s%s\n", plugin, loads ? "files" : "no files: ", loads ? "" : fv_last_error());
    return entry;
}

fv_status command_backends(const arguments *args, json_t *result) {
    json_t *backends = put_array(result, "backends"), *problems = put_array(result, "problems");
    for (int i = 0; fv_backend_name(i); i++) append(backends, describe_backend(fv_backend_name(i), !args->json));
    json_t *formats = put_array(result, "formats");
    for (int i = 0; fv_format_plugin_name(i); i++)
        append(formats, describe_formats(fv_format_plugin_name(i), !args->json));
    for (int i = 0; fv_plugin_problem(i); i++) {
        append(problems, json_of_text(fv_plugin_problem(i)));
        notice("%s", fv_plugin_problem(i));
    }
    return FV_OK;
}
