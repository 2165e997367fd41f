# A matrix product: m × k by k × n in each batch, tiled through shared memory and registers.
#
# A block owns a tile of the results, and walks k in steps of `depth`. While it multiplies one step's
# operands, it fetches the next step's. A thread keeps squares of 4 × 4 results, which are spread over
# the tile. If the tile has results for only some threads, slices of the block share each step.


trait ProductStage(Stage):
    def left_start(self, batch: Index, row: Index) -> Index:
        ...

    def left[width: SIMDLength](self, start: Index, k: Index) -> Reals[width]:
        """Neighbours along whichever axis is contiguous, as in `right`."""
        ...

    def right_start(self, batch: Index, column: Index) -> Index:
        ...

    def right[width: SIMDLength](self, start: Index, k: Index) -> Reals[width]:
        ...

    def group(self, at: Index) -> Index:
        """An entry of what `grouping` wrote, for a product whose rows choose their batch."""
        return 0


@fieldwise_init
struct Band(TrivialRegisterPassable):
    """A tile's rows: those from `top` on, among the `m` of a batch that starts at the row `first`."""

    var batch: Index
    var top: Index
    var m: Index
    var first: Index


@always_inline
def band_of[
    is_grouped: Bool
](stage: Some[ProductStage], nth: Index, height: Index, batches: Index, m: Index) -> Band:
    comptime if is_grouped:
        # A batch's bands are numbered from its first row / height + its own number. That needs no sum
        # over the batches before it, and leaves at most one band of each with no rows.
        var batch = Index(0)
        var beyond = batches
        while beyond - batch > 1:
            var middle = (batch + beyond) // 2
            if stage.group(middle) // height + middle <= nth:
                batch = middle
            else:
                beyond = middle
        var first = stage.group(batch)
        return Band(batch, (nth - first // height - batch) * height, stage.group(batch + 1) - first, first)
    else:
        var bands = (m + height - 1) // height
        return Band(nth // bands, nth % bands * height, m, nth // bands * m)


struct Operand[edge: Int, depth: Int, width: SIMDLength, is_along_k: Bool]:
    """One side's part of a step: `edge` rows or columns by `depth`, fetched in runs of `width`."""

    # In shared memory it has a line for each k. The padding spreads transposed stores over the banks.
    comptime pitch = Self.edge + 4
    comptime runs = Self.edge * Self.depth // Self.width
    comptime fetches = (Self.runs + THREADS - 1) // THREADS

    var starts: Private[Index, Self.fetches]
    var fetched: Private[Reals[Self.width], Self.fetches]

    @always_inline
    def __init__(out self):
        self.starts = {}
        self.fetched = {}

    @staticmethod
    @always_inline
    def place(thread: Index, fetch: Int) -> Tuple[Index, Index]:
        """A run's first row or column, and its first k. Neighbouring threads read at least 8 neighbours."""
        comptime lines = Index(Self.edge)
        var at = (Index(fetch * THREADS) + thread) * Index(Self.width) % (lines * Index(Self.depth))
        comptime if Self.is_along_k:
            return (at // 8 % lines, at // (8 * lines) * 8 + at % 8)
        else:
            return (at % lines, at // lines)

    @staticmethod
    @always_inline
    def line(thread: Index, fetch: Int, first: Index, lines: Index) -> Index:
        """Past the operand's edge, its last lines are read again."""
        return min(first + Self.place(thread, fetch)[0], lines - Index(1 if Self.is_along_k else Self.width))

    @always_inline
    def fetch[is_left: Bool](mut self, stage: Some[ProductStage], thread: Index, done: Index, k: Index):
        comptime for fetch in range(Self.fetches):
            var at = done + Self.place(thread, fetch)[1]
            var values = Reals[Self.width](0)
            if at < k:
                comptime if is_left:
                    values = stage.left[Self.width](self.starts[thread, fetch], at)
                else:
                    values = stage.right[Self.width](self.starts[thread, fetch], at)
            self.fetched.set(thread, fetch, values)

    @always_inline
    def put(self, thread: Index, lines: Shared[Real]):
        comptime for fetch in range(Self.fetches):
            var line, k = Self.place(thread, fetch)
            var cell = lines.unsafe_offset(Int(k * Index(Self.pitch) + line))
            comptime if Self.is_along_k:
                comptime for lane in range(Self.width):
                    cell[unsafe_offset = lane * Self.pitch] = self.fetched[thread, fetch][lane]
            else:
                cell.unsafe_store[alignment = Self.width * size_of[real]()](self.fetched[thread, fetch])


@always_inline
def vector_at[width: SIMDLength](cells: Shared[Real], at: Int) -> Reals[width]:
    return cells.unsafe_load[width=width, alignment = width * size_of[real]()](at)


@always_inline
def product[
    *,
    rows: Int,
    columns: Int,
    depth: Int,
    squares: Int,
    left_width: SIMDLength,
    left_is_along_k: Bool,
    right_width: SIMDLength,
    right_is_along_k: Bool,
    width: SIMDLength,
    is_grouped: Bool = False,
    is_pooled: Bool = False,
](
    stage: Some[ProductStage],
    block: Index,
    *,
    batches: Index,
    m: Index,
    k: Index,
    n: Index,
    bands: Index,
    pool: Index = 1,
):
    """A thread keeps `squares` × `squares` squares. If pooled, only each pool's largest is finished."""
    comptime Left = Operand[rows, depth, left_width, left_is_along_k]
    comptime Right = Operand[columns, depth, right_width, right_is_along_k]
    # A panel is the part of the tile that holds one square of each thread.
    comptime down = rows // (4 * squares)
    comptime across = columns // (4 * squares)
    comptime slices = THREADS // (down * across)
    comptime steps = depth // slices
    comptime panel_pitch = 4 * across + 4
    comptime panel = 4 * down * panel_pitch
    var memory = shared[Real, max(depth * (Left.pitch + Right.pitch), slices * panel)]()
    var right_lines = memory.unsafe_offset(depth * Left.pitch)

    # Neighbouring blocks go along the shorter side, so that the longer operand is read from memory once.
    var strips = (n + Index(columns - 1)) // Index(columns)
    var nth_band = block % bands if bands < strips else block // strips
    var first_column = (block // bands if bands < strips else block % strips) * Index(columns)
    var band = band_of[is_grouped](stage, nth_band, Index(rows), batches, m)
    if band.top >= band.m:
        return

    @always_inline
    def stage_row(row: Index) {imm} -> Index:
        return stage.group(batches + 1 + band.first + row) if is_grouped else band.first + row

    @always_inline
    def square_of(thread: Index) -> Tuple[Int, Int, Int]:
        """Its slice, and its square's first row and column. A warp's patch is as square as can be."""
        comptime patch = Index(min(across, 8))
        var member = thread % Index(down * across)
        var column = member // (patch * Index(down)) * patch + member % patch
        return (Int(thread // Index(down * across)), Int(member // patch % Index(down) * 4), Int(column * 4))

    var left = Left()
    var right = Right()
    var sums = Private[Reals[4], 4 * squares * squares]()
    for thread in threads():
        comptime for fetch in range(Left.fetches):
            var row = Left.line(thread, fetch, band.top, band.m)
            var start = stage.left_start(stage_row(row), 0) if is_grouped else stage.left_start(band.batch, row)
            left.starts.set(thread, fetch, start)
        comptime for fetch in range(Right.fetches):
            right.starts.set(thread, fetch, stage.right_start(band.batch, Right.line(thread, fetch, first_column, n)))
        comptime for nth in range(4 * squares * squares):
            sums.set(thread, nth, 0)
        left.fetch[True](stage, thread, 0, k)
        right.fetch[False](stage, thread, 0, k)

    var done = Index(0)
    while done < k:
        for thread in threads():
            left.put(thread, memory)
            right.put(thread, right_lines)
        sync()
        done += Index(depth)
        for thread in threads():
            left.fetch[True](stage, thread, done, k)
            right.fetch[False](stage, thread, done, k)
            var slice, row, column = square_of(thread)
            # Only a GPU gains enough from unrolling to pay for compiling it.
            comptime unrolled = steps if ON_GPU else 1
            for first in range(0, steps, unrolled):
                var own_left = memory.unsafe_offset((first * slices + slice) * Left.pitch + row)
                var own_right = right_lines.unsafe_offset((first * slices + slice) * Right.pitch + column)
                comptime for step in range(unrolled):
                    comptime for square in range(squares * squares):
                        var a = vector_at[4](own_left, step * slices * Left.pitch + square // squares * 4 * down)
                        var b = vector_at[4](own_right, step * slices * Right.pitch + square % squares * 4 * across)
                        comptime for line in range(4):
                            sums.set(thread, 4 * square + line, fma(Reals[4](a[line]), b, sums[thread, 4 * square + line]))
        sync()

    @always_inline
    def total[width: SIMDLength](row: Index, column: Index) {imm} -> Reals[width]:
        var cell = memory.unsafe_offset(Int(row * Index(panel_pitch) + column))
        var sum = vector_at[width](cell, 0)
        for slice in range(1, slices):
            sum += vector_at[width](cell, slice * panel)
        return sum

    # Each panel goes through shared memory, where its slices are added and its rows become contiguous.
    for nth in range(squares * squares):
        for thread in threads():
            var slice, row, column = square_of(thread)
            var cell = memory.unsafe_offset(slice * panel + row * panel_pitch + column)
            comptime for square in range(squares * squares):
                if square == nth:
                    comptime for line in range(4):
                        cell.unsafe_store[alignment = 4 * size_of[real]()](line * panel_pitch, sums[thread, 4 * square + line])
        sync()
        var top = band.top + Index(nth // squares * 4 * down)
        var leftmost = first_column + Index(nth % squares * 4 * across)
        for thread in threads():
            comptime if is_pooled:
                var row = thread % Index(4 * down)
                var column = thread // Index(4 * down) * pool
                while column < Index(4 * across) and leftmost + column < n and top + row < band.m:
                    # Columns past the edge repeat the last ones, which are in the last pool or before it.
                    var largest = Reals[4](Real.MIN)
                    for within in range(0, Int(min(pool, n - leftmost - column)), 4):
                        largest = max(largest, total[4](row, column + Index(within)))
                    stage.finish(top + row, (leftmost + column) // pool, largest.reduce_max())
                    column += Index(THREADS // (4 * down)) * pool
            else:
                for cell in range(Int(thread) * width, 16 * down * across, THREADS * width):
                    var row = Index(cell) // Index(4 * across)
                    var column = Index(cell) % Index(4 * across)
                    if top + row < band.m and leftmost + column < n:
                        stage.finish(stage_row(top + row), leftmost + column, total[width](row, column))
        sync()
