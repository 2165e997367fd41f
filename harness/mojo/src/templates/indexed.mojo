# The stages that go through a list of ids. Neither has an atomic operation, so every call adds in the
# same order.


@always_inline
def id_at(ids: Input[int64], at: Index, count: Index) -> Index:
    return clamped(ids.vector[int64, 1](at), count - 1)


@always_inline
def scatter[
    adds: Bool, stored: DType
](
    stage: Some[StageWithBody],
    block: Index,
    ids: Input[int64],
    table: Output[stored],
    *,
    count: Index,
    table_rows: Index,
    columns: Index,
):
    """Sends each row to the table's row that its id names.

    Each row of the table has one owner, with a thread for each column. If the ids are fewer than the
    table's rows, there is an owner for each id, and only the last of equal ones acts.
    """
    var across = (columns + THREADS - 1) // THREADS
    var owner = block // across
    var is_by_table = table_rows <= count
    var row = owner if is_by_table else id_at(ids, owner, table_rows)

    var firsts = Private[Partial[MAX, DType.uint32]]()
    var ends = Private[Partial[MAX, DType.uint32]]()
    for thread in threads():
        var from_end = Index(0)
        var end = Index(0)
        for at in range(Int(thread), Int(count), THREADS):
            if id_at(ids, Index(at), table_rows) == row:
                from_end = max(from_end, count - Index(at))
                end = Index(at) + 1
        firsts.set(thread, {from_end, 0})
        ends.set(thread, {end, 0})
    WHOLE_BLOCK.join(firsts)
    WHOLE_BLOCK.join(ends)

    for thread in threads():
        var column = block % across * THREADS + thread
        var end = ends[thread].value
        if column < columns and end > 0 and (is_by_table or end == owner + 1):
            var place = row * columns + column
            comptime if adds:
                var sum = Real(0)
                for at in range(Int(count - firsts[thread].value), Int(end)):
                    if id_at(ids, Index(at), table_rows) == row:
                        sum += stage.element[real, 1](Index(at), column)
                table.store(place, table.previous[real, 1](place) + sum)
            else:
                table.store(place, stage.element[real, 1](end - 1, column))


@always_inline
def grouping(matrix: Index, ids: Input[int64], groups: Output[int64], *, count: Index, matrices: Index):
    """Sorts the ids by the matrix that they choose, with a block for each matrix.

    It writes where that matrix's ids start, and their positions.
    """
    var earlier = Private[Partial[SUM, DType.uint32]]()
    var counts = shared[Index, THREADS]()
    for thread in threads():
        var before = Index(0)
        var own = Index(0)
        for at in range(Int(thread), Int(count), THREADS):
            var id = id_at(ids, Index(at), matrices)
            before += Index(Int(id < matrix))
            own += Index(Int(id == matrix))
        earlier.set(thread, {before, 0})
        counts[unsafe_offset = Int(thread)] = own
    WHOLE_BLOCK.join(earlier)

    for thread in threads():
        var next = matrices + 1 + earlier[thread].value
        for other in range(Int(thread)):
            next += counts[unsafe_offset=other]
        for at in range(Int(thread), Int(count), THREADS):
            if id_at(ids, Index(at), matrices) == matrix:
                groups.store(next, Int64(at))
                next += 1
        if thread == 0:
            groups.store(matrix, earlier[thread].value)
        if thread == 0 and matrix == 0:
            groups.store(matrices, count)
