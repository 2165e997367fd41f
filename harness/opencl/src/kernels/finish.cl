void keep(BUFFERS(), index_t row, index_t column, result_t value) {
#if OUT_HALVES
    vstore_half(value, place(PASS, row, column), out);
#else
    out[place(PASS, row, column)] = value;
#endif
}

// Ends a cell: the stage's elementwise work on its head's result, and the store.
void finish(BUFFERS(), index_t row, index_t column, head_t head) {
    keep(PASS, row, column, result(PASS, row, column, head));
}

// Ends the four cells from `column`, which is a multiple of four, or those of them below `columns`.
// STORE_FOURS says that every such four is whole, and is an aligned run of floats. The row must exist even
// if it is not wanted: nothing but the store is in a branch, so an item's loads can all start together.
void finish_four_if(BUFFERS(), bool is_wanted, index_t row, index_t column, index_t columns, real4 heads) {
#if STORE_FOURS
    const real4 four = result_four(PASS, row, min(column, columns - 4), heads);
    COMPUTE_HERE(four);
    if (is_wanted && column < columns) {
#if OUT_HALVES
        *(OUT_SPACE ushort4 *)(out + place(PASS, row, column)) = narrowed(four);
#else
        *(OUT_SPACE real4 *)(out + place(PASS, row, column)) = four;
#endif
    }
#else
    if (is_wanted && column < columns) finish(PASS, row, column, heads.x);
    if (is_wanted && column + 1 < columns) finish(PASS, row, column + 1, heads.y);
    if (is_wanted && column + 2 < columns) finish(PASS, row, column + 2, heads.z);
    if (is_wanted && column + 3 < columns) finish(PASS, row, column + 3, heads.w);
#endif
}

void finish_four(BUFFERS(), index_t row, index_t column, index_t columns, real4 heads) {
    if (column < columns) finish_four_if(PASS, true, row, column, columns, heads);
}
