"""The names by which a configuration finds its posterior, its prior and its regularisers."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar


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


Part = TypeVar("Part", bound=type[Registered])


def register(name: str) -> Callable[[Part], Part]:
    """A decorator for a subclass of `Posterior`, `Prior` or `Regularizer`. A model's configuration saves `name`."""

    def add(part: Part) -> Part:
        if not isinstance(part, type) or not issubclass(part, Registered):
            raise ValueError(f"Only a subclass of Posterior, Prior or Regularizer can be registered; got {part!r}.")
        # The same class may come again, when a notebook's cell is run twice.
        if (taken := part._known.get(name, part)).__qualname__ != part.__qualname__ or (
            taken is not part and taken.__module__.startswith("optimus_hf.")
        ):
            raise ValueError(f"The {part._kind} {name!r} is already {taken.__qualname__}. Choose another name.")
        part._known[name] = part
        return part

    if not isinstance(name, str):
        raise ValueError('register needs a name, as in @register("my-posterior").')
    return add
