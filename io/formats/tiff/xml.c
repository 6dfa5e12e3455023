#include "xml.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

typedef struct builder {
    xml *root, *open;
    bool failed;
} builder;

/* An element and its strings are one allocation. */
static xml *create_element(const char *name, const char **attributes) {
    size_t count = 0, bytes = strlen(name) + 1;
    for (; attributes[count]; count++) bytes += strlen(attributes[count]) + 1;
    xml *element = calloc(1, sizeof *element + (count + 1) * sizeof(char *) + bytes);
    if (!element) return NULL;
    char *strings = (char *)(element->attributes + count + 1);
    for (size_t i = 0; i < count; i++) {
        element->attributes[i] = strings;
        strings = stpcpy(strings, attributes[i]) + 1;
    }
    element->name = memcpy(strings, name, strlen(name) + 1);
    return element;
}

static void on_start(void *user, const char *name, const char **attributes) {
    builder *self = user;
    const char *colon = strchr(name, ':');
    xml *parent = self->open, *element = self->failed ? NULL : create_element(colon ? colon + 1 : name, attributes);
    self->failed = !element;
    if (!element) return;
    *(!parent ? &self->root : parent->last ? &parent->last->next : &parent->first) = element;
    if (parent) parent->last = element;
    element->parent = parent;
    self->open = element;
}

static void on_end(void *user, const char *name) {
    (void)name;
    builder *self = user;
    if (!self->failed) self->open = self->open->parent;
}

static void on_content(void *user, const char *bytes, int size) {
    builder *self = user;
    if (self->failed || self->open->first) return;
    text_append(&self->open->content, bytes, (size_t)size);
    self->failed = self->open->content.failed;
}

/* A NULL encoding is the one that the text declares, or else UTF-8. */
static enum XML_Error parse_as(const char *source, const char *encoding, xml **root) {
    builder self = {0};
    XML_Parser parser = XML_ParserCreate(encoding);
    if (!parser) return XML_ERROR_NO_MEMORY;
    XML_SetUserData(parser, &self);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_content);
    XML_Parse(parser, source, (int)strnlen(source, INT32_MAX), true);
    const enum XML_Error error = self.failed ? XML_ERROR_NO_MEMORY : XML_GetErrorCode(parser);
    XML_ParserFree(parser);
    xml_free(*root);
    *root = self.root;
    return error;
}

/* Many programs write Latin-1, whatever they declare. */
fv_status xml_parse(const char *source, const char *what, xml **root) {
    source += strspn(source, " \t\r\n");
    enum XML_Error error = parse_as(source, NULL, root);
    if (error == XML_ERROR_INVALID_TOKEN) error = parse_as(source, "ISO-8859-1", root);
    if (error == XML_ERROR_NO_MEMORY) return fv_out_of_memory();
    FV_REQUIRE(!error, "%s is damaged: %s", what, XML_ErrorString(error));
    return FV_OK;
}

/* Without recursion, since a file chooses the depth. */
void xml_free(xml *root) {
    for (xml *element = root, *next; element; element = next) {
        if (element->first) element->last->next = element->next;
        next = element->first ? element->first : element->next;
        free(element->content.data);
        free(element);
    }
}

static const xml *first_named(const xml *element, const char *name) {
    while (element && strcmp(element->name, name) != 0) element = element->next;
    return element;
}

const xml *xml_child(const xml *parent, const char *name) { return parent ? first_named(parent->first, name) : NULL; }
const xml *xml_next(const xml *element) { return element ? first_named(element->next, element->name) : NULL; }
const char *xml_content(const xml *element) { return element ? element->content.data : NULL; }

const char *xml_attribute(const xml *element, const char *name) {
    for (size_t i = 0; element && element->attributes[i]; i += 2)
        if (!strcmp(element->attributes[i], name)) return element->attributes[i + 1];
    return NULL;
}

/* A byte that starts no character of UTF-8 is taken as Latin-1. */
static uint32_t next_character(const uint8_t **bytes) {
    const uint8_t *at = (*bytes)++;
    const int more = *at >= 0xF0 ? 3 : *at >= 0xE0 ? 2 : *at >= 0xC0;
    uint32_t character = more ? *at & (0x3FU >> more) : *at;
    for (int i = 1; i <= more; i++) {
        if ((at[i] & 0xC0) != 0x80) return *at;
        character = character << 6 | (at[i] & 0x3F);
    }
    *bytes += more;
    return character;
}

void xml_escape(text *document, const char *string) {
    static const char special[] = "<>&\"", *const entities[] = {"lt", "gt", "amp", "quot"};
    for (const uint8_t *at = (const uint8_t *)string; at && *at;) {
        const uint32_t c = next_character(&at);
        const bool is_plain = c >= ' ' && c <= '~';
        const bool is_allowed = c < ' ' ? c == '\t' || c == '\n' || c == '\r'
                                        : c < 0xD800 || (c >= 0xE000 && c < 0xFFFE) || (c > 0xFFFF && c <= 0x10FFFF);
        const char *found = is_plain ? strchr(special, (int)c) : NULL;
        if (found)
            text_print(document, "&%s;", entities[found - special]);
        else if (is_plain)
            text_append(document, &(char){(char)c}, 1);
        else
            text_print(document, "&#%u;", is_allowed ? (unsigned)c : 0xFFFD);
    }
}
