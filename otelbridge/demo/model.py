"""The scripted stand-in for a model. It reports gpt-4o-mini's name and plausible usage, so that costs show."""

import time
from collections.abc import Iterator
from typing import Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LangSmithParams
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

_MODEL = "gpt-4o-mini"
_CHARACTERS_PER_TOKEN = 4
_TOOL_DEFINITION_TOKENS = 240


class ScriptedModel(BaseChatModel):
    replies: Iterator[AIMessage]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return LangSmithParams(ls_provider="openai", ls_model_name=_MODEL, ls_model_type="chat")

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        reply = next(self.replies)
        read = _TOOL_DEFINITION_TOKENS + sum(map(_tokens, messages))
        written = _tokens(reply)
        time.sleep(0.04)
        if run_manager:
            run_manager.on_llm_new_token("")
        time.sleep(written * 0.003)
        reply.usage_metadata = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        reply.response_metadata = {"model_name": _MODEL, "finish_reason": "tool_calls" if reply.tool_calls else "stop"}
        return ChatResult(generations=[ChatGeneration(message=reply)])


def _tokens(message: BaseMessage) -> int:
    return len(f"{message.content}{getattr(message, 'tool_calls', '')}") // _CHARACTERS_PER_TOKEN + 4
