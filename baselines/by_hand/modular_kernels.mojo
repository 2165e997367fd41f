# Times Modular's own product and sum in f32, with sizes as arguments, and shows their errors.
#
#     mojo run baselines/by_hand/modular_kernels.mojo

from layout import Coord, TileTensor, row_major
from linalg.matmul import matmul
from max.algorithm import sum
from max.gpu.host import DeviceBuffer, DeviceContext
from std.random import rand
from std.time import perf_counter_ns

comptime f32 = DType.float32
comptime CALLS = 20


def uniform(context: DeviceContext, count: Int) raises -> DeviceBuffer[f32]:
    var buffer = context.enqueue_create_buffer[f32](count)
    with buffer.map_to_host() as host:
        rand(host.unsafe_ptr(), count)
        for at in range(count):
            host[at] -= 0.5
    return buffer


def microseconds(context: DeviceContext, call: Some[def() raises]) raises -> Float64:
    call()
    context.synchronize()
    var start = perf_counter_ns()
    for _ in range(CALLS):
        call()
    context.synchronize()
    return Float64(perf_counter_ns() - start) / 1000 / CALLS


def product(context: DeviceContext, m: Int, k: Int, n: Int) raises:
    var left = uniform(context, m * k)
    var right = uniform(context, k * n)
    var result = context.enqueue_create_buffer[f32](m * n)
    var a = TileTensor(left, row_major(m, k))
    var b = TileTensor(right, row_major(k, n))
    var c = TileTensor(result, row_major(m, n))

    def call() raises {imm}:
        # Its `use_tf32=False` compiles only for sm_100.
        matmul[target="gpu"](c, a, b, context)

    var time = microseconds(context, call)
    var worst = Float64(0)
    var largest = Float64(0)
    with left.map_to_host() as x, right.map_to_host() as w, result.map_to_host() as y:
        for column in range(n):
            var exact = Float64(0)
            for at in range(k):
                exact += Float64(x[at]) * Float64(w[at * n + column])
            worst = max(worst, abs(Float64(y[column]) - exact))
            largest = max(largest, abs(exact))
    print("matmul", m, k, n, ":", time, "µs, error", worst / largest)


def row_sums(context: DeviceContext, rows: Int, length: Int) raises:
    var numbers = uniform(context, rows * length)
    var sums = context.enqueue_create_buffer[f32](rows)
    var source = numbers.unsafe_ptr().unsafe_origin_cast[MutUntrackedOrigin]()
    var target = sums.unsafe_ptr().unsafe_origin_cast[MutUntrackedOrigin]()

    @__parameter
    @__copy_capture(source, length)
    def load[width: Int](at: Coord) -> SIMD[f32, width]:
        return source.unsafe_load[width=width](Int(at[0].value()) * length + Int(at[1].value()))

    @__parameter
    @__copy_capture(target)
    def store[width: SIMDLength](at: Coord, total: SIMD[f32, width]):
        target.unsafe_store(Int(at[0].value()), total)

    sum[f32, load, store, target="gpu", reduce_dim=1](Coord(rows, length), context)
    context.synchronize()
    var start = perf_counter_ns()
    for _ in range(CALLS):
        sum[f32, load, store, target="gpu", reduce_dim=1](Coord(rows, length), context)
    context.synchronize()
    print("sum", rows, length, ":", Float64(perf_counter_ns() - start) / 1000 / CALLS, "µs")
    _ = (numbers^, sums^)


def main() raises:
    var context = DeviceContext()
    row_sums(context, 1, 1 << 24)
    row_sums(context, 81920, 256)
    for shape in [(1936, 432, 64), (128, 256, 100), (1024, 1024, 3072)]:
        product(context, shape[0], shape[1], shape[2])
