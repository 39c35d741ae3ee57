"""What `zoo run --json` gives, for a model of any task, with the options that the registry declares for it."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, create_model
from starlette.requests import Request

from zoo.errors import ZooError
from zoo.registry import RunOption
from zoo.server import limits
from zoo.server.offers import Offer
from zoo.server.replies import too_large
from zoo.settings import Settings, parse


def _within_limits(inputs: object) -> object:
    texts: list[Any] = inputs if isinstance(inputs, list) else [inputs]
    if len(texts) > limits.TEXTS:
        raise too_large(f"The request has {len(texts):,} texts, and the limit is {limits.TEXTS}. Split it.")
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ValueError("give a string, or a list of one or more strings")
    for text in texts:
        _require_short(text)
    return inputs


def _require_short(text: str) -> None:
    if len(text) > limits.CHARACTERS:
        raise too_large(f"A text has {len(text):,} characters, and the limit is {limits.CHARACTERS:,}. Split it.")


class RunRequest(Settings):
    """One text or several, and the parameters of the model's task."""

    inputs: Annotated[str | list[str], BeforeValidator(_within_limits)]
    parameters: dict[str, Any] | None = None

    @property
    def texts(self) -> list[str]:
        return [self.inputs] if isinstance(self.inputs, str) else self.inputs

    @property
    def given(self) -> dict[str, Any]:
        """The parameters that are not null."""
        return {name: value for name, value in (self.parameters or {}).items() if value is not None}

    def shaped(self, results: list[Any]) -> Any:
        """One result for one string, and a list for a list."""
        return results[0] if isinstance(self.inputs, str) else results


@cache
def options_schema(task: str, options: tuple[RunOption, ...]) -> type[Settings]:
    fields: dict[str, Any] = {each.name: (each.kind | None, Field(None, description=each.help)) for each in options}
    return create_model(f"{task.title().replace('-', '')}Options", __base__=Settings, **fields)


def require_few_tokens(tokens: int, texts: int) -> None:
    if tokens > limits.TOKENS or tokens * texts > limits.REQUEST_TOKENS:
        raise too_large(
            f"The limit is {limits.TOKENS} generated tokens for a text, and {limits.REQUEST_TOKENS:,} for a request. "
            "Ask for fewer."
        )


def _checked_options(offer: Offer, body: RunRequest) -> Mapping[str, Any]:
    row = offer.manifest.model_type
    if body.given and not row.run_options:
        raise ZooError(f"{offer.name} takes no parameters. Leave them out.")
    schema = options_schema(row.task, row.run_options)
    options = parse(schema, body.given, f"The parameters for {offer.name}").model_dump(exclude_none=True)
    for name, value in options.items():
        if isinstance(value, str):
            _require_short(value)
        elif name == "max_tokens":
            require_few_tokens(value, len(body.texts))
        elif isinstance(value, int) and name != "seed" and value > limits.COUNT:
            raise too_large(f"The limit for '{name}' is {limits.COUNT}. Ask for fewer.")
    return options


def _rows(model: object, texts: list[str], offer: Offer, options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for index, text in enumerate(texts):
        try:
            offer.family.check_text(model, text)
        except ZooError as error:
            raise ZooError(f"inputs[{index}]: {error}") from error
    for text, result in zip(texts, offer.family.run(model, texts, **options), strict=True):
        yield {"text": text, **result}


async def run(request: Request, offer: Offer, body: RunRequest) -> Any:
    return body.shaped(await offer.ask(request, _rows, body.texts, offer=offer, options=_checked_options(offer, body)))
