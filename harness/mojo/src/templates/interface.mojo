# What every function of the C interface shares. Each returns 0 if it failed, and then leaves the
# reason in `reply`. Objects stay on Mojo's heap, and their addresses are the caller's handles.

from max.gpu.host import DeviceBuffer, DeviceContext
from std.memory import Layout, alloc

comptime Handle[T: AnyType] = Pointer[T, MutUntrackedOrigin]
comptime Memory = DeviceBuffer[DType.uint8]
comptime REPLY_BYTES = 2048


def boxed[T: Movable](var value: T) -> Int:
    var handle = alloc(Layout[T](count=1)).unsafe_leak()
    handle.unsafe_write(value^)
    return Int(handle)


def say(reply: Handle[UInt8], text: String):
    var length = min(text.byte_length(), REPLY_BYTES - 1)
    for at in range(length):
        reply[unsafe_offset=at] = text.unsafe_ptr()[unsafe_offset=at]
    reply[unsafe_offset=length] = 0


@no_inline
def failed(reply: Handle[UInt8], error: Error) -> Int:
    say(reply, String(error))
    return 0
