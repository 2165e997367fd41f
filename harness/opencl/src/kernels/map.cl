// Elementwise work on `cells` cells. A work-item takes TURNS of them, and loads for them all before
// it stores, so that they wait for memory together. IN_FOURS says that they are four neighbours in a row.

// COLUMNS is left undefined when the grid is a single row.
#ifdef COLUMNS
#define ROW_AND_COLUMN(cell) (cell) / COLUMNS, (cell) % COLUMNS
#else
#define ROW_AND_COLUMN(cell) 0, (cell)
#endif

// State that is replaced where it lies is the head of its own cells.
#if PREVIOUS
#define HEAD(cell) out[place(PASS, ROW_AND_COLUMN(cell))]
#define HEADS(cell) (*(OUT_SPACE real4 *)&HEAD(cell))
#else
#define HEAD(cell) 0
#define HEADS(cell) (real4)(0.0f)
#endif

void work(BUFFERS(), index_t cells, index_t group, __local real *shared) {
#if IN_FOURS
    const index_t first = (group * GROUP + get_local_id(0)) * 4;
    if (first >= cells) return;
#if STORE_FOURS
    finish_four(PASS, ROW_AND_COLUMN(first), cells, HEADS(first));
#else
    EACH(turn, 4) finish(PASS, ROW_AND_COLUMN(first + turn), HEAD(first + turn));
#endif
#else
    const index_t first = group * (TURNS * GROUP) + get_local_id(0);
    if (TURNS > 1 && group < cells / (TURNS * GROUP)) {
        result_t results[TURNS];
        EACH(turn, TURNS) {
            const index_t cell = first + turn * GROUP;
            results[turn] = result(PASS, ROW_AND_COLUMN(cell), HEAD(cell));
        }
        EACH(turn, TURNS) keep(PASS, ROW_AND_COLUMN(first + turn * GROUP), results[turn]);
    } else {
        for (uint turn = 0; turn < TURNS; turn++) {
            const index_t cell = first + turn * GROUP;
            if (cell < cells) finish(PASS, ROW_AND_COLUMN(cell), HEAD(cell));
        }
    }
#endif
}
