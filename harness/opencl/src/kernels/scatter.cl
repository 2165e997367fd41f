// Sends `count` rows of COLUMNS cells to the rows of `out` that IDS names. OpenCL has no atomic sum of
// floats, and one would add in another order each time. So each row of the table has one owner, which
// finds all that goes there. With BY_TABLE there is an owner for each row of the table. Otherwise there
// is one for each id, and only the last of equal ones acts.
//
// An owner is BLOCKS groups. An item keeps TURNS of its columns, LANES apart, and SLICES sets of items
// share the rows.

#define ID(at) ((index_t)clamp(IDS[at], 0L, (long)LAST_ROW))
#define SLICES (GROUP / LANES)
#define BLOCKS ((COLUMNS + LANES * TURNS - 1) / (LANES * TURNS))
#define COLUMN(turn) (first_column + (turn) * LANES)

void work(BUFFERS(), index_t count, index_t group, __local real *shared) {
    const uint item = get_local_id(0), slice = item / LANES;
    const index_t owner = group / BLOCKS;
    const index_t first_column = group % BLOCKS * (LANES * TURNS) + item % LANES;
    const index_t row = BY_TABLE ? owner : ID(owner);

    // One past the last of the ids that name this row.
    __local uint *latest = (__local uint *)(shared + GROUP);
    if (item == 0) *latest = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint own_latest = 0;
    for (index_t base = 0; base < count; base += GROUP) {
        const index_t at = min(base + item, count - 1);
        if (ID(at) == row) own_latest = at + 1;
    }
    if (own_latest > 0) atomic_max(latest, own_latest);
    barrier(CLK_LOCAL_MEM_FENCE);
    const index_t end = BY_TABLE || *latest == owner + 1 ? *latest : 0;

    real sums[TURNS];
#if ADDS
    // Each item tests 32 ids, and all then go through the bits that were set.
    __local uint *masks = (__local uint *)shared;
    EACH(turn, TURNS) sums[turn] = 0.0f;
    for (index_t base = 0; base < end; base += 32 * GROUP) {
        uint mask = 0;
        const uint bits = min((index_t)32, (end - base + GROUP - 1) / GROUP);
        for (uint bit = 0; bit < bits; bit++) {
            const index_t at = base + bit * GROUP + item;
            mask |= (uint)((at < end) & (ID(min(at, end - 1)) == row)) << bit;
        }
        masks[item] = mask;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint words = 0; words < GROUP; words += SLICES) {
            for (mask = masks[words + slice]; mask != 0; mask &= mask - 1) {
                const index_t at = base + (31 - clz(mask & -mask)) * GROUP + words + slice;
                EACH(turn, TURNS) sums[turn] += element(PASS, at, min(COLUMN(turn), (index_t)(COLUMNS - 1)));
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#if SLICES > 1
    shared[item] = sums[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice == 0)
        for (uint other = 1; other < SLICES; other++) sums[0] += shared[item + other * LANES];
#endif
#endif

    EACH(turn, TURNS) {
        if (end > 0 && slice == 0 && COLUMN(turn) < COLUMNS) {
            const index_t at = place(PASS, row, COLUMN(turn));
            out[at] = ADDS ? out[at] + sums[turn] : element(PASS, end - 1, COLUMN(turn));
        }
    }
}
