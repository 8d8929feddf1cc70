"""What the drop-ins for torch.optim's classes share."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar

import torch

from . import _algorithms, _spelling
from .errors import ArgumentError
from .tensor import from_torch

# What schedulers change. Any other change of options makes a new core.
_SCHEDULED = {"learning_rate", "momentum", "beta_1"}


class DropIn(torch.optim.Optimizer):
    """Steps through an optimizer of the core, which follows any change to `param_groups`.

    The core owns the state. Reading `state` takes it over, and the next step gives it back.
    """

    _algorithm: ClassVar[str]
    _core: Any = None
    _core_has_state = False

    @property
    def _step_supports_amp_scaling(self) -> bool:
        """With fused=True the base class would promise to unscale the gradients itself."""
        return False

    @_step_supports_amp_scaling.setter
    def _step_supports_amp_scaling(self, _: bool) -> None:
        pass

    @property
    def state(self) -> Any:
        if self._core_has_state:
            for parameter in self._parameters:
                tensor = from_torch(parameter)
                names = self._core.state_names(tensor)
                items = {name: self._core.get_state(tensor, name).to_torch() for name in names}
                if items := _spelling.state_to_pytorch(self._algorithm, items):
                    self.__dict__["state"][parameter] = items
            self._core_has_state = False
        return self.__dict__["state"]

    @state.setter
    def state(self, state: Any) -> None:
        self.__dict__["state"] = state
        self._core_has_state = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._core_has_state = False
        super().__setstate__(state)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        self._current_core().step()
        return loss

    def _current_core(self) -> Any:
        groups = [group for group in self.param_groups if group["params"]]
        members = [list(map(id, group["params"])) for group in groups]
        options = list(map(self._options, groups))
        if not (self._core_has_state and members == self._members and self._reschedule(options)):
            self._rebuild(groups, options)
        self._members: list[list[int]] = members
        self._given: list[dict[str, Any]] = options
        return self._core

    def _options(self, group: dict[str, Any]) -> dict[str, Any]:
        if group.get("differentiable"):
            raise ArgumentError("the step cannot be differentiated; use torch.optim for that")
        options = _spelling.options_from_pytorch(group)
        return {
            name: float(value) if isinstance(value, torch.Tensor) else value
            for name in _spelling.option_names(self._algorithm)
            if (value := options.get(name)) is not None
        }

    def _reschedule(self, options: list[dict[str, Any]]) -> bool:
        """Pass on the changes that schedulers make. False if there are others."""
        for index, (new, old) in enumerate(zip(options, self._given, strict=True)):
            changed = {name for name, _ in new.items() ^ old.items()}
            if not changed <= _SCHEDULED:
                return False
            for name in changed:
                self._core.set_option(name, new[name], index)
                old[name] = new[name]
        return True

    def _rebuild(self, groups: list[dict[str, Any]], options: list[dict[str, Any]]) -> None:
        states = self.state
        parameters = [parameter for group in groups for parameter in group["params"]]
        # The core wants something trainable in its first group, where PyTorch doesn't.
        first = groups[0]["params"][0]
        was_trainable = first.requires_grad
        try:
            first.requires_grad_(True)
            core = getattr(_algorithms, self._algorithm)(groups[0]["params"], **options[0])
            for group, given in zip(groups[1:], options[1:], strict=True):
                core.add_param_group(group["params"], **given)
        finally:
            first.requires_grad_(was_trainable)
        for parameter in parameters:
            state = _spelling.state_from_pytorch(self._algorithm, states.get(parameter, {}))
            for name, value in state.items():
                core.set_state(from_torch(parameter), name, from_torch(value))
        self._core, self._parameters = core, parameters
        self.__dict__["state"] = defaultdict(dict)
        self._core_has_state = True


class MinimizingDropIn(DropIn):
    """Each step runs up to max_iter iterations, always with the strong Wolfe search."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        if closure is None:
            raise ArgumentError("LBFGS needs a closure")
        losses = []

        def evaluate() -> Any:
            with torch.enable_grad():
                losses.append(closure())
            return losses[-1]

        core = self._current_core()
        core.restart()
        core.minimize(evaluate)
        return losses[0]
