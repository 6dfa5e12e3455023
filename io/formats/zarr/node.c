#include "node.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

fv_status join_path(char path[FV_PATH_SIZE], const char *folder, const char *name) {
    FV_REQUIRE(snprintf(path, FV_PATH_SIZE, "%s%s%s", folder, *name ? "/" : "", name) < FV_PATH_SIZE,
               "the path of '%s' is too long", name);
    return FV_OK;
}

bool has_string(const json_t *object, const char *key, const char *wanted) {
    const char *string = string_at(object, key);
    return string && !strcmp(string, wanted);
}

json_t *json_of_real(double value) {
    return isfinite(value) ? json_real(value)
                           : json_string(isnan(value) ? "NaN"
                                         : value > 0  ? "Infinity"
                                                      : "-Infinity");
}

bool real_of_json(const json_t *json, double *value) {
    *value = json_number_value(json);
    return json_is_number(json) || reals_of(json_string_value(json), value, 1);
}

/* Python writes NaN and Infinity bare, though JSON has neither. */
static void quote_constants(const char *source, text *quoted) {
    static const char *const constants[] = {"NaN", "Infinity", "-Infinity"};
    bool in_string = false;
    for (size_t length; *source; source += length) {
        bool is_constant = false;
        length = in_string && source[0] == '\\' && source[1] ? 2 : 1;
        for (size_t i = 0; i < FV_COUNT(constants) && !in_string && !is_constant; i++)
            if ((is_constant = starts_with(source, constants[i]))) length = strlen(constants[i]);
        text_append(quoted, "\"", is_constant);
        text_append(quoted, source, length);
        text_append(quoted, "\"", is_constant);
        in_string ^= *source == '"';
    }
}

static fv_status parse(const char *source, const char *path, json_t **json) {
    text quoted = {0};
    json_error_t error;
    quote_constants(source, &quoted);
    *json = json_loadb(quoted.data ? quoted.data : "", quoted.size, 0, &error);
    if (!*json && json_error_code(&error) == json_error_numeric_overflow)
        *json = json_loadb(quoted.data, quoted.size, JSON_DECODE_INT_AS_REAL, &error);
    free(quoted.data);
    FV_TRY(text_status(&quoted));
    FV_REQUIRE(*json, "'%s' is damaged: %s", path, error.text);
    return FV_OK;
}

/* Leaves NULL if there is no such file. */
static fv_status load(const char *folder, const char *name, json_t **json) {
    char path[FV_PATH_SIZE], *source = NULL;
    FV_TRY(join_path(path, folder, name));
    fv_status status = read_text_file(path, &source);
    if (status == FV_OK && source) status = parse(source, path, json);
    free(source);
    return status;
}

static bool stays_inside(const char *name) {
    for (const char *part = name; *part; part += strcspn(part, "/\\"), part += *part != 0)
        if (starts_with(part, "..") && strcspn(part, "/\\") == 2) return false;
    return !fv_path_is_absolute(name) && !strchr(name, ':');
}

fv_status node_load(zarr_node *self, const char *folder, const char *name) {
    FV_REQUIRE(stays_inside(name), "it names '%s', which is not inside it", name);
    FV_TRY(join_path(self->folder, folder, name));
    FV_TRY(load(self->folder, "zarr.json", &self->metadata));
    if (self->metadata) {
        self->version = 3;
        self->is_array = has_string(self->metadata, "node_type", "array");
        self->attributes = json_incref(json_object_get(self->metadata, "attributes"));
    } else {
        FV_TRY(load(self->folder, ".zarray", &self->metadata));
        self->is_array = self->metadata;
        if (!self->metadata) FV_TRY(load(self->folder, ".zgroup", &self->metadata));
        FV_TRY(load(self->folder, ".zattrs", &self->attributes));
        self->version = self->metadata ? 2 : 0;
    }
    const double version = json_number_value(json_object_get(self->metadata, "zarr_format"));
    FV_REQUIRE(version == self->version, "version %g of Zarr is not supported", version);
    return FV_OK;
}

fv_status create_file(const char *path, int *descriptor) {
    char folder[FV_PATH_SIZE];
    snprintf(folder, sizeof folder, "%.*s", (int)fv_folder_length(path) - 1, path);
    if (fv_path_facts(folder).kind != FV_PATH_FOLDER) FV_TRY(fv_make_folders(folder, false));
    return fv_open_descriptor(path, O_WRONLY | O_CREAT | O_TRUNC, descriptor);
}

fv_status write_file(const char *path, const void *bytes, size_t size) {
    int descriptor;
    FV_TRY(create_file(path, &descriptor));
    const fv_status status = fv_write_at(descriptor, path, bytes, size, 0);
    fv_close_descriptor(descriptor);
    return status;
}

fv_status replace_file(const char *path, const void *bytes, size_t size) {
    char name[FV_PATH_SIZE + 8];
    snprintf(name, sizeof name, "%s.part", path);
    FV_TRY(write_file(name, bytes, size));
    return fv_rename_path(name, path);
}

static int append_json(const char *bytes, size_t size, void *document) {
    text_append(document, bytes, size);
    return 0;
}

fv_status json_to_text(const json_t *json, text *document) {
    const bool failed = json_dump_callback(json, append_json, document, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    return failed ? fv_out_of_memory() : text_status(document);
}

static fv_status save(const char *folder, const char *name, const json_t *json) {
    char path[FV_PATH_SIZE];
    FV_TRY(join_path(path, folder, name));
    text document = {0};
    fv_status status = json_to_text(json, &document);
    if (status == FV_OK) status = replace_file(path, document.data, document.size);
    free(document.data);
    return status;
}

fv_status node_save(const zarr_node *self) {
    if (json_object_set_new(self->metadata, "zarr_format", json_integer(self->version))) return fv_out_of_memory();
    if (self->version == 2) {
        if (json_object_size(self->attributes)) FV_TRY(save(self->folder, ".zattrs", self->attributes));
        return save(self->folder, self->is_array ? ".zarray" : ".zgroup", self->metadata);
    }
    if (json_object_set_new(self->metadata, "node_type", json_string(self->is_array ? "array" : "group")) ||
        json_object_set(self->metadata, "attributes", self->attributes))
        return fv_out_of_memory();
    return save(self->folder, "zarr.json", self->metadata);
}

void node_clear(zarr_node *self) {
    json_decref(self->metadata);
    json_decref(self->attributes);
    *self = (zarr_node){0};
}
