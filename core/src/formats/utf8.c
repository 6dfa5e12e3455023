#include "formats/utf8.h"

enum { ESCAPES = 0xdc00, LAST_POINT = 0x10ffff, REPLACEMENT = 0xfffd };

static int trailing_bytes(uint32_t point) { return (point >= 0x80) + (point >= 0x800) + (point >= 0x10000); }

char *fv_utf8_put(char *text, uint32_t point) {
    if (point > LAST_POINT) point = REPLACEMENT;
    int trailing = point >= ESCAPES + 0x80 && point <= ESCAPES + 0xff ? 0 : trailing_bytes(point);
    *text++ = (char)(uint8_t)(trailing ? 0xff80U >> trailing | point >> 6 * trailing : point);
    while (trailing--) *text++ = (char)(0x80 | (point >> 6 * trailing & 0x3f));
    return text;
}

uint32_t fv_utf8_take(const char **text) {
    const uint8_t *bytes = (const uint8_t *)(*text)++;
    if (*bytes < 0x80) return *bytes;
    const int trailing = (*bytes >= 0xc0) + (*bytes >= 0xe0) + (*bytes >= 0xf0);
    uint32_t point = *bytes & 0x7fU >> trailing;
    for (int i = 1; i <= trailing; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return ESCAPES + *bytes;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    if (!trailing || trailing != trailing_bytes(point) || point > LAST_POINT) return ESCAPES + *bytes;
    *text += trailing;
    return point;
}
