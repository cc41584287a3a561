"""The server's settings. Each is read from the environment as `TENSORTRIAGE_<NAME>`."""

import os
import secrets
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import (
    DirectoryPath,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from sqlalchemy import URL

ENV_PREFIX = "TENSORTRIAGE_"
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8300
SQLITE_FILE = "tensortriage.db"
FACT_BYTES = 300  # measured on SQLite, with its indexes, its share of a facet set and its copy in the cache


class SettingsError(Exception):
    """A setting cannot be used. The message names the variable and says why."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("tensortriage-server", False))
    database_url: str | None = Field(default=None, repr=False)
    secret_key: SecretStr | None = Field(default=None, min_length=32)

    host: str = DEFAULT_HOST
    port: int = Field(default=DEFAULT_PORT, ge=0, le=65535)
    public_url: HttpUrl | None = None  # where people reach the dashboard
    ingest_url: HttpUrl | None = None  # where agents reach the collector, if that is elsewhere
    trusted_proxies: Annotated[tuple[IPvAnyNetwork, ...], NoDecode] = ()
    metrics_token: SecretStr | None = Field(default=None, min_length=16)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    rate_limit: bool = True  # False lifts the four rates and quotas below
    project_events_per_minute: PositiveInt = 6000
    client_events_per_minute: PositiveInt = 600
    install_events_per_minute: PositiveInt = 120
    new_groups_per_hour: PositiveInt = 1000
    max_facet_values: PositiveInt = 1000

    retention_days: PositiveInt = 90
    retention_mib: PositiveInt = 10_240
    facts_retention_days: PositiveInt = 400
    facts_mib: PositiveInt = 30_720
    max_facts: PositiveInt | None = None
    max_groups: PositiveInt = 100_000

    counting_memory_mib: int = Field(default=256, ge=128)
    counting_timeout_s: PositiveFloat = 30

    fixes_dir: DirectoryPath | None = None
    alert_urls: Annotated[tuple[str, ...], NoDecode] = Field(default=(), repr=False)
    alerts_per_hour: PositiveInt = 20

    @field_validator("trusted_proxies", mode="before")
    @classmethod
    def _split_networks(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("alert_urls", mode="before")
    @classmethod
    def _split_urls(cls, value: object) -> object:
        return value.split() if isinstance(value, str) else value  # a URL may hold commas

    @field_validator("data_dir")
    @classmethod
    def _anchor(cls, value: Path) -> Path:
        return value.expanduser().absolute()

    @property
    def store_url(self) -> str:
        """The SQLAlchemy URL of the database. Asking for the default, a SQLite file, makes its folder."""
        return self.database_url or sqlite_url(self._made_data_dir() / SQLITE_FILE)

    @property
    def most_facts(self) -> int:
        """Of one project, and as many lines of usage."""
        fitting = self.facts_mib * 2**20 // FACT_BYTES
        return min(fitting, self.max_facts or fitting)

    @property
    def base_url(self) -> str:
        """The dashboard's address, without a final slash."""
        return str(self.public_url or self.local_url).rstrip("/")

    @property
    def local_url(self) -> str:
        host = DEFAULT_HOST if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def dsn(self, project_id: int, key: str) -> str:
        scheme, address = str(self.ingest_url or self.base_url).rstrip("/").split("://", 1)
        return f"{scheme}://{key}@{address}/{project_id}"

    @cached_property
    def secret(self) -> str:
        """The key for cookies and addresses: `secret_key`, or else a random one that is kept in the data folder."""
        if self.secret_key:
            return self.secret_key.get_secret_value()
        path = self._made_data_dir() / "secret_key"
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
                draft.write(secrets.token_hex())
                draft.flush()
                os.fsync(draft.fileno())
            os.replace(draft.name, path)
        return path.read_text()

    def _made_data_dir(self) -> Path:
        try:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SettingsError(f"{ENV_PREFIX}DATA_DIR: cannot use {self.data_dir}: {error.strerror}.") from error
        return self.data_dir


def sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def load_settings(**overrides: object) -> Settings:
    """The environment's settings, with every override that is not None in place of its variable."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        problems = (f"{ENV_PREFIX}{str(problem['loc'][0]).upper()}: {problem['msg']}." for problem in error.errors())
        raise SettingsError("\n".join(problems)) from None
