"""The Python mirror of ftorch-optim: the C++ core that Fortran programs call, bound with cffi."""

from . import (
    _algorithms,
    _schedules,
    checkpoint,
    convert,
    derivatives,
    devices,
    drop_in,
    loss,
    math,
    mpi,
    operation,
)
from ._algorithms import *  # noqa: F403
from ._build import VERSION as __version__
from ._schedules import *  # noqa: F403
from .ema import EMA
from .errors import (
    ArgumentError,
    FileError,
    FTorchError,
    HandleError,
    OutOfMemoryError,
)
from .exporting import export
from .fitting import Batch, History, fit, predict
from .graph import Graph
from .loss import *  # noqa: F403
from .model import Model, set_plans_enabled
from .network import Sequential, perceptron, to_module
from .optim import Optimizer
from .runtime import get_num_threads, live_handles, manual_seed, set_num_threads
from .samples import SampleBuffer
from .scheduler import LambdaLR, Scheduler, SequentialLR
from .tensor import Tensor, empty, from_array, from_blob, from_torch, ones, zeros
from .tree import Tree

__all__ = [
    "EMA",
    "ArgumentError",
    "Batch",
    "FTorchError",
    "FileError",
    "Graph",
    "HandleError",
    "History",
    "LambdaLR",
    "Model",
    "Optimizer",
    "OutOfMemoryError",
    "SampleBuffer",
    "Scheduler",
    "Sequential",
    "SequentialLR",
    "Tensor",
    "Tree",
    "__version__",
    "checkpoint",
    "convert",
    "derivatives",
    "devices",
    "drop_in",
    "empty",
    "export",
    "fit",
    "from_array",
    "from_blob",
    "from_torch",
    "get_num_threads",
    "live_handles",
    "manual_seed",
    "math",
    "mpi",
    "ones",
    "operation",
    "perceptron",
    "predict",
    "set_num_threads",
    "set_plans_enabled",
    "to_module",
    "zeros",
]
__all__ += _algorithms.__all__
__all__ += _schedules.__all__
__all__ += loss.__all__
