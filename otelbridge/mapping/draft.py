"""A span while it is being written. Every string reaches it through the masker."""

from collections.abc import Callable

from msgspec import Struct

from otelbridge.mapping.content import TraceContent
from otelbridge.masking import Masker
from otelbridge.run import Json, Run
from otelbridge.settings import Settings
from otelbridge.span import Attributes


class Draft(Struct):
    run: Run
    attributes: Attributes
    content: TraceContent
    masker: Masker
    settings: Settings
    label: Callable[[str], str]
    """Makes a name or an id safe."""

    def set_label(self, attribute: str, value: Json) -> None:
        if type(value) is str and value:
            self.attributes[attribute] = self.label(value)

    def text(self, value: str) -> str:
        return self.content.layout.short(self.masker.text(value))

    def write_inputs(self) -> None:
        """The run's inputs as they are. A root's read whole in a trace viewer, even if a child has written them."""
        if self.settings.capture.inputs and self.run.inputs is not None:
            self.content.write_state("input", self.run.inputs, 1000 if self.run.parent_id is None else 0)

    def write_outputs(self) -> None:
        """The run's outputs as they are. A root's show at least the answer."""
        if self.settings.capture.outputs and self.run.outputs is not None:
            self.content.write_state("output", self.run.outputs, 1 if self.run.parent_id is None else 0)
