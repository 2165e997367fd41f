// Stages that do not wait for each other, as one kernel. The work-groups are numbered through all of
// them, and each does its share of one: a single stage, or a run of them on the same cells.

#define RUN_UNTIL(end, calls)   \
    if (group < (end)) {        \
        group -= start;         \
        calls;                  \
        return;                 \
    }                           \
    start = (end);

__kernel __attribute__((reqd_work_group_size(WAVE_GROUP, 1, 1)))
void KERNEL(WAVE_PARAMETERS, const ulong size, const ulong first_group) {
    __local real4 all_shared[WAVE_SHARED / 4] CACHE_LINE_ALIGNED;
    __local real *shared = (__local real *)all_shared;
    index_t group = (index_t)first_group + get_group_id(0), start = 0;
    RUNS_IN_TURN
}
