/* /proc/self/cgroup names the process's group in each hierarchy, and /proc/self/mountinfo says where that is seen. */
#include "platform/linux/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 2 * PATH_MAX };

static uint64_t lesser(uint64_t a, uint64_t b) { return a < b ? a : b; }

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

static bool lists_memory(char *names) {
    while (names)
        if (!strcmp(strsep(&names, ","), "memory")) return true;
    return false;
}

/* Lines are "ID:CONTROLLERS:GROUP", where version 2 has no controllers. */
static bool find_group(const char *root, int version, char group[PATH_MAX]) {
    FILE *file = open_in(root, "proc/self/cgroup");
    char line[PATH_MAX];
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        found = rest && (version == 2 ? !*controllers : lists_memory(controllers));
        if (found) snprintf(group, PATH_MAX, "%s", strsep(&rest, "\n"));
    }
    if (file) fclose(file);
    return found;
}

/* A file that is missing, or that says "max", sets no limit. */
static uint64_t read_limit(const char *folder, const char *name) {
    FILE *file = open_in(folder, name);
    char text[32];
    const uint64_t limit = file && fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
    if (file) fclose(file);
    return limit ? limit : UINT64_MAX;
}

/* The mount at `point` shows the group `top` and those below it. A group outside it is held to the top's limit. */
static uint64_t limit_under(const char *root, const char *point, const char *top, int version) {
    char group[PATH_MAX], folder[PATH_MAX];
    if (!find_group(root, version, group)) return UINT64_MAX;
    const size_t hidden = strcmp(top, "/") ? strlen(top) : 0;
    const char *below = !strncmp(group, top, hidden) && group[hidden] == '/' ? group + hidden : "";
    if (snprintf(folder, sizeof folder, "%s%s%s", root, point, below) >= PATH_MAX) return UINT64_MAX;
    uint64_t limit = UINT64_MAX;
    for (char *const path = folder + strlen(root) + strlen(point);; *strrchr(path, '/') = '\0') {
        limit = lesser(limit, read_limit(folder, version == 2 ? "memory.max" : "memory.limit_in_bytes"));
        if (!*path) return limit;
    }
}

/* Mounts spell a space or a backslash as a backslash and three octal digits. */
static char *unescaped(char *text) {
    for (char *at = text; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        *at = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + at[3] - '0');
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
    return text;
}

/* "ID PARENT DEVICE TOP POINT ... - TYPE SOURCE OPTIONS" */
static uint64_t limit_of_mount(const char *root, char *line) {
    char *fields[5], *rest = line;
    for (int i = 0; i < 5; i++) fields[i] = strsep(&rest, " ");
    char *type = rest ? strstr(rest, " - cgroup") : NULL;
    if (!type) return UINT64_MAX;
    const int version = strncmp(type, " - cgroup2 ", strlen(" - cgroup2 ")) ? 1 : 2;
    if (version == 1 && !lists_memory(strrchr(strsep(&type, "\n"), ' ') + 1)) return UINT64_MAX;
    return limit_under(root, unescaped(fields[4]), unescaped(fields[3]), version);
}

uint64_t fv_cgroup_memory(const char *root) {
    FILE *file = open_in(root, "proc/self/mountinfo");
    char line[LONGEST_LINE];
    uint64_t limit = UINT64_MAX;
    while (file && fgets(line, sizeof line, file)) limit = lesser(limit, limit_of_mount(root, line));
    if (file) fclose(file);
    return limit;
}
