"""The engine that runs each attempt on Google's SDK, in a process forked for it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from agypool.model.doctor import DoctorCheck
from agypool.model.errors import PoolUnavailable
from agypool.model.outcome import Outcome
from agypool.model.tier import DEFAULT_TIER, TIERS
from agypool.settings import Settings
from agypool.settings.loading import require_sign_in
from agypool.system.engines import erase_conversation, sdk_state, sdk_version
from agypool_worker.engine.base import AttemptSetup, Engine, EngineSession
from agypool_worker.engine.causes import Cause, cause_of_text
from agypool_worker.engine.process import Child, EngineProcess, TimeLimits, Turn
from agypool_worker.engine.sdk import model_names
from agypool_worker.engine.sdk.fork_client import ForkServer
from agypool_worker.engine.sdk.request import ConversationSpec, RunnerRequest, as_line
from agypool_worker.engine.sdk.session import SdkSession
from agypool_worker.engine.transcript import Transcript, field, read_object

_PROBE_SECONDS = 30


class SdkEngine(Engine):
    name = "sdk"

    def __init__(self, settings: Settings, tag: dict[str, str]) -> None:
        super().__init__(settings, tag)
        self._version, self._state = sdk_version(), sdk_state(settings)
        if settings.auth:
            require_sign_in(settings)
        if settings.auth == "cloud" and not self.env.get("GOOGLE_CLOUD_PROJECT"):
            raise PoolUnavailable("On Google Cloud the sdk engine needs GOOGLE_CLOUD_PROJECT.", "INVALID_SETTING")
        self._state.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self._state / "conversations").mkdir(exist_ok=True)
        self._server = ForkServer(self.env, self._state)
        self._server.ensure()
        if settings.auth:
            self._try_start()

    def version(self) -> str:
        self._server.ensure()
        return self._version

    def session(self, setup: AttemptSetup) -> EngineSession:
        return SdkSession(setup, self._state, partial(self._start, env=setup.extra_env))

    def list_models(self) -> dict[str, str] | Cause:
        lines: list[str] = []
        try:
            self._probe(None, Transcript(on_line=lines.append))
        except (OSError, PoolUnavailable) as error:
            return Cause(Outcome.CAPACITY, str(error))
        reply = read_object("".join(lines))
        if "models" in reply:
            return model_names.slugs(reply["models"])
        return cause_of_text(field(reply, "error", str) or "The request for the model list was not answered.")

    def checks(self) -> Iterator[DoctorCheck]:
        detail = f"Google's SDK, version {self._version}"
        if address := self.env.get("GOOGLE_GEMINI_BASE_URL") or self.env.get("GOOGLE_VERTEX_BASE_URL"):
            detail += f", calling {address}"
        yield DoctorCheck(name="sdk", status="ok", detail=detail)

    @contextmanager
    def _start(self, spec: ConversationSpec | None, env: dict[str, str]) -> Iterator[Child]:
        """Fork a runner for a conversation or, without one, for the model list."""
        request = RunnerRequest(cloud=self.settings.auth == "cloud", env=env, spec=spec)
        with self._server.fork() as runner:
            assert runner.stdin
            unsent = memoryview(as_line(request))
            while unsent:
                unsent = unsent[os.write(runner.stdin.fileno(), unsent) :]
            yield runner

    def _try_start(self) -> None:
        """Open a conversation and send nothing. A host that cannot run the SDK's engine must not take jobs."""
        model, _ = model_names.api_model(TIERS[DEFAULT_TIER].model, None)
        spec = ConversationSpec(conversation=str(uuid.uuid4()), api_model=model, folder=self._state, state=self._state)
        transcript = Transcript()
        self._probe(spec, transcript)
        erase_conversation(self.settings, spec.conversation)
        if not transcript.started:
            said = transcript.stderr.tail.strip()[-500:]
            raise PoolUnavailable(f"The engine of Google's SDK does not start on this host: {said}", "SDK_NOT_FOUND")

    def _probe(self, spec: ConversationSpec | None, transcript: Transcript) -> None:
        with self._start(spec, {}) as runner:
            EngineProcess(runner, TimeLimits()).take_turn(Turn(b"", _PROBE_SECONDS, transcript))
