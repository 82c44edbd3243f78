"""The names by which a configuration finds its posterior, its prior and its regularisers."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import torch

from ..saving.stub import is_the_packages


class Registered:
    """Base of the three interfaces. Each has a table of its own."""

    _known: ClassVar[dict[str, Any]]
    _kind: ClassVar[str]

    @classmethod
    def named(cls, name: Any) -> Any:
        """The class that was registered under `name`."""
        if not isinstance(name, str) or name not in cls._known:
            raise ValueError(
                f"This model needs the {cls._kind} {name!r}, which is not registered. Import the module that defines "
                f"it first. Registered: {', '.join(cls._known)}."
            )
        return cls._known[name]


def built(part: Any, config: Any) -> Any:
    """A prior or a regulariser, with all its tensors among those that are saved. Loading would leave others empty."""
    device = torch.get_default_device()
    with torch.device("cpu" if device.type == "meta" else device):
        whole = part(config)
    for module in whole.modules():
        module._non_persistent_buffers_set.clear()
        for name in [name for name, value in vars(module).items() if isinstance(value, torch.Tensor)]:
            module.register_buffer(name, vars(module).pop(name))
    return whole


Part = TypeVar("Part", bound=type[Registered])


def register(name: str) -> Callable[[Part], Part]:
    """A decorator for a subclass of `Posterior`, `Prior` or `Regularizer`. A model's configuration saves `name`."""

    def add(part: Part) -> Part:
        if not isinstance(part, type) or not issubclass(part, Registered):
            raise ValueError(f"Only a subclass of Posterior, Prior or Regularizer can be registered; got {part!r}.")
        # The same class may come again, when a notebook's cell is run twice.
        if (taken := part._known.get(name, part)).__qualname__ != part.__qualname__ or (
            taken is not part and is_the_packages(taken)
        ):
            raise ValueError(f"The {part._kind} {name!r} is already {taken.__qualname__}. Choose another name.")
        part._known[name] = part
        return part

    if not isinstance(name, str):
        raise ValueError('register needs a name, as in @register("my-posterior").')
    return add
