#include "progress.h"
#include "text.h"

#include <fovea/platform.h>

enum { BAR_WIDTH = 30, FIRST_DRAWING_MS = 250, REDRAWING_MS = 100 };

static struct {
    const char *activity; /* NULL while nothing is to be drawn */
    double start, next_drawing;
    bool drawn;
} bar;

void progress_begin(const char *activity) {
    bar.activity = fv_is_terminal(stderr) ? activity : NULL;
    bar.start = now_ms();
    bar.next_drawing = bar.start + FIRST_DRAWING_MS;
}

void progress_show(double done) {
    if (!bar.activity || done <= 0) return;
    const double now = now_ms();
    if (now < bar.next_drawing) return;
    bar.next_drawing = now + REDRAWING_MS;
    bar.drawn = true;

    char cells[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++) cells[i] = i < done * BAR_WIDTH ? '#' : '-';
    const double left = done < 1 ? (now - bar.start) * (1 - done) / done : 0;
    fprintf(stderr, "\r%s [%s] %3.0f%%  %s left\033[K", bar.activity, cells, 100 * done, duration_text(left).text);
}

void progress_end(void) {
    if (bar.drawn) fputs("\r\033[K", stderr);
    bar.activity = NULL;
    bar.drawn = false;
}
