"""A span while it is being written. Every string reaches it through the masker."""

from dataclasses import dataclass

from otelbridge.mapping.content import TraceContent
from otelbridge.mapping.shorten import shorten_text
from otelbridge.masking import Masker
from otelbridge.run import Json, Run
from otelbridge.settings import Settings
from otelbridge.span import Attributes

LONGEST_LABEL = 256


@dataclass(slots=True)
class Draft:
    run: Run
    attributes: Attributes
    content: TraceContent
    masker: Masker
    settings: Settings

    def label(self, value: str) -> str:
        """A name or an id, made safe."""
        if len(value) * 4 <= LONGEST_LABEL:
            return self.masker.label(value)
        return shorten_text(self.masker.text(value), LONGEST_LABEL)

    def set_label(self, attribute: str, value: Json) -> None:
        if type(value) is str and value:
            self.attributes[attribute] = self.label(value)

    def text(self, value: str) -> str:
        return self.content.layout.short(self.masker.text(value))

    def write_inputs(self) -> None:
        """The run's inputs as they are. A root's read whole in a trace viewer, even if a child has written them."""
        if self.settings.capture.inputs and self.run.inputs is not None:
            self.content.write_state("input", self.run.inputs, spelled_out=1000 if self.run.parent_id is None else 0)

    def write_outputs(self) -> None:
        """The run's outputs as they are. A root's show at least the answer."""
        if self.settings.capture.outputs and self.run.outputs is not None:
            self.content.write_state("output", self.run.outputs, spelled_out=1 if self.run.parent_id is None else 0)
