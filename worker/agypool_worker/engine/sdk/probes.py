"""The SDK's free probe: the model list, which also shows whether Google accepts the sign-in."""

import os

import google.auth
import google.auth.transport.requests
from google import genai
from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import errors

_TIMEOUT_MS = 20_000
_CLOUD_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def list_models(cloud: bool) -> dict[str, object]:
    """Return `models`, as labels by the API's name and empty if the server has no list, or an `error`."""
    try:
        return {"models": _check_cloud() if cloud else _ask_gemini()}
    except errors.APIError as error:
        if error.code in (404, 405, 501):  # a gateway that serves only model calls
            return {"models": {}}
        return {"error": f"Error {error.code}, {error.status}: {error.message}"}
    except Exception as error:  # each HTTP library has error classes of its own
        refused = isinstance(error, GoogleAuthError) and not isinstance(error, TransportError) and not error.retryable
        return {"error": f"{'Authentication failed' if refused else 'The request failed'}: {error}"}


def _ask_gemini() -> dict[str, str]:
    # The engine calls v1beta too. The stable version lists no preview models.
    address = os.environ.get("GOOGLE_GEMINI_BASE_URL")
    options = genai.types.HttpOptions(base_url=address, api_version="v1beta", timeout=_TIMEOUT_MS)
    with genai.Client(vertexai=False, api_key=os.environ.get("GEMINI_API_KEY"), http_options=options) as client:
        return {
            model.name.removeprefix("models/"): model.display_name or model.name
            for model in client.models.list(config={"page_size": 1000})
            if model.name and "generateContent" in (model.supported_actions or ["generateContent"])
        }


def _check_cloud() -> dict[str, str]:
    """Try the Cloud credentials and return no models, since Cloud has no list of what a project may use."""
    credentials, _ = google.auth.default(scopes=[_CLOUD_SCOPE])
    credentials.refresh(google.auth.transport.requests.Request())  # type: ignore[no-untyped-call]
    return {}
