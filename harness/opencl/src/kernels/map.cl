// Elementwise work on `cells` cells. A work-item takes TURNS of them, and loads for them all before
// it stores, so that they wait for memory together.

// COLUMNS is left undefined when the grid is a single row.
#ifdef COLUMNS
#define ROW_AND_COLUMN(cell) (cell) / COLUMNS, (cell) % COLUMNS
#else
#define ROW_AND_COLUMN(cell) 0, (cell)
#endif

// State that is replaced where it lies is the head of its own cells.
#if PREVIOUS
#define HEAD(cell) out[place(PASS, ROW_AND_COLUMN(cell))]
#else
#define HEAD(cell) 0
#endif

void work(BUFFERS(), index_t cells, index_t group, __local real *shared) {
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
}
