"""The HTTP side: models.list and streamGenerateContent, with a key or, as on Google Cloud, with a token."""

import json
import math
import re
import select
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agypool_sim.account import Account
from agypool_sim.job import Job
from agypool_sim.scenario import load_scenario
from support.gemini import errors, model
from support.gemini.conversation import Conversation, identify

KEY, TOKEN = "loopback-key", "loopback-token"
MODELS = ("gemini-3.8-flash", "gemini-3.1-pro-preview", "gemini-4-neon", "gemini-4-argon")
_MAX_REQUEST_BYTES, _MAX_TOKENS = 100_000_000, 1_048_576
_FINISH_REASONS = {"content_filter": "SAFETY", "cut_off": "MAX_TOKENS"}


class Gemini(ThreadingHTTPServer):
    """Follows the simulator's scenario. It logs each turn as a `start`, and each model call as a `call`."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.actions, self.answers = {}, set()
        self.finish_reasons = []
        """Each of these takes the place of STOP once. None sends no reason."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        with suppress(ConnectionError):  # an engine that was killed
            raise


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self._serve(self._list_models)

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/token":
            self._send(200, {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"})
        else:
            self._serve(lambda scenario: self._generate(scenario, raw))

    def _serve(self, route):
        scenario = load_scenario()
        try:
            if "/projects/" in self.path and self.headers["Authorization"] != f"Bearer {TOKEN}":
                raise errors.bad_token()
            if "/projects/" not in self.path and (self.headers["X-Goog-Api-Key"] != KEY or not scenario.signed_in):
                raise errors.bad_key()
            route(scenario)
        except errors.ApiError as error:
            self._send(error.code, error.body)

    def _list_models(self, scenario):
        if not self.path.startswith("/v1beta/models"):
            raise errors.ApiError(404, "NOT_FOUND", "Not found.")
        if not scenario.model_list:
            raise errors.overloaded()
        methods = {name: ["generateContent"] for name in _offered(scenario)} | {"gemini-embedding": ["embedContent"]}
        listed = [
            {"name": f"models/{name}", "displayName": name.title(), "supportedGenerationMethods": supported}
            for name, supported in methods.items()
        ]
        self._send(200, {"models": listed})

    def _generate(self, scenario, raw):
        name = re.search(r"/models/([^:]+):streamGenerateContent\?alt=sse$", self.path)[1]
        if name not in _offered(scenario):
            raise errors.no_model(name)
        if len(raw) > _MAX_REQUEST_BYTES:
            raise errors.invalid(f"Request payload size exceeds the limit: {_MAX_REQUEST_BYTES} bytes.")
        body, account = json.loads(raw), Account(scenario)
        seen = Conversation(body, self.server.answers)
        characters = len(raw.decode()) - seen.document_characters
        if (tokens := characters // 4 + seen.document_tokens) > _MAX_TOKENS:
            raise errors.invalid(f"The input token count ({tokens}) exceeds the maximum allowed ({_MAX_TOKENS}).")
        job = Job.from_prompt("\n".join([seen.request or "", *seen.given]), [])
        if seen.turn_begins:
            action = self.server.actions[body["sessionId"]] = _choose(account, job)
            account.log(
                "start",
                prompt=seen.prompts[-1],
                history=seen.prompts[:-1],
                resumed=len(seen.prompts) > 1,
                action=action["do"],
                model=name,
                thinking=body["generationConfig"].get("thinkingConfig", {}).get("thinkingLevel"),
                tools=sorted(seen.tools),
                schema=seen.tools.get("finish"),
            )
        action = self.server.actions.get(body["sessionId"], {"do": "answer"})
        if action["do"] in errors.BY_ACTION:
            raise errors.BY_ACTION[action["do"]]()
        delay = job.seconds(action.get("delay", scenario.delay))
        if action["do"] != "slow":
            self._pause(math.inf if action["do"] in ("timeout", "hang") else delay)
        part, sound = model.next_part(seen, action)
        reason = _FINISH_REASONS.get(
            action["do"], self.server.finish_reasons.pop() if self.server.finish_reasons else "STOP"
        )
        if sound and reason == "STOP" and action["do"] != "crash":
            self.server.answers.add(identify(part))
        output = len(json.dumps(part)) // 4
        account.log("call", characters=characters, tokens=tokens + output, results=seen.results)
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": output, "totalTokenCount": tokens + output}
        self._stream(part, reason, usage, delay if action["do"] == "slow" else 0, breaks=action["do"] == "crash")

    def _stream(self, part, reason, usage, seconds, breaks):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        text, count = part.get("text"), max(3, math.ceil(seconds * 10))
        cuts = [len(text or "") * index // count for index in range(count + 1)]
        parts = [{"text": text[cuts[index] : cuts[index + 1]]} for index in range(count)] if text else [part]
        for index, piece in enumerate(parts, 1):
            last = index == len(parts)
            if last and breaks:
                raise ConnectionAbortedError
            candidate = {"content": {"role": "model", "parts": [piece]}} | (
                {"finishReason": reason} if last and reason else {}
            )
            event = {"candidates": [candidate]} | ({"usageMetadata": usage} if last else {})
            self._chunk(f"data: {json.dumps(event)}\r\n\r\n".encode())
            self._pause(0 if last else seconds / count)
        self._chunk(b"")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _pause(self, seconds):
        """Wait, unless the engine hangs up."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if select.select([self.connection], [], [], min(left, 60))[0]:
                raise ConnectionAbortedError

    def _send(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)


def _offered(scenario):
    """A scenario names models as agy does, with an effort."""
    return [name for name in MODELS if any(slug.startswith(name) for slug in scenario.models or MODELS)]


def _choose(account, job):
    if account.scenario.outage:
        return account.scenario.outage
    if account.spend("gemini") is not None:
        return {"do": "quota"}
    return account.next_action(job, account.next_launch())
