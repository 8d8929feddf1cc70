"""What all optimizers share."""

from collections.abc import Callable
from typing import Any, Literal, SupportsFloat

import numpy as np
import torch
from numpy.typing import ArrayLike

from ._abi import Handle, check, fetch, ffi, lib, text
from ._convert import to_array, to_flag, to_reduction, to_text
from ._options import optional, to_number, to_option, to_options
from .model import Model
from .mpi import Communicator, _Link
from .tensor import Tensor
from .tree import Tree

# A Tree, or anything that one can be derived from.
Parameters = object


class Optimizer(Handle):
    """The base of SGD, Adam and the others. An option left as None takes its default."""

    __slots__ = ("_arrays",)
    _slot_type = ffi.typeof("ftorch_optim*")

    def __init__(self, algorithm: int, parameters: Parameters, **options: object) -> None:
        super().__init__()
        tree = Tree._of(parameters)
        create = lib.ftorch_optim_create_for_tree
        check(create(self._slot, algorithm, tree._slot[0], *to_options(options)))
        self._arrays = list(tree._arrays.values())  # steps write to them

    def add_param_group(self, parameters: Parameters, **options: float | str | None) -> None:
        """Options that are left out are those that the optimizer was constructed with."""
        tree = Tree._of(parameters)
        check(lib.ftorch_optim_add_param_group(self._slot[0], tree._slot[0], *to_options(options)))
        self._arrays += tree._arrays.values()

    @property
    def group_count(self) -> int:
        return int(fetch("int32_t", lib.ftorch_optim_group_count, self._slot[0]))

    def set_option(self, name: str, value: float | str, group: int | None = None) -> None:
        """In one group, or in all."""
        option = ffi.new("ftorch_option*", to_option(name, value))
        check(lib.ftorch_optim_set_option(self._slot[0], option, optional("int32_t", group), 0))

    def get_option(self, name: str, group: int | None = None) -> float:
        """A flag reads as 0 or 1, and text as its position among the choices."""
        arguments = self._slot[0], to_text(name), optional("int32_t", group), 0
        return float(fetch("double", lib.ftorch_optim_get_option, *arguments))

    def set_learning_rate(self, learning_rate: float, group: int | None = None) -> None:
        self.set_option("learning_rate", learning_rate, group)

    def get_learning_rate(self, group: int | None = None) -> float:
        return self.get_option("learning_rate", group)

    def step(self, loss: SupportsFloat | None = None) -> None:
        """Update every parameter that has a gradient. LBFGS needs the loss; others ignore it."""
        if loss is None:
            check(lib.ftorch_optim_step(self._slot[0]))
        else:
            check(lib.ftorch_optim_step_with_loss(self._slot[0], to_number(loss)))

    def zero_grad(self) -> None:
        check(lib.ftorch_optim_zero_grad(self._slot[0]))

    @property
    def skipped_steps(self) -> int:
        """How many steps the option skip_nonfinite has skipped."""
        return int(fetch("int64_t", lib.ftorch_optim_skipped_steps, self._slot[0]))

    def state_names(self, parameter: Tensor) -> list[str]:
        """The items of state that a parameter has so far."""
        arguments = self._slot[0], Tensor._unwrap(parameter)
        return text(fetch("const char*", lib.ftorch_optim_state_names, *arguments)).split()

    def get_state(self, parameter: Tensor, name: str, *, out: Tensor | None = None) -> Tensor:
        """A copy of one item of a parameter's state, named as in torch.optim."""
        out = Tensor._target(out)
        check(
            lib.ftorch_optim_get_state(
                out._slot, self._slot[0], Tensor._unwrap(parameter), to_text(name)
            )
        )
        return out

    def set_state(self, parameter: Tensor, name: str, state: Tensor) -> None:
        check(
            lib.ftorch_optim_set_state(
                self._slot[0], Tensor._unwrap(parameter), to_text(name), Tensor._unwrap(state)
            )
        )

    def clip_grad_norm(
        self, max_norm: float, norm_type: float | None = None, *, total_norm: bool = False
    ) -> float | None:
        """With `total_norm`, return the norm before clipping, which a Graph cannot replay."""
        norm = optional("double", 0.0 if total_norm else None)
        kind = optional("double", norm_type)
        check(lib.ftorch_optim_clip_grad_norm(self._slot[0], max_norm, kind, norm))
        return norm[0] if total_norm else None

    def clip_grad_value(self, clip_value: float) -> None:
        check(lib.ftorch_optim_clip_grad_value(self._slot[0], clip_value))

    def scale_gradients(self, factor: float) -> None:
        check(lib.ftorch_optim_scale_gradients(self._slot[0], factor))

    def set_bounds(
        self, parameter: Tensor, lower: ArrayLike | None = None, upper: ArrayLike | None = None
    ) -> None:
        """Replace both bounds, and move the parameter inside. Each is a number or has its shape."""
        arrays = [None if side is None else np.asarray(side, np.float64) for side in (lower, upper)]
        bounds = [ffi.NULL if array is None else to_array(array) for array in arrays]
        check(lib.ftorch_optim_set_bounds(self._slot[0], Tensor._unwrap(parameter), *bounds))

    def distribute(
        self,
        comm: Communicator,
        reduction: Literal["mean", "sum"] | None = None,
        *,
        bucket_bytes: int | None = None,
        shared_memory: bool | None = None,
        device_buffers: bool | None = None,
    ) -> None:
        """Give every rank the parameters and state of rank 0, and combine gradients from now on."""
        numbers = optional("int32_t", to_reduction(reduction)), optional("int32_t", bucket_bytes)
        flags = to_flag(shared_memory), to_flag(device_buffers)
        link = _Link(comm)
        check(lib.ftorch_optim_distribute(self._slot[0], link.transport, *numbers, *flags))

    def set_sample_count(self, count: float) -> None:
        """The weight of this rank when a distributed optimizer averages."""
        check(lib.ftorch_optim_set_sample_count(self._slot[0], count))

    def reduce_gradients(self) -> None:
        """Combine the ranks' gradients now, which clipping or the step would otherwise do."""
        check(lib.ftorch_optim_reduce_gradients(self._slot[0]))

    def reduce_value(self, value: SupportsFloat) -> float:
        """Combine a number, such as the loss, over the ranks as gradients are combined."""
        number = ffi.new("double*", to_number(value))
        check(lib.ftorch_optim_reduce_value(self._slot[0], number))
        return float(number[0])

    def average_buffers(self, model: Model | torch.nn.Module) -> None:
        """Average over the ranks those tensors of the model that the optimizer doesn't hold."""
        if isinstance(model, torch.nn.Module):
            with Tree(model.state_dict(keep_vars=True)) as tree:
                check(lib.ftorch_optim_average_tree(self._slot[0], tree._slot[0]))
        else:
            check(lib.ftorch_optim_average_buffers(self._slot[0], Model._unwrap(model)))

    def delete(self) -> None:
        super().delete()
        self._arrays = []


class Minimizer(Optimizer):
    """An optimizer that runs to a finish. Each step moves the parameters to its next trial."""

    __slots__ = ()

    def _progress(self) -> Any:
        return fetch("ftorch_optim_progress", lib.ftorch_optim_get_progress, self._slot[0])

    @property
    def finished(self) -> bool:
        return bool(self._progress().finished)

    @property
    def converged(self) -> bool:
        return bool(self._progress().converged)

    @property
    def finish_reason(self) -> str:
        """Empty until it has finished."""
        return text(self._progress().finish_reason)

    @property
    def iterations(self) -> int:
        return int(self._progress().iterations)

    @property
    def evaluations(self) -> int:
        return int(self._progress().evaluations)

    @property
    def best_loss(self) -> float:
        return float(self._progress().best_loss)

    def minimize(self, closure: Callable[[], SupportsFloat]) -> None:
        """Run to the finish. `closure` returns the loss, and leaves its gradients."""
        self.zero_grad()
        while not self.finished:
            self.step(closure())

    def restart(self) -> None:
        """Start again from the present parameters, with the curvature learnt so far."""
        check(lib.ftorch_optim_restart(self._slot[0]))
