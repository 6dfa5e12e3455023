/* A thread's share of a line. It follows PARAMS, with a member `lines`, and SHARED, with float partial[THREADS]. */
#include "combine.h"

STRUCT(line_share) {
    int number;     /* of the part, below lines.count unless the thread is idle */
    int start;      /* the index of the line's element 0 */
    int first, end; /* the thread takes every `lanes`th position of these */
    int lane, gap;  /* threads of neighbouring lanes are `gap` apart */
    bool leads;     /* lane 0 of a part that exists */
};

/* Neighbouring threads read neighbouring elements: along the line if it is contiguous, and otherwise across. */
FUNCTION line_share share_of_line(CONTEXT) {
    int across = THREADS / p.lines.lanes;
    bool along = p.lines.inner == 1;
    line_share share;
    share.gap = along ? 1 : across;
    share.lane = along ? THREAD % p.lines.lanes : THREAD / across;
    share.number = FLAT_GROUP * across + (along ? THREAD / p.lines.lanes : THREAD % across);
    bool exists = share.number < p.lines.count;
    int row = exists ? share.number / p.lines.inner : 0;
    int begin = row % p.lines.parts * p.lines.chunk;
    share.start = row / p.lines.parts * p.lines.extent * p.lines.inner + share.number % p.lines.inner;
    share.first = begin + share.lane;
    share.end = exists ? min(begin + p.lines.chunk, p.lines.extent) : 0;
    share.leads = exists && share.lane == 0;
    return share;
}

#define EACH_POSITION(k, share) for (int k = share.first; k < share.end; k += p.lines.lanes)
#define ELEMENT(k, share) (share.start + (k)*p.lines.inner)

/* Every lane gets the result. */
FUNCTION float combine_lanes(CONTEXT, line_share share, int operation, float value) {
    LOCAL.partial[THREAD] = value;
    BARRIER();
    for (int span = p.lines.lanes / 2; span > 0; span /= 2) {
        if (share.lane < span)
            LOCAL.partial[THREAD] = combine(operation, LOCAL.partial[THREAD], LOCAL.partial[THREAD + span * share.gap]);
        BARRIER();
    }
    float result = LOCAL.partial[THREAD - share.lane * share.gap];
    BARRIER();
    return result;
}
