"""A task's options as the keyword parameters of its function, and in its `help()`."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, Concatenate, Protocol, overload

from fastmetrics.core.declaring import Declared, Source, declared


class _Spreader[**P, Given](Protocol):
    @overload
    def __call__[A, R](self, function: Callable[[A, Given], R], /) -> Callable[Concatenate[A, P], R]: ...
    @overload
    def __call__[A, B, R](self, function: Callable[[A, B, Given], R], /) -> Callable[Concatenate[A, B, P], R]: ...


def takes[**P, T](options: Callable[P, T]) -> _Spreader[P, T]:
    """Spread a function's last parameter, an `options` value, into real keyword parameters."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        inputs = list(signature.parameters.values())[:-1]

        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if len(args) > len(inputs):
                raise TypeError(f"{function.__qualname__}() takes its options as keywords")
            named = {given.name: keywords.pop(given.name) for given in inputs if given.name in keywords}
            chosen = typing.cast(Any, options)(**keywords)
            chosen.refuse_idle()
            return function(*args, **named, options=chosen)

        keywords = [_parameter(entry) for entry in declared(typing.cast(type, options))]
        vars(call)["__signature__"] = signature.replace(parameters=[*inputs, *keywords])
        call.__doc__ = _documented(function.__doc__, declared(typing.cast(type, options)))
        return call

    return decorate


def _parameter(entry: Declared) -> inspect.Parameter:
    """Without its type, which `_documented` spells out."""
    return inspect.Parameter(entry.name, inspect.Parameter.KEYWORD_ONLY, default=entry.default)


def _documented(docstring: str | None, entries: list[Declared]) -> str:
    """`docstring` with a section on the options, before its examples."""
    text, prompt, examples = inspect.cleandoc(docstring or "").partition(">>>")
    lines = ["Parameters", "----------"]
    for entry in entries:
        lines += [f"{entry.name} : {_type_text(entry)}", f"    {entry.help}{entry.default_text}"]
    sections = [text.strip(), "\n".join(lines)]
    if examples:
        sections.append(f"Examples\n--------\n{prompt}{examples}")
    return "\n\n".join(filter(None, sections))


def _type_text(entry: Declared) -> str:
    if entry.item is Source:
        return "path, table or dict of arrays"
    kinds = typing.get_args(entry.plain_type) or [entry.plain_type]
    one = " or ".join(map(repr, entry.choices)) or " or ".join(kind.__name__ for kind in kinds)
    return f"{one}; one or several" if entry.many else one
