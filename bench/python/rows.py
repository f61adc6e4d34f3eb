"""Rows through mpi4py. Each marks and checks the end of its messages.

The first argument is the harness, as a shared library. The others go to it.
"""

import ctypes
import os
import sys
from array import array
from collections.abc import Callable

import mpi4py

# The harness starts and ends MPI.
mpi4py.rc(initialize=False, finalize=False)
from mpi4py import MPI  # noqa: E402

# The harness's call into Python costs as much as a short message, so a step repeats its operation.
REPEATS = 8
WINDOW = 16
MOST = 1 << 17

Operation = Callable[[memoryview, memoryview, int, int], None]
Step = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int)

harness = ctypes.CDLL(sys.argv[1])
world = MPI.COMM_WORLD
outgoing, incoming = (memoryview(array("q", bytes(8 * WINDOW * MOST))) for _ in range(2))
steps: list[object] = []


def row(name: str, *, sized: bool = True, operations: int = 1, blocks: int = 1) -> Callable[[Operation], None]:
    """Adds a row. Its function takes the two buffers, each of so many blocks, the rank and a fresh value."""

    def add(operation: Operation) -> None:
        def step(size: int, turn: int) -> None:
            count = blocks * size // 8
            out, into, rank = outgoing[:count], incoming[:count], world.rank
            for value in range(turn * REPEATS, (turn + 1) * REPEATS):
                operation(out, into, rank, value)

        steps.append(Step(step))
        harness.add_row(name.encode(), sized, REPEATS * operations, steps[-1])

    return add


@row("barrier", sized=False)
def barrier(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    world.Barrier()


@row("pingpong", operations=2)
def pingpong(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    out[-1] = value
    if rank == 0:
        world.Send(out, 1)
    world.Recv(into, 1 - rank)
    if rank == 1:
        world.Send(out, 0)
    assert into[-1] == value


@row("stream", operations=WINDOW, blocks=WINDOW)
def stream(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    out[-1] = value
    start, buffer, count = (world.Irecv, into, len(into) // WINDOW) if rank else (world.Isend, out, len(out) // WINDOW)
    MPI.Request.Waitall([start(buffer[at : at + count], 1 - rank) for at in range(0, len(buffer), count)])
    assert buffer[-1] == value
    world.Barrier()


@row("iring")
def iring(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    out[-1] = value
    MPI.Request.Waitall([world.Irecv(into, 1 - rank), world.Isend(out, 1 - rank)])
    assert into[-1] == value


@row("bcast", operations=2)
def bcast(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    out[-1] = value
    for root in range(2):
        world.Bcast(out if rank == root else into, root)
    assert into[-1] == value


@row("allreduce")
def allreduce(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    out[-1] = value + rank
    world.Allreduce(out, into)
    assert into[-1] == 2 * value + 1


@row("iallreduce")
def iallreduce(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    out[-1] = value + rank
    world.Iallreduce(out, into).Wait()
    assert into[-1] == 2 * value + 1


@row("alltoall", blocks=2)
def alltoall(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    out[len(out) // 2 - 1] = out[-1] = value + rank
    world.Alltoall(out, into)
    assert into[-1] == value + 1


@row("pickled-ring")
def pickled_ring(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    assert world.sendrecv((value, out.tobytes()), 1 - rank)[0] == value


@row("pickled-allgather")
def pickled_allgather(out: memoryview, into: memoryview, rank: int, value: int) -> None:
    assert world.allgather((value + rank, out.tobytes()))[1][0] == value + 1


def end_job(failure: "sys.UnraisableHookArgs") -> None:
    """An exception cannot leave a step, since C called it."""
    sys.__unraisablehook__(failure)
    world.Abort(1)


sys.unraisablehook = end_job
words = [os.fsencode(word) for word in sys.argv[1:]]
sys.exit(harness.run_added_rows(len(words), (ctypes.c_char_p * (len(words) + 1))(*words)))
