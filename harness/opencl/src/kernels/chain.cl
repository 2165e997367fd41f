// A whole program as one kernel. Each work-group takes a few rows of the batch through every stage,
// so nothing between the stages costs a launch, and most of it stays in local memory.

// The work-group does all of a stage's groups in turn.
#define STAGE(groups, call)                                        \
    for (index_t group = 0; group < (groups); group++) {           \
        call;                                                      \
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);       \
    }

__kernel __attribute__((reqd_work_group_size(CHAIN_GROUP, 1, 1)))
void KERNEL(CHAIN_BUFFERS, const ulong size, const ulong first_group) {
    const ulong tile = first_group + get_group_id(0);
    __local real4 shared[CHAIN_SHARED / 4];
    HOMES
    STAGES
}
