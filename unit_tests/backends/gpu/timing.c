/* A device that the table of times does not describe times its tiles, once. */
#include "cases.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static struct stat find_entry(const char *folder) {
    char pattern[256];
    glob_t found;
    struct stat facts;
    (void)snprintf(pattern, sizeof pattern, "%s/fovea/tiles-*", folder);
    cr_assert(glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1 && stat(found.gl_pathv[0], &facts) == 0);
    globfree(&found);
    return facts;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

Test(timing, of_tiles_is_done_once_and_gives_sound_choices) {
    uint64_t seed = 7;
    char folder[] = "/tmp/fovea-timing-XXXXXX";
    cr_assert(mkdtemp(folder));
    setenv("XDG_CACHE_HOME", folder, 1);
    setenv("FOVEA_GPU_TIMING", "1", 1);
    fv_graph *g = fv_graph_create();
    expect(g, fv_matmul(g, given(g, FV_F32, FV_SHAPE(1, 512)), random_constant(g, &seed, FV_F32, FV_SHAPE(512, 32))));
    cr_assert_eq(count_steps(g, FV_FP32, " 128x128"), 0);
    const struct stat first = find_entry(folder);
    check_cases(g, 1e-5);
    cr_assert_eq(find_entry(folder).st_ino, first.st_ino);
    cr_assert_eq(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}
