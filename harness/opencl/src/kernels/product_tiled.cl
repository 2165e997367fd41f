// A batch of products of m × K by K × N, tiled through local memory and registers.
//
// A group owns TILE_ROWS × TILE_COLUMNS results, and walks K in steps of DEPTH. An item keeps
// ITEM_ROWS × ITEM_COLUMNS of them in registers, in blocks of 4 × 4 that are spread over the tile, so
// that neighbouring items read neighbouring float4s. While one step's operands are multiplied from
// one half of local memory, the next step's are fetched, and then put in the other half.
//
// Where a product has few tiles, SLICES sets of items share each step, and add up at the end.
// If POOL is not 1, only the largest of each POOL neighbouring results is finished.

#define DOWN (TILE_ROWS / ITEM_ROWS)
#define ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
#define BLOCKS (ITEM_COLUMNS / 4)
#define GROUPS_ACROSS ((N + TILE_COLUMNS - 1) / TILE_COLUMNS)

// Both operands lie in local memory with a line for each k. The padding spreads a line's transposed
// stores over the memory's banks, and keeps float4s aligned.
#define LEFT_PITCH (TILE_ROWS + 4)
#define RIGHT_PITCH (TILE_COLUMNS + 4)
#define HALF (DEPTH * (LEFT_PITCH + RIGHT_PITCH))

// How an operand is fetched: `edge` rows or columns of it by DEPTH, in runs of `width` floats along
// its contiguous axis. Consecutive items take consecutive runs.
#define RUNS(edge, width) ((edge) * DEPTH / (width))
#define FETCHES(edge, width) ((RUNS(edge, width) + GROUP - 1) / GROUP)

typedef struct {
    uint edge, width;
    index_t k_stride;
} operand_t;

// Where run number `run` starts within a tile: at which k, and at which row or column.
uint2 start_of(operand_t side, uint run) {
    const uint at = min(run, RUNS(side.edge, side.width) - 1) * side.width;
    return side.k_stride == 1 ? (uint2)(at % DEPTH, at / DEPTH)
                              : (uint2)(at / side.edge, at % side.edge);
}

// The row or column in which a run starts. Past the operand's edge its last ones are read again, for
// results that are never stored.
index_t line_of(operand_t side, uint run, index_t first, index_t length) {
    return min(first + start_of(side, run).y, length - (side.k_stride == 1 ? 1 : side.width));
}

// Where DEPTH does not divide K, the short step comes first, so that the loop has no bounds to test.
#define FIRST_DEPTH ((K - 1) % DEPTH + 1)

// Past the step's `depth` an operand is zero.
real4 fetched(operand_t side, uint run, __global const STORED *source, index_t offset, uint depth) {
    if (depth < DEPTH && start_of(side, run).x >= depth) return (real4)(0.0f);
    source += offset;
    return side.width == 4 ? LOAD_FOUR(__global, source) : (real4)(LOAD_ONE(source));
}

void put(operand_t side, uint run, real4 floats, __local real *tile) {
    const uint2 at = start_of(side, run);
    const uint pitch = side.edge + 4;
    __local real *cell = tile + at.x * pitch + at.y;
    if (RUNS(side.edge, side.width) % GROUP != 0 && run >= RUNS(side.edge, side.width)) return;
    if (side.width == 1) {
        *cell = floats.x;
    } else if (side.k_stride == 1) {
        cell[0] = floats.x, cell[pitch] = floats.y;
        cell[2 * pitch] = floats.z, cell[3 * pitch] = floats.w;
    } else {
        *(__local real4 *)cell = floats;
    }
}

#define LEFT_FETCHES FETCHES(TILE_ROWS, LEFT_WIDTH)
#define RIGHT_FETCHES FETCHES(TILE_COLUMNS, RIGHT_WIDTH)

// A left side of several runs is not evenly spaced along K, so each fetch finds its own place.
#define LEFT_K(f) start_of(left, (f) * GROUP + item).x
#define LEFT_OFFSET(f, k) LEFT_AT((k) + (HAS_RUNS ? LEFT_K(f) : 0))

#define FETCH(k, depth)                                                                       \
    EACH(f, LEFT_FETCHES)                                                                     \
        next_left[f] = fetched(left, f * GROUP + item, from_left[f], LEFT_OFFSET(f, k), depth); \
    EACH(f, RIGHT_FETCHES)                                                                    \
        next_right[f] = fetched(right, f * GROUP + item, from_right[f], (k) * right.k_stride, depth);

#define PUT(tiles)                                                          \
    EACH(f, LEFT_FETCHES) put(left, f * GROUP + item, next_left[f], tiles); \
    EACH(f, RIGHT_FETCHES) put(right, f * GROUP + item, next_right[f], (tiles) + DEPTH * LEFT_PITCH);

// Reads an item's operands for one k into one of two sets of registers.
#define TAKE(set, tiles, step)                                                                  \
    EACH(block, ITEM_ROWS / 4)                                                                  \
        a[set][block] = ((__local const real4 *)((tiles) + own_left + (step) * LEFT_PITCH))     \
            [block * DOWN];                                                                     \
    EACH(block, BLOCKS)                                                                         \
        b[set][block] = ((__local const real4 *)((tiles) + own_right + (step) * RIGHT_PITCH))   \
            [block * ACROSS];

#define MULTIPLY(set)                                           \
    EACH(r, ITEM_ROWS / 4) EACH(c, BLOCKS) {                    \
        sums[4 * r][c] += a[set][r].x * b[set][c];              \
        sums[4 * r + 1][c] += a[set][r].y * b[set][c];          \
        sums[4 * r + 2][c] += a[set][r].z * b[set][c];          \
        sums[4 * r + 3][c] += a[set][r].w * b[set][c];          \
    }

