// Attention of halves with a softmax, on the matrix instruction, for M queries and LENGTH keys to a batch.
// Each of a group's four waves takes 16 queries through the keys, EDGE at a time. A row keeps its largest
// logit so far, and scales its sums down when that grows. Scores and weights stay in registers.

#define DEEP ((K + 15) / 16)
#define BLOCKS ((N + 15) / 16)

// In runs of eight halves. The padding spreads neighbouring lines over the memory's banks.
#define KEY_PITCH (2 * DEEP + 1)
#define VALUE_PITCH (2 * BLOCKS + 1)

// In floats.
#define RESULT_PITCH (16 * BLOCKS + 8)

// Starts to copy EDGE lines from the `first` on. Past the `count` the last is read again, and past its
// `length` a line is zero.
void fetch_lines(__local uint4 *tile, uint pitch, __global const half *source, index_t apart,
                 uint length, index_t first, index_t count) {
    _Pragma("unroll")
    for (uint turn = 0; turn < EDGE * (pitch - 1); turn += GROUP) {
        const uint at = turn + get_local_id(0), line = at / (pitch - 1), run = at % (pitch - 1);
        const index_t start = min(first + line, count - 1) * apart + min(8 * run, length - 8);
        copy_later(tile + line * pitch + run, (__global const ushort *)source + start, 8 * run < length, false);
    }
    end_copies();
}

// Of the four items that share a row.
#define ACROSS_ROW(x, JOIN) \
    EACH(step, 2) { const float other = from_lane(shared, x, 1 << step); x = JOIN; }

// Whether a wave has any query, and a block's sixteen keys number `c` any key.
#define COUNTS(c) (top + own_top < M && first + 16 * (c) < LENGTH)

void work(BUFFERS(), index_t rows, index_t group, __local real *shared) {
    const index_t bands = (M + EDGE - 1) / EDGE, batch = group / bands, top = group % bands * EDGE;
    const uint lane = get_local_id(0) % 32, own_top = get_local_id(0) / 32 * 16;
    __local uint4 *keys = (__local uint4 *)shared, *values = keys + EDGE * KEY_PITCH;

    // The queries pass through the keys' place on their way to registers.
    fetch_lines(keys, KEY_PITCH, LEFT + LEFT_START(batch), LEFT_DOWN, K, top, M);
    WAIT_FOR_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    uint4 queries[DEEP];
    EACH(d, DEEP) queries[d] = blocks(shared, keys + (own_top + lane % 16) * KEY_PITCH + 2 * d + lane / 16, false);

    // An item has two rows: one in x and y, and one eight further down in z and w.
    index_t own_rows[2];
    EACH(r, 2) own_rows[r] = top + own_top + lane / 4 + 8 * r;
    const index_t upper = batch * M + min(own_rows[0], M - 1), lower = batch * M + min(own_rows[1], M - 1);
    float2 largest = -INFINITY, total = 0.0f;
    float4 sums[2 * BLOCKS];
    EACH(b, 2 * BLOCKS) sums[b] = 0.0f;

    // The values arrive while the keys are used, and the next keys while the values are.
    barrier(CLK_LOCAL_MEM_FENCE);
    fetch_lines(keys, KEY_PITCH, RIGHT + RIGHT_START(batch), RIGHT_ACROSS, K, 0, LENGTH);
    for (index_t first = 0; first < LENGTH; first += EDGE) {
        WAIT_FOR_COPIES(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch_lines(values, VALUE_PITCH, VALUES + VALUES_START(batch), VALUES_DOWN, N, first, LENGTH);

        float4 scores[EDGE / 8];
        EACH(c, EDGE / 8) scores[c] = 0.0f;
        EACH(c, EDGE / 16) ONLY_IF(COUNTS(c)) EACH(d, DEEP) {
            const uint line = 16 * c + lane / 16 * 8 + lane % 8;
            const uint4 b = blocks(shared, keys + line * KEY_PITCH + 2 * d + lane / 8 % 2, false);
            scores[2 * c] = plus_product(shared, scores[2 * c], queries[d], b.xy);
            scores[2 * c + 1] = plus_product(shared, scores[2 * c + 1], queries[d], b.zw);
        }
        WAIT_FOR_COPIES(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (first + EDGE < LENGTH)
            fetch_lines(keys, KEY_PITCH, RIGHT + RIGHT_START(batch), RIGHT_ACROSS, K, first + EDGE, LENGTH);

        float2 next = largest;
        EACH(c, EDGE / 8) {
            const index_t key = first + 8 * c + lane % 4 * 2;
            const index_t even = min(key, LENGTH - 1), odd = min(key + 1, LENGTH - 1);
            const float4 x = (float4)(logit(PASS, upper, even, scores[c].x), logit(PASS, upper, odd, scores[c].y),
                                      logit(PASS, lower, even, scores[c].z), logit(PASS, lower, odd, scores[c].w));
            scores[c].xz = key < LENGTH ? x.xz : (float2)(-INFINITY);
            scores[c].yw = key + 1 < LENGTH ? x.yw : (float2)(-INFINITY);
            next = fmax(next, fmax(scores[c].xz, scores[c].yw));
        }
        ACROSS_ROW(next.x, fmax(next.x, other))
        ACROSS_ROW(next.y, fmax(next.y, other))
        // While every key is masked, there is nothing to take off.
        const float2 base = (float2)(next.x == -INFINITY ? 0.0f : next.x, next.y == -INFINITY ? 0.0f : next.y);
        const float2 factor = native_exp(largest - base);
        largest = next, total *= factor;
        EACH(b, 2 * BLOCKS) sums[b] *= factor.xxyy;
        EACH(c, EDGE / 8) {
            scores[c] = native_exp(scores[c] - base.xxyy);
            total += scores[c].xz + scores[c].yw;
        }

        EACH(c, EDGE / 16) ONLY_IF(COUNTS(c)) {
            const uint4 weights = (uint4)(as_halves(scores[2 * c].xy), as_halves(scores[2 * c].zw),
                                          as_halves(scores[2 * c + 1].xy), as_halves(scores[2 * c + 1].zw));
            EACH(b, BLOCKS) {
                const uint4 v = blocks(shared, values + (16 * c + lane % 16) * VALUE_PITCH + 2 * b + lane / 16, true);
                sums[2 * b] = plus_product(shared, sums[2 * b], weights, v.xy);
                sums[2 * b + 1] = plus_product(shared, sums[2 * b + 1], weights, v.zw);
            }
        }
    }

    ACROSS_ROW(total.x, total.x + other)
    ACROSS_ROW(total.y, total.y + other)
    // Results pass through local memory, so that neighbouring items finish neighbouring cells.
    const float4 share = (1.0f / total).xxyy;
    __local float *own = shared + (own_top + lane / 4) * RESULT_PITCH + lane % 4 * 2;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(b, 2 * BLOCKS) {
        const float4 mixed = sums[b] * share;
        *(__local float2 *)(own + 8 * b) = CLEARS_NAN && !(total.x > 0.0f) ? (float2)(0.0f) : mixed.xy;
        *(__local float2 *)(own + 8 * RESULT_PITCH + 8 * b) = CLEARS_NAN && !(total.y > 0.0f) ? (float2)(0.0f) : mixed.zw;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(turn, EDGE * 4 * BLOCKS / GROUP) {
        const uint at = turn * GROUP + get_local_id(0), line = at / (4 * BLOCKS), column = at % (4 * BLOCKS) * 4;
        finish_four_if(PASS, top + line < M, batch * M + min(top + line, M - 1), column, N,
                       *(__local float4 *)(shared + line * RESULT_PITCH + column));
    }
}
