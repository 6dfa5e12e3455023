/* XML as a tree, from Expat, which follows no reference to another file. */
#ifndef TIFF_XML_H
#define TIFF_XML_H

#include "common/text.h"

typedef struct xml {
    struct xml *parent, *first, *last, *next;
    const char *name; /* without a prefix */
    text content;
    const char *attributes[]; /* names and values in turn, and then NULL */
} xml;

/* `what` names it in a message. The root starts NULL; free it even after a failure. */
fv_status xml_parse(const char *source, const char *what, xml **root);
void xml_free(xml *root);

/* All take NULL, and give it for what is absent. */
const xml *xml_child(const xml *parent, const char *name);
/* The next of the same name. */
const xml *xml_next(const xml *element);
const char *xml_attribute(const xml *element, const char *name);
const char *xml_content(const xml *element);

/* Appends it in ASCII, as content or as an attribute's value. */
void xml_escape(text *document, const char *string);

#endif
