"""Models that make the given tool calls in turn, and then answer with what the last one returned."""

import itertools


def inspect_model(*calls):
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    name, steps = "mockllm/model", iter(calls)

    def answer(messages, *_):
        call = next(steps, None)
        output = (
            ModelOutput.for_tool_call(name, *call)
            if call
            else ModelOutput.from_content(name, messages[-1].text)
        )
        output.usage = ModelUsage()  # or else Inspect would download a tokenizer
        return output

    return get_model(name, custom_outputs=answer, memoize=False)


def langchain_model(*calls):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    steps = enumerate(calls)

    class Model(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *_, **__):
            chosen = [
                {"id": f"call{n}", "name": name, "args": args}
                for n, (name, args) in itertools.islice(steps, 1)
            ]
            message = AIMessage("" if chosen else messages[-1].text, tool_calls=chosen)
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Model()


def pydantic_model(*calls):
    from pydantic_ai import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    steps = iter(calls)

    def answer(messages, _):
        call = next(steps, None)
        return ModelResponse([ToolCallPart(*call) if call else TextPart(str(messages[-1].parts[-1].content))])

    return FunctionModel(answer)


def openai_model(*calls):
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    steps = [[function_call(name, args, call_id=f"call{n}")] for n, (name, args) in enumerate(calls)]
    last = ModelStep.respond(lambda call: [assistant_message(str(call.input[-1]["output"]))])
    return ScriptedModel([*steps, last])
