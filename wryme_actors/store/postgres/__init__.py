"""The store in PostgreSQL, which several nodes share. The modules in here need psycopg."""

import importlib.util
from typing import TYPE_CHECKING

from wryme_actors.config import extras
from wryme_actors.errors import ConfigError, StoreError

if TYPE_CHECKING:
    from wryme_actors.store.postgres.database import Postgres

SCHEMES = ("postgresql://", "postgres://")
_SHORTEST_LEASE = 0.1


def connect(url: str, lease: float, *, read_only: bool = False) -> "Postgres":
    if lease < _SHORTEST_LEASE:
        raise ConfigError(f"lease must be {_SHORTEST_LEASE} seconds or more, not {lease}")
    if not importlib.util.find_spec("psycopg"):
        raise StoreError(f"a PostgreSQL store needs {extras.advice('postgres')}")
    from wryme_actors.store.postgres.database import Postgres

    return Postgres(url, lease, read_only=read_only)
