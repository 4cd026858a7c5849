"""A chat client for tests: the official one, with every reply checked against its own types."""

import base64
import json
from dataclasses import dataclass, field

import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk

TIER = "flash-3.8-med"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Today's weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"$ref": "#/$defs/City"}, "days": {"type": "number"}},
            "required": ["city"],
            "$defs": {"City": {"type": "string"}},
        },
    },
}


def user(*parts):
    return {"role": "user", "content": [{"type": "text", "text": it} if isinstance(it, str) else it for it in parts]}


def assistant(text):
    return {"role": "assistant", "content": text}


def image(content=PNG):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(content).decode()}"}}


def document(name, text):
    return {"type": "file", "file": {"filename": name, "file_data": base64.b64encode(text.encode()).decode()}}


def says(content="", **calls):
    """The simulator's action for a turn with the host's tools. Each keyword has a tool's calls."""
    made = [{name: arguments} for name, each in calls.items() for arguments in each]
    return {"do": "answer", "data": {"content": content, "tool_calls": made}}


@dataclass
class Streamed:
    chunks: list = field(default_factory=list)
    error: openai.APIError | None = None
    job: str = ""

    @property
    def pieces(self):
        return [it.delta.content for chunk in self.chunks for it in chunk.choices if it.delta.content]

    @property
    def text(self):
        return "".join(self.pieces)

    @property
    def finishes(self):
        return [it.finish_reason for chunk in self.chunks for it in chunk.choices if it.finish_reason]


class Chatter:
    def __init__(self, server):
        self.client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.token, max_retries=0, timeout=120)
        self.raw = self.client.chat.completions.with_raw_response

    def ask(self, *messages, model=TIER, **options):
        response = self.raw.create(model=model, messages=messages, **options)
        return ChatCompletion.model_validate(json.loads(response.text), strict=True)

    def say(self, history, *parts, **options):
        """Take a turn, and add both of its messages to the history."""
        history.append(user(*parts))
        history.append(self.ask(*history, **options).choices[0].message.model_dump())
        return history[-1]["content"]

    def stream(self, *messages, at_first_text=None, model=TIER, **options):
        response = self.raw.create(model=model, messages=messages, stream=True, **options)
        streamed = Streamed(job=response.headers["x-agypool-job"])
        try:
            for chunk in response.parse():
                streamed.chunks.append(ChatCompletionChunk.model_validate(chunk.to_dict(), strict=True))
                if at_first_text and streamed.text:
                    at_first_text, _ = None, at_first_text()
        except openai.APIError as error:
            streamed.error = error
        return streamed
