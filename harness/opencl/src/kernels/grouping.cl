// Sorts `count` ids by which of MATRICES they choose, with a work-group for each matrix. It writes where
// that matrix's ids start, and their positions. Their order within it may vary, and changes no result.

#define ID(at) ((index_t)clamp(IDS[at], 0L, (long)MATRICES - 1))

void work(BUFFERS(), index_t count, index_t matrix, __local real *shared) {
    const uint item = get_local_id(0);
    __local uint *start = (__local uint *)shared, *taken = start + 1;
    if (item == 0) *start = 0, *taken = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint earlier = 0, own = 0;
    UNROLL_BY(8)
    for (index_t base = 0; base < count; base += GROUP) {
        const index_t id = ID(min(base + item, count - 1));
        earlier += (base + item < count) & (id < matrix);
        own += (base + item < count) & (id == matrix);
    }
    atomic_add(start, earlier);
    index_t next = atomic_add(taken, own);
    barrier(CLK_LOCAL_MEM_FENCE);

    next += MATRICES + 1 + *start;
    UNROLL_BY(8)
    for (index_t base = 0; base < count; base += GROUP)
        if ((ID(min(base + item, count - 1)) == matrix) & (base + item < count)) out[next++] = base + item;
    if (item == 0) out[matrix] = *start;
    if (item == 0 && matrix == 0) out[MATRICES] = count;
}