#define STEPS (DEPTH / SLICES)
#define ROW_OF(r) (((r) / 4 * DOWN + down) * 4 + (r) % 4)

void work(BUFFERS(), index_t rows, index_t group, __local real *shared) {
#if POOL > 1
    // Neighbouring groups share their columns, which are then read from memory once.
    const index_t bands = (rows + TILE_ROWS - 1) / TILE_ROWS;
    const band_t band = {0, group % bands * TILE_ROWS, rows, 0};
    const index_t first_column = group / bands * TILE_COLUMNS;
#else
    const band_t band = band_of(PASS, rows, group / GROUPS_ACROSS, TILE_ROWS);
    const index_t first_column = group % GROUPS_ACROSS * TILE_COLUMNS;
#endif
    const index_t batch = band.batch, top = band.top, m = band.m;
    if (IS_EMPTY(band)) return;
    // Items that run in step form a patch PATCH wide, which reads less than a line of them would.
    const uint item = get_local_id(0), slice = item / (DOWN * ACROSS);
    const uint member = item % (DOWN * ACROSS);
    const uint across = member / (PATCH * DOWN) * PATCH + member % PATCH;
    const uint down = member / PATCH % DOWN;
    const uint own_left = slice * STEPS * LEFT_PITCH + 4 * down;
    const uint own_right = DEPTH * LEFT_PITCH + slice * STEPS * RIGHT_PITCH + 4 * across;

    const operand_t left = {TILE_ROWS, LEFT_WIDTH, LEFT_ACROSS};
    const operand_t right = {TILE_COLUMNS, RIGHT_WIDTH, RIGHT_DOWN};
    __global const STORED *from_left[LEFT_FETCHES], *from_right[RIGHT_FETCHES];
    EACH(f, LEFT_FETCHES) {
        const uint run = f * GROUP + item;
        const index_t row = line_of(left, run, top, m);
        from_left[f] = LEFT + LEFT_ROW(band, row) + (HAS_RUNS ? 0 : LEFT_K(f) * left.k_stride);
    }
    EACH(f, RIGHT_FETCHES) {
        const uint run = f * GROUP + item;
        const index_t column = line_of(right, run, first_column, N);
        from_right[f] = RIGHT + RIGHT_START(batch) + (column * RIGHT_ACROSS + start_of(right, run).x * right.k_stride);
    }

    real4 next_left[LEFT_FETCHES], next_right[RIGHT_FETCHES];
    real4 a[2][ITEM_ROWS / 4], b[2][BLOCKS], sums[ITEM_ROWS][BLOCKS];
    EACH(r, ITEM_ROWS) EACH(c, BLOCKS) sums[r][c] = 0.0f;

    FETCH(0, FIRST_DEPTH)
    PUT(shared)
    barrier(CLK_LOCAL_MEM_FENCE);
    TAKE(0, shared, 0)
    uint current = 0;
    for (index_t k = FIRST_DEPTH; k < K; k += DEPTH) {
        FETCH(k, DEPTH)
        EACH(step, STEPS - 1) {
            TAKE((step + 1) % 2, shared + current, step + 1)
            MULTIPLY(step % 2)
        }
        current = HALF - current;
        PUT(shared + current)
        barrier(CLK_LOCAL_MEM_FENCE);
        // The last multiplications hide the wait for the next step's first operands.
        TAKE(0, shared + current, 0)
        MULTIPLY(1)
    }
    EACH(step, STEPS - 1) {
        TAKE((step + 1) % 2, shared + current, step + 1)
        MULTIPLY(step % 2)
    }
    MULTIPLY(1)

#if SLICES > 1
    __local real4 *handed = (__local real4 *)shared + member;
    EACH(other, SLICES - 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice == other + 1)
            EACH(r, ITEM_ROWS) EACH(c, BLOCKS) handed[(r * BLOCKS + c) * DOWN * ACROSS] = sums[r][c];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice == 0)
            EACH(r, ITEM_ROWS) EACH(c, BLOCKS) sums[r][c] += handed[(r * BLOCKS + c) * DOWN * ACROSS];
    }
#endif

#if POOL > 1
    // The last columns are repeated past the edge, which changes no pool's largest.
#define FOURS (TILE_COLUMNS / 4 + 1)
#define POOLS (TILE_COLUMNS / POOL)
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice == 0)
        EACH(r, ITEM_ROWS) EACH(c, BLOCKS)
            shared[ROW_OF(r) * FOURS + c * ACROSS + across] =
                fmax(fmax(sums[r][c].x, sums[r][c].y), fmax(sums[r][c].z, sums[r][c].w));
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint turn = 0; turn < TILE_ROWS * POOLS; turn += GROUP) {
        const uint at = min(turn + item, (uint)(TILE_ROWS * POOLS - 1));
        __local const real *pool = shared + at / POOLS * FOURS + at % POOLS * (POOL / 4);
        real largest = pool[0];
        EACH(four, POOL / 4 - 1) largest = fmax(largest, pool[four + 1]);
        const index_t row = top + at / POOLS, column = first_column + at % POOLS * POOL;
        if (at == turn + item && row < m && column < N) finish(PASS, row, column / POOL, largest);
    }
#else
    if (slice == 0)
        EACH(r, ITEM_ROWS) EACH(c, BLOCKS) {
            const index_t row = top + ROW_OF(r), column = first_column + (c * ACROSS + across) * 4;
            finish_four_if(PASS, row < m, STAGE_ROW(band, min(row, m - 1)), column, N, sums[r][c]);
        }
#endif
}
