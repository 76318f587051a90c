"""Checking a value against a JSON Schema. This imports jsonschema, which is slow to import."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import jsonschema
import referencing

from wryme_actors.errors import ConfigError
from wryme_actors.tools.shapes import Json

_Errors = Iterator[jsonschema.ValidationError]


def checker(schema: Json) -> Callable[[Any], str | None]:
    """A function that says what is wrong with a value, if anything is."""
    draft = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    formats = jsonschema.FormatChecker(())
    formats.checks("regex", re.error)(lambda text: not isinstance(text, str) or bool(_search(text)))
    try:
        draft.check_schema(schema, format_checker=formats)  # type: ignore[call-arg]
    except jsonschema.SchemaError as error:
        raise ConfigError(f"the tool's schema is not valid: {error.message}") from None
    # jsonschema goes back to its own keywords wherever it meets `$schema`.
    bare = {key: value for key, value in schema.items() if key != "$schema"}
    validator = _with_ecma_patterns(draft)(bare, registry=referencing.Registry())  # never fetches

    def check(value: Any) -> str | None:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
        return f"{error.message} - at `{error.json_path}`" if error else None

    return check


@functools.lru_cache(maxsize=1024)
def _search(pattern: str) -> Callable[[str], object]:
    """Patterns are ECMA-262. One that is not, such as `(?i)yes`, is read as Python's."""
    import regress

    try:
        return regress.Regex(pattern, "u").find
    except regress.RegressError:
        pass
    try:
        return re.compile(pattern).search
    except re.error as error:
        try:  # Without the Unicode flag, ECMA-262 allows more, such as `[\w-.]`.
            return regress.Regex(pattern).find
        except regress.RegressError:
            raise error from None


@functools.cache
def _with_ecma_patterns(draft: Any) -> Any:
    def pattern(validator: Any, wanted: str, value: Any, schema: Json) -> _Errors:
        if isinstance(value, str) and _search(wanted)(value) is None:
            yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")

    def matches(value: Any, schema: Json) -> list[tuple[str, Any]]:
        patterns = schema.get("patternProperties", {}).items()
        names = value if isinstance(value, dict) else ()
        return [(n, part) for p, part in patterns for n in names if _search(p)(n) is not None]

    def by_pattern(validator: Any, _: Any, value: Any, schema: Json) -> _Errors:
        for name, part in matches(value, schema):
            yield from validator.descend(value[name], part, path=name)

    def others(validator: Any, allowed: Any, value: Any, schema: Json) -> _Errors:
        known = {"properties": schema.get("properties", {}) | dict(matches(value, schema))}
        yield from draft.VALIDATORS["additionalProperties"](validator, allowed, value, known)

    keywords = {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": others}
    return jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
