// Lists the BEST largest of a row's LENGTH keys, a group to a row. Each work-item offers the largest
// of its own keys; in each round the group takes the largest offer, and its owner makes another.
// A row's keys all differ, but for the padding, LONG_MIN.

// An item's two largest keys up to `ceiling`. With one to spare, it seldom has to look again.
long2 offers_up_to(BUFFERS(), index_t row, long ceiling) {
    long2 own = LONG_MIN;
    for (index_t first = get_local_id(0); first < LENGTH; first += AT_ONCE * GROUP) {
        // No branch comes between these loads, so that they wait for memory together.
        long keys[AT_ONCE];
        EACH(at, AT_ONCE) keys[at] = element(PASS, row, min(first + at * GROUP, LENGTH - 1));
        EACH(at, AT_ONCE) {
            const long key = first + at * GROUP < LENGTH && keys[at] <= ceiling ? keys[at] : LONG_MIN;
            own = (long2)(max(own.x, key), max(own.y, min(own.x, key)));
        }
    }
    return own;
}

// The offers are compared in two steps, FAN at a time.
#define FAN (GROUP < 16 ? GROUP : 16)

void work(BUFFERS(), index_t rows, index_t row, __local float *shared) {
    const uint item = get_local_id(0);
    __local long *offers = (__local long *)shared, *finalists = offers + GROUP;

    long2 own = offers_up_to(PASS, row, LONG_MAX);
    bool has_spare = true;
    offers[item] = own.x;
    for (index_t nth = 0; nth < BEST; nth++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < GROUP / FAN) {
            long finalist = LONG_MIN;
            EACH(at, FAN) finalist = max(finalist, offers[item + at * (GROUP / FAN)]);
            finalists[item] = finalist;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        long best = LONG_MIN;
        EACH(at, GROUP / FAN) best = max(best, finalists[at]);
        if (item == 0) finish(PASS, row, nth, best);
        if (own.x == best && best > LONG_MIN) {
            if (has_spare) own.x = own.y;
            else own = offers_up_to(PASS, row, best - 1);
            has_spare = !has_spare;
            offers[item] = own.x;
        }
    }
}
