# Elementwise work. A thread takes `width` neighbouring cells of a row.


@always_inline
def elementwise[
    width: SIMDLength
](stage: Some[Stage], block: Index, *, cells: Index, columns: Index, multiplier: Index, shift: Index):
    for thread in threads():
        var cell = (block * THREADS + thread) * Index(width)
        if cell < cells:
            var row = quotient(cell, multiplier, shift)
            stage.finish(row, cell - row * columns, Reals[width]())
