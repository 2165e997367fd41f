// Reduces each of `rows` rows of LENGTH elements. LANES work-items share a row: each folds every
// LANES-th element, and a tree in local memory joins them. One of SUM, MAX or ARGMAX is defined.
// A row's items are APART from each other: 1, or where neighbouring rows lie side by side, the group's rows.

// A lane sums this many elements at a time. Alike terms would all round the same way in a long sum.
#define RUN 128
#define AT_ONCE 32

typedef struct {
    element_t value;
#ifdef ARGMAX
    index_t at;
#endif
} partial_t;

partial_t single(element_t value, index_t at) {
    partial_t partial;
    partial.value = value;
#ifdef ARGMAX
    partial.at = at;
#endif
    return partial;
}

partial_t join(partial_t a, partial_t b) {
#if defined(SUM)
    return single(ADD(a.value, b.value), 0);
#elif defined(MAX)
    return b.value > a.value || b.value != b.value ? b : a;
#else
    // The first NaN is the largest.
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    const bool is_tie = (b.value == a.value) | (a_is_nan & b_is_nan);
    const bool is_b = (b.value > a.value) | (b_is_nan & !a_is_nan) | (is_tie & (b.at < a.at));
    return single(is_b ? b.value : a.value, is_b ? b.at : a.at);
#endif
}

void work(BUFFERS(), index_t rows, index_t group, __local real *shared) {
    const uint item = get_local_id(0), lane = item / APART % LANES;
    const index_t own_row = group * (GROUP / LANES) + (APART > 1 ? item % APART : item / LANES);
    // Items past the end repeat the last row, because all must reach the barriers.
    const index_t row = min(own_row, rows - 1);

    // LANES never exceeds LENGTH, so every lane has a first element.
    partial_t partial = single(element(PASS, row, lane), lane);
#if defined(SUM) && LENGTH > RUN * LANES
    partial_t earlier = single(0, 0);
#endif
#if defined(ARGMAX) && LANES > 1 && LENGTH > 2 * AT_ONCE * LANES
    // Such a row is not cut into runs, so its loads must wait for memory together. Taking the last
    // element again changes nothing.
    for (index_t turn = LANES; turn < LENGTH; turn += AT_ONCE * LANES) {
        partial_t next[AT_ONCE];
        EACH(nth, AT_ONCE) {
            const index_t at = min(turn + nth * LANES + lane, (index_t)LENGTH - 1);
            next[nth] = single(element(PASS, row, at), at);
        }
        EACH(nth, AT_ONCE) partial = join(partial, next[nth]);
    }
#else
    for (index_t turn = LANES, at = lane + LANES; turn < LENGTH; turn += LANES, at += LANES) {
        if (LENGTH % LANES == 0 || at < LENGTH)
            partial = join(partial, single(element(PASS, row, at), at));
#if defined(SUM) && LENGTH > RUN * LANES
        if (turn % (RUN * LANES) == 0) {
            earlier = join(earlier, partial);
            partial = single(0, 0);
        }
#endif
    }
#endif
#if defined(SUM) && LENGTH > RUN * LANES
    partial = join(earlier, partial);
#endif

#if LANES > 1
    __local partial_t *partials = (__local partial_t *)shared;
    partials[item] = partial;
    for (uint reach = LANES / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach) partials[item] = partial = join(partial, partials[item + reach * APART]);
    }
#endif

    if (lane == 0 && own_row < rows) {
#ifdef ARGMAX
        finish(PASS, row, 0, partial.at);
#else
        finish(PASS, row, 0, partial.value);
#endif
    }
}
