"""Carries the core's messages over a communicator of mpi4py, whichever MPI that uses."""

import os
import sys
from typing import Any

from ._abi import fetch, ffi, lib
from ._convert import Device, to_device
from ._options import optional

__all__ = ["device_index", "local_rank"]

# An mpi4py.MPI.Intracomm.
Communicator = Any


def local_rank(comm: Communicator) -> int:
    """This rank's number among those on its node. Collective."""
    link = _Link(comm)
    return int(fetch("int32_t", lib.ftorch_mpi_local_rank, link.transport))


def device_index(comm: Communicator, device_type: Device | None = None) -> int:
    """The device that falls to this rank when its node's are dealt out in turn. Collective."""
    code = optional("int32_t", None if device_type is None else to_device(device_type).device_type)
    link = _Link(comm)
    return int(fetch("int32_t", lib.ftorch_mpi_device_index, link.transport, code))


class _Link:
    """One transport, which keeps itself alive from opening to closing."""

    def __init__(self, comm: Communicator) -> None:
        # Importing it would initialize MPI.
        self.mpi: Any = sys.modules.get("mpi4py.MPI")
        if self.mpi is None or not isinstance(comm, self.mpi.Comm):
            raise TypeError(f"expected a communicator of mpi4py, not {type(comm).__name__}")
        self.comm = comm
        self.requests: list[Any] = [None] * lib.FTORCH_LINK_SLOTS
        self.context = ffi.new_handle(self)
        self.library = ffi.new("char[]", os.fsencode(self.mpi.__file__))
        self.transport = ffi.new("ftorch_transport*", (_run, self.context, self.library))

    def run(self, request: Any) -> int:
        operation, mpi = request.operation, self.mpi
        if operation == lib.FTORCH_LINK_TEST:
            request.is_done = self.requests[request.slot].Test()
        elif mpi.Is_finalized() or not mpi.Is_initialized():
            return int(lib.FTORCH_LINK_NOT_RUNNING)
        elif operation == lib.FTORCH_LINK_OPEN:
            return self.open(request)
        elif operation != lib.FTORCH_LINK_CLOSE:
            self.requests[request.slot] = self.start(request)
        elif self in _open:
            _open.remove(self)
            self.comm.Free()
        return 0

    def open(self, request: Any) -> int:
        if self.comm == self.mpi.COMM_NULL:
            return int(lib.FTORCH_LINK_NULL_COMMUNICATOR)
        if self.comm.Is_inter():
            return int(lib.FTORCH_LINK_INTERCOMMUNICATOR)
        self.comm = self.comm.Dup()
        _open.add(self)
        request.rank, request.size = self.comm.rank, self.comm.size
        return 0

    def start(self, request: Any) -> Any:
        operation, mpi, comm = request.operation, self.mpi, self.comm
        collects = operation == lib.FTORCH_LINK_GATHER and request.rank == 0
        length = request.count * request.width * (request.size if collects else 1)
        kind = mpi.BYTE if request.width == 1 else mpi.FLOAT if request.width == 4 else mpi.DOUBLE
        message = ffi.buffer(request.buffer, length), kind
        if operation == lib.FTORCH_LINK_SUM:
            return comm.Iallreduce(mpi.IN_PLACE, message)
        if operation == lib.FTORCH_LINK_SUM_AND_WAIT:
            return comm.Allreduce(mpi.IN_PLACE, message)
        if operation == lib.FTORCH_LINK_BROADCAST:
            return comm.Ibcast(message)
        return comm.Igather(mpi.IN_PLACE, message) if collects else comm.Igather(message, None)


_open: set[_Link] = set()


def _serve(context: Any, request: Any) -> int:
    link: _Link = ffi.from_handle(context)
    try:
        return link.run(request)
    except link.mpi.Exception as error:
        return int(error.Get_error_code())


_run = ffi.callback("ftorch_link_function", _serve, error=lib.FTORCH_LINK_INTERRUPTED)
