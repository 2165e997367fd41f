// A batch of products of m × K by K × N, read straight from where the operands lie.
//
// A work-item keeps ROWS × WIDTH results in registers. A group is LANES items side by side, TEAMS of
// those one above the other, and SLICES of all that, which each take a share of K and then add up in
// local memory. Slices give a card enough items when the product has few results; a CPU takes one
// slice and wide vectors. Any further items of the group only help to add up.
//
// WIDTH divides N, and is 1 unless the right side's rows are contiguous. An item takes RUN values of
// k at a time: 4 where the left side's rows are aligned, and otherwise 1.

#if WIDTH == 1 || RIGHT_ALIGNED
#define LOAD(pointer) LOAD_VECTOR(RIGHT_SPACE, pointer)
#else
#define LOAD(pointer) LOAD_UNALIGNED(WIDTH, pointer)
#endif

// A left side of several runs is not evenly spaced along K, so each turn finds its own place.
#define LEFT_OFFSET(k) LEFT_AT((k) + (HAS_RUNS ? slice * RUN : 0))

#if RUN == 4
#define ADVANCE(k)                                                                   \
    {                                                                                \
        vector_t b[4];                                                               \
        EACH(at, 4) b[at] = LOAD(right + ((k) + at) * RIGHT_DOWN);                   \
        EACH(r, ROWS) {                                                              \
            const real4 a = LOAD_FOUR(LEFT_SPACE, left[r] + LEFT_OFFSET(k));                  \
            sums[r] += a.x * b[0], sums[r] += a.y * b[1];                            \
            sums[r] += a.z * b[2], sums[r] += a.w * b[3];                            \
        }                                                                            \
    }
#else
#define ADVANCE(k)                                                             \
    {                                                                          \
        const vector_t b = LOAD(right + (k) * RIGHT_DOWN);                     \
        EACH(r, ROWS) sums[r] += LOAD_ONE(left[r] + LEFT_OFFSET(k)) * b;    \
    }
#endif

#define HEIGHT (TEAMS * ROWS)
#define BREADTH (LANES * WIDTH)
#define GROUPS_ACROSS ((N + BREADTH - 1) / BREADTH)
#define WHOLE_TURNS (K / (SLICES * RUN))

void finish_vector(BUFFERS(), index_t row, index_t column, vector_t heads) {
#if WIDTH == 1
    finish(PASS, row, column, heads);
#elif WIDTH == 4
    finish_four(PASS, row, column, N, heads);
#else
    real each[WIDTH];
    JOINED(vstore, WIDTH)(heads, 0, each);
    for (uint c = 0; c < WIDTH; c++) finish(PASS, row, column + c, each[c]);
#endif
}

void work(BUFFERS(), index_t rows, index_t group, __local real *shared) {
    const band_t band = band_of(PASS, rows, group / GROUPS_ACROSS, HEIGHT);
    const index_t batch = band.batch, top = band.top, m = band.m;
    if (IS_EMPTY(band)) return;
    const index_t first_column = group % GROUPS_ACROSS * BREADTH;
    const uint item = get_local_id(0), lane = item % LANES;
    const uint team = item / LANES % TEAMS, slice = item / (LANES * TEAMS);
    const index_t column = first_column + lane * WIDTH;
    __local vector_t *partials = (__local vector_t *)shared;

    if (LANES * TEAMS * SLICES == GROUP || slice < SLICES) {
        // Past an edge, an item reads the last row or column again and stores nothing.
        RIGHT_SPACE const STORED *right = RIGHT + RIGHT_START(batch) + slice * RUN * RIGHT_DOWN +
                                         min(column, (index_t)(N - WIDTH)) * RIGHT_ACROSS;
        LEFT_SPACE const STORED *left[ROWS];
        vector_t sums[ROWS];
        EACH(r, ROWS) {
            const index_t row = top + r * TEAMS + team;
            left[r] = LEFT + LEFT_ROW(band, WHOLE_ROWS ? row : min(row, m - 1)) +
                      (HAS_RUNS ? 0 : slice * RUN * LEFT_ACROSS);
            sums[r] = 0.0f;
        }
        UNROLL_BY(UNROLL)
        for (index_t turn = 0; turn < WHOLE_TURNS; turn++) ADVANCE(turn * (SLICES * RUN))
        if (K % (SLICES * RUN) != 0 && slice * RUN < K % (SLICES * RUN))
            ADVANCE((index_t)WHOLE_TURNS * (SLICES * RUN))

        // A test around each wide vector's store makes so many paths that PoCL 7 takes minutes to
        // compile them. So a whole tile has no tests, and a ragged one stops at its edge.
#if WIDTH > 4 && ROWS > 1 && SLICES == 1
        if (top + HEIGHT <= m && column < N) {
            EACH(r, ROWS) finish_vector(PASS, STAGE_ROW(band, top + r * TEAMS + team), column, sums[r]);
            return;
        }
#endif
        EACH(r, ROWS) {
            const index_t row = top + r * TEAMS + team;
            if (SLICES > 1)
                partials[((slice * ROWS + r) * TEAMS + team) * LANES + lane] = sums[r];
            else if (row < m && column < N)
                finish_vector(PASS, STAGE_ROW(band, row), column, sums[r]);
            else if (WIDTH > 4)
                break;
        }
    }

#if SLICES > 1
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint turn = 0; turn < HEIGHT * BREADTH; turn += GROUP) {
        const uint at = turn + item;
        const index_t row = top + at / BREADTH, column = first_column + at % BREADTH;
        if (at < HEIGHT * BREADTH && row < m && column < N) {
            real sum = 0.0f;
            for (uint s = 0; s < SLICES; s++) sum += shared[s * HEIGHT * BREADTH + at];
            finish(PASS, STAGE_ROW(band, row), column, sum);
        }
    }
#endif
}
