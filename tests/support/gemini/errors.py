"""The API's errors, in the shape of google.rpc.Status."""

_RPC = "type.googleapis.com/google.rpc"
_METRIC = "generativelanguage.googleapis.com/generate_content_free_tier_requests"


class ApiError(Exception):
    def __init__(self, code, status, message, *details):
        self.code = code
        self.body = {"error": {"code": code, "message": message, "status": status, "details": list(details)}}


def invalid(message="Request contains an invalid argument."):
    return ApiError(400, "INVALID_ARGUMENT", message)


def bad_key():
    info = {"@type": f"{_RPC}.ErrorInfo", "reason": "API_KEY_INVALID", "domain": "googleapis.com"}
    return ApiError(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.", info)


def bad_token():
    return ApiError(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.")


def no_model(name):
    return ApiError(404, "NOT_FOUND", f"models/{name} is not found for API version v1beta.")


def overloaded():
    return ApiError(503, "UNAVAILABLE", "The model is overloaded. Please try again later.")


def over_quota(period):
    """The two limits have one message and one hint. Only the quota's id tells a day from a minute."""
    violation = {"quotaMetric": _METRIC, "quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    return ApiError(
        429,
        "RESOURCE_EXHAUSTED",
        "You exceeded your current quota, please check your plan and billing details. For more information on this "
        "error, head to: https://ai.google.dev/gemini-api/docs/rate-limits.\n"
        f"* Quota exceeded for metric: {_METRIC}, limit: 250\nPlease retry in 8.5s.",
        {"@type": f"{_RPC}.QuotaFailure", "violations": [violation]},
        {"@type": f"{_RPC}.RetryInfo", "retryDelay": "8s"},
    )


BY_ACTION = {
    "auth": bad_key,
    "capacity": overloaded,
    "invalid_argument": invalid,
    "quota": lambda: over_quota("Day"),
    "rate_limit": lambda: over_quota("Minute"),
}
