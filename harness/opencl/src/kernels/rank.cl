// Lists the BEST largest of a row's LENGTH keys, a group to a row. Each work-item offers the largest
// of its own keys; in each round the group takes the largest offer, and its owner makes another.
// A row's keys all differ, but for the padding, NONE.

#if WIDE_KEYS
// The elements are doubles. A key is one's bits and its inverted position, and positions are listed.
typedef long2 key_t;
#define ABOVE(a, b) ((a).x > (b).x || ((a).x == (b).x && (a).y > (b).y))
#define LISTED(key) (~(key).y)

key_t key_at(BUFFERS(), index_t row, index_t at) {
    const double score = element(PASS, row, at);
    const long bits = score == 0.0 ? 0 : as_long(score);
    return (long2)(bits < 0 ? bits ^ LONG_MAX : bits, ~(long)at);
}
#else
typedef long key_t;
#define ABOVE(a, b) ((a) > (b))
#define LISTED(key) (key)
#define key_at element
#endif

#define NONE ((key_t)(LONG_MIN))

key_t larger(key_t a, key_t b) {
    return ABOVE(a, b) ? a : b;
}

typedef struct {
    key_t best, spare;
} offers_t;

// An item's two largest keys below `ceiling`. With one to spare, it seldom has to look again.
offers_t offers_below(BUFFERS(), index_t row, key_t ceiling) {
    offers_t mine = {NONE, NONE};
    for (index_t first = get_local_id(0); first < LENGTH; first += AT_ONCE * GROUP) {
        // No branch comes between these loads, so that they wait for memory together.
        key_t keys[AT_ONCE];
        EACH(at, AT_ONCE) keys[at] = key_at(PASS, row, min(first + at * GROUP, LENGTH - 1));
        EACH(at, AT_ONCE) {
            const key_t key = first + at * GROUP < LENGTH && ABOVE(ceiling, keys[at]) ? keys[at] : NONE;
            mine.spare = larger(mine.spare, ABOVE(key, mine.best) ? mine.best : key);
            mine.best = larger(mine.best, key);
        }
    }
    return mine;
}

// The offers are compared in two steps, FAN at a time.
#define FAN (GROUP < 16 ? GROUP : 16)

void work(BUFFERS(), index_t rows, index_t row, __local real *shared) {
    const uint item = get_local_id(0);
    __local key_t *offers = (__local key_t *)shared, *finalists = offers + GROUP;
    offers_t mine = offers_below(PASS, row, (key_t)(LONG_MAX));
    bool has_spare = true;
    offers[item] = mine.best;
    for (index_t nth = 0; nth < BEST; nth++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < GROUP / FAN) {
            key_t finalist = NONE;
            EACH(at, FAN) finalist = larger(finalist, offers[item + at * (GROUP / FAN)]);
            finalists[item] = finalist;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        key_t best = NONE;
        EACH(at, GROUP / FAN) best = larger(best, finalists[at]);
        if (item == 0) finish(PASS, row, nth, LISTED(best));
        if (!ABOVE(best, mine.best) && ABOVE(best, NONE)) {
            if (has_spare) mine.best = mine.spare;
            else mine = offers_below(PASS, row, best);
            has_spare = !has_spare;
            offers[item] = mine.best;
        }
    }
}
