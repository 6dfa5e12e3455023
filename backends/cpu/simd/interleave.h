/* Included first, it has GCC weave the independent chains of an unrolled loop together. */
#pragma once

#ifndef __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif
