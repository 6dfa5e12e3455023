/* Limits on memory, read from trees of files like those that hosts and containers show. */
#include "platform/machine.h"
#include "core/formats/support/files.h"
#include "platform/linux/cgroup.h"

#include <stdio.h>
#include <sys/stat.h>

SUITE_IN_FOLDER(machine);

#define OTHER_MOUNTS "1 0 8:1 / / rw - ext4 /dev/sda1 rw\nnonsense\n"
#define UNIFIED(top, point) "30 1 0:26 " top " " point " rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define LEGACY(top, point, controllers) "31 1 0:27 " top " " point " rw - cgroup cgroup rw," controllers "\n"

static void put(const char *path, const char *text) {
    char folder[256];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
    write_file(path, text, strlen(text));
}

static uint64_t limit_with(const char *groups, const char *mounts) {
    put("proc/self/cgroup", groups);
    put("proc/self/mountinfo", mounts);
    return fv_cgroup_memory(".");
}

Test(machine, takes_the_least_limit_on_the_way_up) {
    const char *mounts = OTHER_MOUNTS UNIFIED("/", "/sys/fs/cgroup");
    put("sys/fs/cgroup/a/memory.max", "3000\n");
    put("sys/fs/cgroup/a/b/memory.max", "max\n");
    put("sys/fs/cgroup/a/b/loose/memory.max", "5000\n");
    put("sys/fs/cgroup/a/b/tight:1/memory.max", "2000\n");
    cr_assert(limit_with("0::/a/b/loose\n", mounts) == 3000);
    cr_assert(limit_with("0::/a/b/tight:1\n", mounts) == 2000);
    cr_assert(limit_with("0::/\n", mounts) == UINT64_MAX);
    put("sys/fs/cgroup/memory.max", "1000\n");
    cr_assert(limit_with("0::/\n", mounts) == 1000);
}

Test(machine, reads_version_1_beside_version_2) {
    const char *mounts =
        LEGACY("/", "/cg/cpu", "cpu,cpuacct") LEGACY("/", "/cg/memory", "blkio,memory") UNIFIED("/", "/cg/unified");
    put("cg/cpu/job/memory.limit_in_bytes", "1\n");
    put("cg/memory/other/memory.limit_in_bytes", "2\n");
    put("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("cg/memory/job/memory.limit_in_bytes", "4000\n");
    cr_assert(limit_with("5:cpu,cpuacct:/other\n4:blkio,memory:/job/step\n0::/other\n", mounts) == 4000);
}

Test(machine, follows_a_mount_of_part_of_the_hierarchy) {
    const char *mounts = LEGACY("/pod\\0401", "/my\\040groups", "memory");
    put("my groups/memory.limit_in_bytes", "7000\n");
    put("my groups/inner/memory.limit_in_bytes", "6000\n");
    cr_assert(limit_with("4:memory:/pod 1\n", mounts) == 7000);
    cr_assert(limit_with("4:memory:/pod 1/inner\n", mounts) == 6000);
    cr_assert(limit_with("4:memory:/pod 12/inner\n", mounts) == 7000);
}

Test(machine, has_no_limit_without_cgroups) {
    cr_assert(fv_cgroup_memory(".") == UINT64_MAX);
    cr_assert(limit_with("", OTHER_MOUNTS) == UINT64_MAX);
    cr_assert(fv_machine_memory() > 0 && fv_machine_memory() <= fv_cgroup_memory(""));
}
