"""Where each kind of server states the size of a model's context. No protocol has a place for it.

Most of them also state the most that the model could take, which is not what they run it with.
"""

from msgspec import Struct

from wryme_actors.wire import loose
from wryme_actors.wire.loose import Json

_SMALLEST = 64  # Anything less is a placeholder.
_OPENROUTER_CUTS_UP_TO = 8_192


class Size(Struct, frozen=True):
    tokens: int
    cuts: bool = False  # The shop drops part of a longer request, where others refuse it.
    how_to_raise: str = "use a model with a larger one"


def bare_name(model: str) -> str:
    """ollama adds `:latest` to a model's name, and Gemini `models/`."""
    return model.removeprefix("models/").removesuffix(":latest")


def of_ollama(running: object, model: str) -> Size | None:
    """Read `/api/ps`, which has only the models that are loaded."""
    loaded = _named(model, loose.table(running).get("models"), "name", "model")
    advice = "start ollama with OLLAMA_CONTEXT_LENGTH=32768"
    return _least([one.get("context_length") for one in loaded], True, advice)


def of_llama_server(properties: object, model: str) -> Size | None:
    """Read `/props`, which has the size for one request."""
    settings = loose.table(loose.table(properties).get("default_generation_settings"))
    advice = "start llama-server with a larger --ctx-size, or a smaller --parallel"
    return _least([settings.get("n_ctx")], False, advice)


def of_lm_studio(listing: object, model: str) -> Size | None:
    """Read `/api/v1/models`. A request may name a model, or one loaded instance of it."""
    models = loose.tables(loose.table(listing).get("models"))
    loaded = _named(model, _instances(models), "id") or _instances(_named(model, models, "key"))
    sizes = [loose.table(one.get("config")).get("context_length") for one in loaded]
    return _least(sizes, True, "load the model in LM Studio with a larger context length")


def of_listed(models: list[Json], model: str) -> Size | None:
    """Read the protocol's own list of models. OpenRouter lists no variants, such as `:nitro`."""
    for one in _named(model, models, "id") or _named(model.rpartition(":")[0], models, "id"):
        base = _named(loose.label(one.get("parent")), models, "id")  # vLLM's adapters have one.
        if size := next(filter(None, map(_of_entry, [one, *base])), None):
            return size
    return None


def _of_entry(model: Json) -> Size | None:
    if "top_provider" in model:
        stated = [loose.table(model["top_provider"]), model]
        size = _least([one.get("context_length") for one in stated])
        return size and Size(size.tokens, cuts=size.tokens <= _OPENROUTER_CUTS_UP_TO)
    advice = "start vLLM with a larger --max-model-len"
    of_vllm = _least([model.get("max_model_len")], False, advice)
    return of_vllm or _least([model.get("max_input_tokens")])


def _instances(models: list[Json]) -> list[Json]:
    return [one for model in models for one in loose.tables(model.get("loaded_instances"))]


def _named(model: str, entries: object, *keys: str) -> list[Json]:
    wanted = bare_name(model).casefold()
    return [
        one
        for one in loose.tables(entries)
        if wanted and any(bare_name(loose.label(one.get(k))).casefold() == wanted for k in keys)
    ]


def _least(stated: list[object], cuts: bool = False, *advice: str) -> Size | None:
    sizes = [size for size in map(loose.whole_number, stated) if size >= _SMALLEST]
    return Size(min(sizes), cuts, *advice) if sizes else None
