/* Two threads change one graph, which the headers forbid. It exits with 0 without a sanitizer. */
#include <fovea/fovea.h>
#include <pthread.h>

static void *clear(void *graph) {
    fv_graph_clear_status(graph);
    return NULL;
}

int main(void) {
    fv_graph *graph = fv_graph_create();
    pthread_t other;
    if (!graph || pthread_create(&other, NULL, clear, graph)) return 0;
    clear(graph);
    pthread_join(other, NULL);
    fv_graph_destroy(graph);
    return 0;
}
