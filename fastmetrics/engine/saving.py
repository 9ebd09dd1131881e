"""All that an evaluator is made of, in a state file."""

from typing import Any, BinaryIO, NamedTuple

from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.options import Options
from fastmetrics.engine.fields import from_tree, to_tree
from fastmetrics.engine.shards import Shard
from fastmetrics.engine.state import State
from fastmetrics.io.spill import Keeper, SpillArea
from fastmetrics.io.state import StateFile, write_tree

_KIND = "state"
_SHARE_IN_MEMORY = 0.01  # of the budget, for a loaded state's long arrays: many states may be loaded to be merged


class Contents(NamedTuple):
    options: Options
    fixed: Any
    shards: list[tuple[Shard, State]]
    partial: bool = False  # whether shards may be missing


class Schema(NamedTuple):
    """The types of one task's contents."""

    task: str
    options: type[Options]
    fixed: type | None
    state: type[State]

    def write(self, file: BinaryIO, contents: Contents) -> None:
        shards = [to_tree(Shard, shard) | {"state": to_tree(self.state, state)} for shard, state in contents.shards]
        tree = {
            "kind": _KIND,
            "task": self.task,
            "options": contents.options.for_saving(),
            "fixed": to_tree(self.fixed, contents.fixed),
            "shards": shards,
            "partial": contents.partial,
        }
        write_tree(file, tree)

    def read(self, file: StateFile, settings: dict[str, Any]) -> Contents:
        options = self.options_of(file.outline["options"], settings)
        tree = file.tree(keeper(options))
        try:
            states = [from_tree(self.state, shard.pop("state")) for shard in tree["shards"]]
            shards = [from_tree(Shard, shard) for shard in tree["shards"]]
            fixed = from_tree(self.fixed, tree["fixed"])
            return Contents(options, fixed, list(zip(shards, states, strict=True)), tree["partial"])
        except KeyError as error:
            raise InputError(f"{file} has the field {error}, which this release lacks. Upgrade fastmetrics.") from None

    def options_of(self, saved: dict[str, Any], settings: dict[str, Any]) -> Options:
        """The saved options, with the loader's own `settings`."""
        options = self.options(**saved | settings)
        if fixed_by_state := settings.keys() & options.defining().keys():
            raise OptionError(f"{', '.join(fixed_by_state)}: a saved state keeps the value that it was made with.")
        return options


def task_of(file: StateFile) -> str:
    if file.outline.get("kind") != _KIND:
        raise InputError(f"{file} is a checkpoint, not a state. Run its command again to go on from it.")
    return str(file.outline["task"])


def keeper(options: Options) -> Keeper:
    return Keeper(_SHARE_IN_MEMORY * options.memory_bytes, SpillArea(options.temp_dir))
