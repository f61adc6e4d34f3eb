"""Collective, strided, chunked and compressed parallel HDF5 writes, re-read without MPI-IO."""

import h5py
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
want = np.arange(512 * 384, dtype="f8").reshape(512, 384)
mine = np.s_[:, world.rank :: world.size]
kinds: dict[str, dict[str, object]] = {
    "plain": {},
    "chunked": {"chunks": (64, 64)},
    "gzip": {"chunks": (64, 64), "compression": "gzip"},
}

with h5py.File("par.h5", "w", driver="mpio", comm=world) as file:
    for name, options in kinds.items():
        dataset = file.create_dataset(name, want.shape, "f8", **options)
        with dataset.collective:
            dataset[mine] = want[mine]

with h5py.File("par.h5", "r", driver="mpio", comm=world) as file:
    for name in kinds:
        dataset = file[name]
        with dataset.collective:
            assert (dataset[mine] == want[mine]).all()

world.Barrier()
if world.rank == 0:
    with h5py.File("par.h5", "r") as file:
        assert all((file[name][...] == want).all() for name in kinds)
    print("HDF5 PASSED on", MPI.get_vendor())
