"""The options for the updater's language model, which `distill` and `serve` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from beliefwax.cli.options import setting
from beliefwax.schemas.endpoint_defaults import RETRIES, TIMEOUT

if TYPE_CHECKING:
    from beliefwax.producer.updater.endpoint import Endpoint


def model_setting(flag: str, help: str, metavar: str, **more: Any) -> Any:
    return setting(flag, help, metavar, rich_help_panel="The updater's language model", **more)


@dataclass(kw_only=True)
class ModelOptions:
    model: Annotated[
        str | None,
        model_setting(
            "--model", "Distills exchanges. The key is read from OPENAI_API_KEY.", "NAME"
        ),
    ] = None
    base_url: Annotated[
        str | None, model_setting("--base-url", "Its endpoint, if not OPENAI_BASE_URL.", "URL")
    ] = None
    timeout: Annotated[
        float, model_setting("--timeout", "How long one reply may take.", "SECONDS", min=0.001)
    ] = TIMEOUT
    retries: Annotated[
        int, model_setting("--retries", "After a rate limit, a timeout or an outage.", "N", min=0)
    ] = RETRIES
    max_tokens: Annotated[
        int | None, model_setting("--max-tokens", "Cuts off a reply that runs on.", "N", min=1)
    ] = None

    def endpoint(self) -> "Endpoint | None":
        if not self.model:
            return None
        from beliefwax.producer.updater.endpoint import Endpoint

        return Endpoint(self.model, self.base_url, self.timeout, self.retries, self.max_tokens)
