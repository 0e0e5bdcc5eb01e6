"""Declaring a settings dataclass as ROS parameters."""

import difflib
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Generic, TypeVar

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.lifecycle import LifecycleNode
from rclpy.node import Node
from rclpy.parameter import Parameter

from lucc_perception.errors import LuccError
from lucc_perception.ros.nodes.settings import NODE_SETTINGS
from lucc_perception.settings import Settings, split_list

# One file may serve all nodes.
_ALL_NAMES = {f.name for kind in NODE_SETTINGS.values() for f in fields(kind)}
SettingsT = TypeVar("SettingsT", bound=Settings)


def _coerce(name: str, value: Any, default: Any) -> Any:
    """Accept what people type in YAML: 1 for 1.0, and one item or a string for a list."""
    if isinstance(default, tuple):
        if isinstance(value, str):
            return split_list(value)
        items = value if isinstance(value, Sequence) else [] if value is None else [value]
        return tuple(str(item) for item in items)
    if type(value) is type(default) or (type(value), type(default)) == (int, float):
        return type(default)(value)
    raise LuccError(f"{name} is {value!r}; it must be of type {type(default).__name__}")


class Parameters(Generic[SettingsT]):
    """Keeps `current` equal to a node's parameters, and refuses bad values with the reason."""

    def __init__(self, node: Node, kind: type[SettingsT]) -> None:
        self.locked = False  # while set, only live settings may change
        self._when = (
            "while the node is unconfigured" if isinstance(node, LifecycleNode) else "by a restart"
        )
        self._fields = {declared.name: declared for declared in fields(kind)}
        self.current = kind()
        for name, declared in self._fields.items():
            rules = declared.metadata["choices"] or declared.metadata["limits"] or ""
            descriptor = ParameterDescriptor(
                description=declared.metadata["help"],
                additional_constraints=str(rules),
                dynamic_typing=True,
            )
            default = declared.default
            node.declare_parameter(
                name, (list(default) or "") if isinstance(default, tuple) else default, descriptor
            )
        self.current = self._with(node.get_parameters(list(self._fields)))
        for name in node._parameter_overrides.keys() - {"use_sim_time", *_ALL_NAMES}:
            guesses = difflib.get_close_matches(name, self._fields, 1)
            node.get_logger().warning(
                f"there is no parameter {name}" + "".join(f"; did you mean {g}?" for g in guesses)
            )
        node.add_on_set_parameters_callback(self._on_set)

    def _with(self, parameters: Sequence[Parameter]) -> SettingsT:
        changes = {
            parameter.name: _coerce(
                parameter.name, parameter.value, self._fields[parameter.name].default
            )
            for parameter in parameters
            if parameter.name in self._fields
        }
        for name, value in changes.items():
            if (
                self.locked
                and value != getattr(self.current, name)
                and not self._fields[name].metadata["live"]
            ):
                raise LuccError(f"{name} can change only {self._when}")
        return replace(self.current, **changes)

    def _on_set(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        try:
            self.current = self._with(parameters)
        except LuccError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)
