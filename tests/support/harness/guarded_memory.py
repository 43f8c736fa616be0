"""Memory in which a stray access faults, and a read of something never written shows."""

import ctypes
import mmap

import numpy as np

from harness import c_api

POISON = 0xFF  # as a float, NaN
GUARD_BYTES = 256 * mmap.PAGESIZE  # wide enough to catch an access that is whole rows out
PROT_NONE = 0

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class GuardedBuffer:
    """Poisoned bytes between two guards, flush against the one at `edge`: "start" or "end"."""

    def __init__(self, size, edge):
        self.size = size
        self._usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        self._mapping = mmap.mmap(-1, self._usable + 2 * GUARD_BYTES, flags=mmap.MAP_PRIVATE)
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
        self._offset = GUARD_BYTES + (self._usable - size if edge == "end" else 0)
        self.address = self._base + self._offset
        self._protect(0, GUARD_BYTES, PROT_NONE)
        self._protect(GUARD_BYTES + self._usable, GUARD_BYTES, PROT_NONE)
        ctypes.memset(self._base + GUARD_BYTES, POISON, self._usable)

    def array_like(self, array):
        return np.ndarray(array.shape, array.dtype, self._mapping, self._offset)

    def make_read_only(self):
        self._protect(GUARD_BYTES, self._usable, mmap.PROT_READ)

    def forbid(self, offset, size):
        """Makes any access to these whole pages fault."""
        self._protect(self._offset + offset, size, PROT_NONE)

    def _protect(self, offset, size, protection):
        if _libc.mprotect(self._base + offset, size, protection) != 0:
            raise OSError(ctypes.get_errno(), "mprotect failed")


def guarded_input(array, edge):
    buffer = GuardedBuffer(array.nbytes, edge)
    copy = buffer.array_like(array)
    copy[...] = array
    buffer.make_read_only()
    return copy


def guarded_output(array, edge):
    return GuardedBuffer(array.nbytes, edge).array_like(array)


class GuardedAllocator:
    """A pirc_allocator that gives each allocation its own guards.

    It ignores the alignment asked for. Kernels assume none, and a struct's size is a multiple of
    its alignment, so either edge of a page suits it.
    """

    def __init__(self, edge):
        self._edge = edge
        self._live = {}
        self._bad_releases = []
        self.callbacks = c_api.Allocator(
            c_api.AllocateFunction(self._allocate), c_api.ReleaseFunction(self._release)
        )

    def live_bytes(self):
        return sum(buffer.size for buffer in self._live.values())

    def largest_buffer(self):
        return max(self._live.values(), key=lambda buffer: buffer.size)

    def assert_all_released(self):
        assert not self._bad_releases, f"released, but not so allocated: {self._bad_releases} bytes"
        assert not self._live, f"leaked {[buffer.size for buffer in self._live.values()]} bytes"

    def _allocate(self, user, size, alignment):
        buffer = GuardedBuffer(size, self._edge)
        self._live[buffer.address] = buffer
        return buffer.address

    def _release(self, user, address, size):
        buffer = self._live.pop(address, None)
        if buffer is None or buffer.size != size:
            self._bad_releases.append(size)  # an exception would be lost in the callback
