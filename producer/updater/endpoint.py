"""An OpenAI-compatible endpoint. Its key leaves this file only in a request's header."""

import json
import os
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from beliefwax.schemas.endpoint_defaults import RETRIES, TIMEOUT
from beliefwax.schemas.errors import BeliefwaxError, needs_extra
from beliefwax.schemas.json_schema import schema_text
from beliefwax.schemas.wording import shortened

_HIDDEN = "[OPENAI_API_KEY]"
_SHORTEST_SECRET = 12  # local servers are given words such as `ollama`, which a user may say too
_ABOUT_THE_REQUEST = (400, 413, 422)
_PASSING = (408, 409, 429)


class EndpointError(BeliefwaxError):
    """No reply came, through no fault of the exchange. If `is_transient`, one may come later."""

    def __init__(self, message: str, is_transient: bool = False) -> None:
        super().__init__(message)
        self.is_transient = is_transient


class Rejected(Exception):
    """The endpoint will not take this request, as when it is too long for the model."""


class Reply(NamedTuple):
    text: str
    is_cut_short: bool = False


class Endpoint:
    """Safe for several threads. The client waits out rate limits, and retries `retries` times."""

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        max_tokens: int | None = None,
    ) -> None:
        with needs_extra("distill", "The updater"):
            import openai

        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
        _check(base_url, self._key)
        self._client = openai.OpenAI(
            api_key=self._key or "none",  # the client insists on one
            base_url=base_url or "https://api.openai.com/v1",
            timeout=timeout,
            max_retries=retries,
        )
        url = self._client.base_url
        self._place = f"{url.scheme}://{url.netloc.decode()}"  # the rest may hold a secret
        self._timeout = timeout
        schema = {"name": "deltas", "strict": True, "schema": json.loads(schema_text("updater"))}
        self._options: dict[str, Any] = {
            "model": model,
            "response_format": {"type": "json_schema", "json_schema": schema},
            **({"max_completion_tokens": max_tokens} if max_tokens else {}),
        }

    def __enter__(self) -> "Endpoint":
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def ask(self, messages: list[Any]) -> Reply:
        """Raises `Rejected` or `EndpointError`, never the client's own: those may quote the key."""
        import openai

        try:
            completion = self._client.chat.completions.create(messages=messages, **self._options)
            choice = completion.choices[0]
            text = choice.message.content or choice.message.refusal or ""
            return Reply(self.without_key(text.strip()), choice.finish_reason == "length")
        except openai.APIStatusError as error:
            failure = self._refusal(error.status_code, error.body)
        except openai.APITimeoutError:
            failure = self._error(f"no reply within {self._timeout:g} s", is_transient=True)
        except openai.APIConnectionError as error:
            cause = self._quoted(error.__cause__ or error)
            failure = self._error(f"no connection ({cause})", is_transient=True)
        except (openai.APIError, AttributeError, LookupError, TypeError, ValueError):
            # The client checks no response's shape, and gives a web page as plain text.
            failure = self._error(
                "its answer is not a chat completion; check the base URL, which mostly ends in /v1",
                is_transient=True,
            )
        raise failure

    def without_key(self, text: str) -> str:
        """For text that is to be stored."""
        return self._hidden(text) if len(self._key) >= _SHORTEST_SECRET else text

    def _refusal(self, status: int, body: object) -> Exception:
        if status in (401, 403):  # servers quote a part of the key here, which no search would find
            fix = "check OPENAI_API_KEY, and that it may use this model"
            return self._error(f"status {status}; {fix if self._key else 'set OPENAI_API_KEY'}")
        said = self._quoted(body.get("message", body) if isinstance(body, dict) else body)
        if status in _ABOUT_THE_REQUEST:
            return Rejected(f"the endpoint rejected it with status {status}: {said}")
        if status in _PASSING or status >= 500:
            return self._error(f"status {status} ({said})", is_transient=True)
        return self._error(f"status {status} ({said}); check the model's name and the base URL")

    def _error(self, cause: str, is_transient: bool = False) -> EndpointError:
        return EndpointError(f"the model's endpoint, {self._place}: {cause}", is_transient)

    def _quoted(self, said: object) -> str:
        return shortened(" ".join(self._hidden(str(said)).split()), 300)

    def _hidden(self, text: str) -> str:
        for spelling in (self._key, self._key.replace("/", r"\/")) if self._key else ():
            text = text.replace(spelling, _HIDDEN)
        return text


def _check(base_url: str | None, key: str) -> None:
    if not (key.isascii() and key.isprintable()):
        raise BeliefwaxError("OPENAI_API_KEY has a character that no key has; copy the key again")
    if base_url is None and not key:
        raise BeliefwaxError(
            "no endpoint for the model; set OPENAI_API_KEY for OpenAI's own, or OPENAI_BASE_URL "
            "for another, such as http://localhost:8080/v1"
        )
    try:
        url = urlsplit(base_url or "https://default")
        is_url = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        raise BeliefwaxError("the model's base URL is not one; give it as http://localhost:8080/v1")
