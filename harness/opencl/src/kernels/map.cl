// Elementwise work: one work-item for each of `cells` cells.
// COLUMNS is left undefined when the grid is a single row.

void work(BUFFERS(), index_t cells, index_t group, __local float *shared) {
    const index_t cell = group * GROUP + get_local_id(0);
#ifdef COLUMNS
    if (cell < cells) finish(PASS, cell / COLUMNS, cell % COLUMNS, 0);
#else
    if (cell < cells) finish(PASS, 0, cell, 0);
#endif
}
