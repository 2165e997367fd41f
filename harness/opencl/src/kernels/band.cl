// The band of a product's rows that a work-group takes: those from `top` on, among the `m` of one batch.

typedef struct {
    index_t batch, top, m, first;
} band_t;

#ifdef GROUPS
// Each batch is the rows that chose one of MATRICES, as GROUPS lists them. A batch's bands are numbered from
// its first place / height + its own number. That needs no sum over the batches before it, and leaves at
// most one band of each with no rows.
band_t band_of(BUFFERS(), index_t m, index_t nth, uint height) {
    index_t batch = 0;
    for (index_t step = FIRST_STEP; step > 0; step /= 2) {
        const index_t next = min(batch + step, (index_t)(MATRICES - 1));
        if ((index_t)GROUPS[next] / height + next <= nth) batch = next;
    }
    const index_t first = GROUPS[batch];
    const band_t band = {batch, (nth - first / height - batch) * height, GROUPS[batch + 1] - first, first};
    // A group that has no rows and cannot leave reads the first row, and stores nothing.
    const band_t idle = {0, 1, 1, 0};
    return MAY_LEAVE || band.top < band.m ? band : idle;
}

#define IS_EMPTY(band) (MAY_LEAVE && band.top >= band.m)
#define STAGE_ROW(band, row) ((index_t)GROUPS[MATRICES + 1 + band.first + (row)])
#define LEFT_ROW(band, row) LEFT_START(STAGE_ROW(band, row))
#else
band_t band_of(BUFFERS(), index_t m, index_t nth, uint height) {
    const index_t bands = (m + height - 1) / height;
    const band_t band = {nth / bands, nth % bands * height, m, nth / bands * m};
    return band;
}

#define IS_EMPTY(band) false
#define STAGE_ROW(band, row) (band.first + (row))
#define LEFT_ROW(band, row) (LEFT_START(band.batch) + LEFT_LINE(row))
#endif
