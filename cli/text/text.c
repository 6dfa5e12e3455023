#include "text.h"

#include <ctype.h>
#include <stdarg.h>

void extend(fv_text *phrase, const char *format, ...) {
    const size_t length = strlen(phrase->text);
    va_list values;
    va_start(values, format);
    vsnprintf(phrase->text + length, sizeof phrase->text - length, format, values);
    va_end(values);
}

static fv_text scaled_text(double amount, double step, const char *const units[6]) {
    int power = 0;
    for (; amount >= step && power < 5; power++) amount /= step;
    fv_text phrase = {""};
    extend(&phrase, "%.*f%s", power > 0, amount, units[power]);
    return phrase;
}

fv_text bytes_text(uint64_t bytes) {
    return scaled_text((double)bytes, 1024, (const char *[]){" B", " KiB", " MiB", " GiB", " TiB", " PiB"});
}

fv_text amount_text(double amount) {
    return scaled_text(amount, 1000, (const char *[]){"", " k", " M", " G", " T", " P"});
}

fv_text duration_text(double milliseconds) {
    const int64_t seconds = (int64_t)(milliseconds / 1000);
    fv_text phrase = {""};
    if (seconds >= 3600)
        extend(&phrase, "%" PRId64 " h %" PRId64 " min", seconds / 3600, seconds / 60 % 60);
    else if (seconds >= 60)
        extend(&phrase, "%" PRId64 " min %" PRId64 " s", seconds / 60, seconds % 60);
    else if (seconds >= 1)
        extend(&phrase, "%.1f s", milliseconds / 1000);
    else
        extend(&phrase, "%.*f ms", milliseconds < 10 ? 3 : 1, milliseconds);
    return phrase;
}

/* The bytes in the character that starts the text, or 0 if that is not UTF-8 by RFC 3629. */
static int character_length(const unsigned char *text) {
    static const uint32_t least[] = {[2] = 0x80, 0x800, 0x10000};
    if (*text < 0x80) return 1;
    const int length = *text < 0xC0 || *text >= 0xF8 ? 0 : 2 + (*text >= 0xE0) + (*text >= 0xF0);
    uint32_t code = *text & 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3F);
    }
    return code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? 0 : length;
}

char *spell(const char *text, spelling how) {
    char *spelt = allocate(strlen(text) + 1, strlen("\\xNN")), *end = spelt;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const int length = character_length(at);
        if (!length || (iscntrl(*at) && how != KEEP_CONTROLS && (how == ONE_LINE || *at != '\n'))) {
            end += snprintf(end, sizeof "\\xNN", "\\x%02x", *at++);
        } else {
            end = mempcpy(end, at, (size_t)length);
            at += length;
        }
    }
    return spelt;
}

fv_text name_text(const char *name) {
    fv_text phrase = {""};
    char *spelt = spell(name, ONE_LINE);
    int length = (int)strnlen(spelt, sizeof phrase.text - sizeof "...");
    while ((spelt[length] & 0xC0) == 0x80) length--;
    extend(&phrase, "%.*s%s", length, spelt, spelt[length] ? "..." : "");
    free(spelt);
    return phrase;
}

void notice(const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *text = format_values(format, values), *spelt = spell(text, KEEP_NEWLINES);
    va_end(values);
    fprintf(stderr, "fovea: %s\n", spelt);
    free(spelt);
    free(text);
}

table table_create(const char *headings) {
    table rows = {0};
    while (*headings) {
        const bool right = *headings == '>';
        const int length = (int)strcspn(headings, "\t");
        rows.right_aligned[rows.columns++] = right;
        table_add(&rows, "%.*s", length - right, headings + right);
        headings += length + (headings[length] == '\t');
    }
    return rows;
}

void table_add(table *rows, const char *format, ...) {
    if (rows->count == rows->capacity) {
        rows->capacity = 2 * rows->capacity + 64;
        char **cells = allocate(rows->capacity, sizeof *cells);
        if (rows->count) memcpy(cells, rows->cells, rows->count * sizeof *cells);
        free(rows->cells);
        rows->cells = cells;
    }
    fv_text cell;
    va_list values;
    va_start(values, format);
    vsnprintf(cell.text, sizeof cell.text, format, values);
    va_end(values);
    rows->cells[rows->count++] = format_text("%s", name_text(cell.text).text);
}

/* In UTF-8 characters. */
static int64_t width_of(const char *text) {
    int64_t width = 0;
    for (; *text; text++) width += (*text & 0xC0) != 0x80;
    return width;
}

void table_finish(table *rows) {
    const size_t columns = (size_t)rows->columns;
    int64_t widths[MOST_COLUMNS] = {0};
    for (size_t i = 0; i < rows->count; i++)
        widths[i % columns] = fv_max(widths[i % columns], width_of(rows->cells[i]));

    int blanks = 0; /* held back, so that no line ends in any */
    for (size_t i = 0; i < rows->count; i++) {
        const size_t column = i % columns;
        const int slack = (int)(widths[column] - width_of(rows->cells[i]));
        if (rows->right_aligned[column]) blanks += slack;
        if (*rows->cells[i]) {
            printf("%*s%s", blanks, "", rows->cells[i]);
            blanks = 0;
        }
        blanks += 2 + (rows->right_aligned[column] ? 0 : slack);
        if (column == columns - 1) {
            putchar('\n');
            blanks = 0;
        }
        free(rows->cells[i]);
    }
    free(rows->cells);
}
