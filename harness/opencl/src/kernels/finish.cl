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
// STORE_FOURS says that every such four is whole, and is an aligned run of floats.
void finish_four(BUFFERS(), index_t row, index_t column, index_t columns, real4 heads) {
#if STORE_FOURS
    if (column < columns) {
        const real4 four =
            (real4)(result(PASS, row, column, heads.x), result(PASS, row, column + 1, heads.y),
                    result(PASS, row, column + 2, heads.z), result(PASS, row, column + 3, heads.w));
#if OUT_HALVES
        vstorea_half4(four, 0, out + place(PASS, row, column));
#else
        *(OUT_SPACE real4 *)(out + place(PASS, row, column)) = four;
#endif
    }
#else
    if (column < columns) finish(PASS, row, column, heads.x);
    if (column + 1 < columns) finish(PASS, row, column + 1, heads.y);
    if (column + 2 < columns) finish(PASS, row, column + 2, heads.z);
    if (column + 3 < columns) finish(PASS, row, column + 3, heads.w);
#endif
}
