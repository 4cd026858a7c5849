"""The SDK's configuration for a conversation, and the parts of a message."""

import os
from typing import Any

from google.antigravity import LocalAgentConfig, types
from google.antigravity.hooks import policy
from google.antigravity.models import DEFAULT_IMAGE_GENERATION_MODEL

from agypool_worker.engine.sdk.events import SDK_TOOLS
from agypool_worker.engine.sdk.request import ConversationSpec, RunnerFile

_CODING_RETRIES = 2


def retries_in_a_turn(spec: ConversationSpec) -> int:
    """Return how often in a row the engine may ask the model to mend its output before the turn fails."""
    one_call = spec.agent and set(spec.agent.tools) <= {"finish"}
    return 0 if one_call else _CODING_RETRIES


def configure(spec: ConversationSpec, cloud: bool, hooks: list[Any]) -> LocalAgentConfig:
    agent, endpoint = spec.agent, _endpoint(cloud, spec.thinking)
    instructions: str | types.CustomSystemInstructions | None = None
    if agent:
        instructions = agent.instructions if agent.coding else types.CustomSystemInstructions(text=agent.instructions)
    modes = types.SessionContinuationMode
    return LocalAgentConfig(
        models=[
            types.ModelTarget(name=spec.api_model, endpoint=endpoint),
            # Left to the SDK, the image model would get an endpoint of its own, at Google's address.
            types.ModelTarget(name=DEFAULT_IMAGE_GENERATION_MODEL, types=[types.ModelType.IMAGE], endpoint=endpoint),
        ],
        system_instructions=instructions,
        capabilities=types.CapabilitiesConfig(
            enabled_tools=[SDK_TOOLS.get(tool) or types.BuiltinTools(tool) for tool in agent.tools] if agent else None,
            enable_subagents=not agent,
            run_command_config=types.RunCommandConfig(enable_sandbox=spec.sandbox),
        ),
        # The hooks decide, since the SDK's policies cannot open a folder outside the workspace for reading alone.
        policies=[policy.allow_all()],
        hooks=hooks,
        workspaces=[str(spec.folder)],
        conversation_id=spec.conversation,
        session_continuation_mode=modes.RESUME if spec.must_exist else modes.CREATE_OR_RESUME,
        save_dir=str(spec.state / "conversations"),
        app_data_dir=str(spec.state),
        response_schema=spec.answer_schema,
        # The pool retries a server's errors itself, for the whole fleet and without holding a slot.
        retry_config=types.RetryConfig(
            api_retry=types.ModelAPIRetryConfig(max_retries=0),
            model_output_retry=types.ModelOutputRetryConfig(max_retries=retries_in_a_turn(spec)),
        ),
    )


def message_part(file: RunnerFile) -> types.Image | types.Document:
    data = file.path.read_bytes()[file.start :] if file.decoded_text is None else file.decoded_text.encode()
    kind = types.Image if file.media_type.startswith("image/") else types.Document
    # This skips the SDK's validation, whose list lacks GIF and HEIC although the engine passes them on.
    return kind.model_construct(data=data, mime_type=file.media_type, description=None)


def _endpoint(cloud: bool, thinking: str | None) -> types.ModelEndpoint:
    options = types.GeminiModelOptions(thinking_level=types.ThinkingLevel(thinking) if thinking else None)
    if cloud:
        return types.VertexEndpoint(
            project=os.environ.get("GOOGLE_CLOUD_PROJECT"),
            location=os.environ.get("GOOGLE_CLOUD_LOCATION") or "global",
            options=options,
        )
    # The key is taken out of the environment, so that the commands of a job do not inherit it.
    key = os.environ.pop("GEMINI_API_KEY", None)
    return types.GeminiAPIEndpoint(api_key=key, base_url=os.environ.get("GOOGLE_GEMINI_BASE_URL"), options=options)
