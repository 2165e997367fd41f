// Attention with a softmax, for M queries and LENGTH keys to a batch. A group takes ROWS queries through
// the keys, KEYS at a time. Each row keeps its largest logit so far, and scales its sums down when that
// grows, so no score is stored.
//
// The items are 16 down by 8 across. One has every 16th query, every 8th key of a block, and every 8th
// four of the N columns.

#define HIGH (ROWS / 16)
#define WIDE (KEYS / 8)
#define DEEP ((K + 3) / 4)
#define BLOCKS ((N + 31) / 32)

// In fours. The padding spreads neighbouring lines over the memory's banks.
#define KEY_PITCH (DEEP + 1)
#define WEIGHT_PITCH (KEYS / 4 + 1)

// Four numbers from `at` along a line of `length`, and zeros past its end.
real4 four_of(__global const STORED *line, uint at, index_t stride, uint length, bool aligned) {
    if (aligned) return at < length ? LOAD_FOUR(__global, line + at) : (real4)(0.0f);
    real each[4];
    EACH(nth, 4) each[nth] = at + nth < length ? LOAD_ONE(line + (at + nth) * stride) : 0.0f;
    return AS_FOUR(each);
}

// The group's share-out of `lines` lines of `fours` each.
#define FOR_FOURS(line, four, lines, fours)                                           \
    EACH(turn, ((lines) * (fours) + GROUP - 1) / GROUP)                               \
        for (uint at = turn * GROUP + item, line = at / (fours), four = at % (fours); \
             line < (lines); line = (lines))

void work(BUFFERS(), index_t rows, index_t group, __local real *shared) {
    const index_t bands = (M + ROWS - 1) / ROWS, batch = group / bands, top = group % bands * ROWS;
    const uint item = get_local_id(0), down = item / 8, across = item % 8;
    __local real4 *queries = (__local real4 *)shared, *keys = queries + ROWS * KEY_PITCH;
    __local real4 *values = keys + KEYS * KEY_PITCH, *weights = values + KEYS * 8 * BLOCKS;
    __local real4 *partials = weights + ROWS * WEIGHT_PITCH;

    // Past an edge the last query or key is read again.
    FOR_FOURS(line, four, ROWS, DEEP) {
        const index_t start = LEFT_START(batch) + min(top + line, M - 1) * LEFT_DOWN;
        queries[line * KEY_PITCH + four] = four_of(LEFT + start, 4 * four, LEFT_ACROSS, K, QUERY_FOURS);
    }
    real largest[HIGH], total[HIGH];
    real4 sums[HIGH][BLOCKS];
    EACH(r, HIGH) {
        largest[r] = -INFINITY, total[r] = 0.0f;
        EACH(b, BLOCKS) sums[r][b] = 0.0f;
    }

    for (index_t first = 0; first < LENGTH; first += KEYS) {
        FOR_FOURS(line, four, KEYS, DEEP) {
            const index_t start = RIGHT_START(batch) + min(first + line, LENGTH - 1) * RIGHT_ACROSS;
            keys[line * KEY_PITCH + four] = four_of(RIGHT + start, 4 * four, RIGHT_DOWN, K, KEY_FOURS);
        }
        FOR_FOURS(line, four, KEYS, 8 * BLOCKS) {
            const index_t start = VALUES_START(batch) + min(first + line, LENGTH - 1) * VALUES_DOWN;
            values[line * 8 * BLOCKS + four] = four_of(VALUES + start, 4 * four, VALUES_ACROSS, N, VALUE_FOURS);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        real scores[HIGH][WIDE];
        EACH(r, HIGH) EACH(c, WIDE) scores[r][c] = 0.0f;
        UNROLL_BY(4)
        for (uint four = 0; four < DEEP; four++) {
            real4 b[WIDE];
            EACH(c, WIDE) b[c] = keys[(across + 8 * c) * KEY_PITCH + four];
            EACH(r, HIGH) {
                const real4 a = queries[(down + 16 * r) * KEY_PITCH + four];
                EACH(c, WIDE) {
                    scores[r][c] += a.x * b[c].x, scores[r][c] += a.y * b[c].y;
                    scores[r][c] += a.z * b[c].z, scores[r][c] += a.w * b[c].w;
                }
            }
        }
        EACH(r, HIGH) {
            const index_t row = batch * M + min(top + down + 16 * r, M - 1);
            real own = largest[r];
            EACH(c, WIDE) {
                const index_t key = first + across + 8 * c;
                const real x = logit(PASS, row, min(key, LENGTH - 1), scores[r][c]);
                scores[r][c] = key < LENGTH ? x : -INFINITY;
                own = fmax(own, scores[r][c]);
            }
            ((__local real *)partials)[(down + 16 * r) * 8 + across] = own;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        EACH(r, HIGH) {
            const uint line = down + 16 * r;
            const real4 each = fmax(partials[2 * line], partials[2 * line + 1]);
            const real next = fmax(fmax(each.x, each.y), fmax(each.z, each.w));
            // While every key is masked, there is nothing to take off.
            const real base = next == -INFINITY ? 0.0f : next, factor = exp(largest[r] - base);
            largest[r] = next, total[r] *= factor;
            EACH(b, BLOCKS) sums[r][b] *= factor;
            EACH(c, WIDE) {
                const real weight = exp(scores[r][c] - base);
                ((__local real *)(weights + line * WEIGHT_PITCH))[across + 8 * c] = weight;
                total[r] += weight;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        UNROLL_BY(4)
        for (uint four = 0; four < KEYS / 4; four++) {
            real4 v[4][BLOCKS];
            EACH(nth, 4) EACH(b, BLOCKS) v[nth][b] = values[((4 * four + nth) * BLOCKS + b) * 8 + across];
            EACH(r, HIGH) {
                const real4 w = weights[(down + 16 * r) * WEIGHT_PITCH + four];
                EACH(b, BLOCKS) {
                    sums[r][b] += w.x * v[0][b], sums[r][b] += w.y * v[1][b];
                    sums[r][b] += w.z * v[2][b], sums[r][b] += w.w * v[3][b];
                }
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    EACH(r, HIGH) ((__local real *)partials)[(down + 16 * r) * 8 + across] = total[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(r, HIGH) {
        const uint line = down + 16 * r;
        const real4 each = partials[2 * line] + partials[2 * line + 1];
        const real all = (each.x + each.y) + (each.z + each.w);
        EACH(b, BLOCKS) {
            const real4 mixed = CLEARS_NAN && !(all > 0.0f) ? (real4)(0.0f) : sums[r][b] * (1.0f / all);
            if (top + line < M) finish_four(PASS, batch * M + top + line, 32 * b + 4 * across, N, mixed);
        }
    }
}
