"""What the lab tells a process of the reference service, through environment variables."""

import os
import sys
from collections.abc import Iterable
from typing import Annotated, Literal, NoReturn

from pydantic import BeforeValidator, Field, Json, ValidationError

from cachelab.reference.settings import Model, Settings

_Words = BeforeValidator(lambda text: text.replace(",", " ").split())
Address = Annotated[str, Field(pattern=r"^\S+:\d{1,5}$")]
Addresses = Annotated[tuple[Address, ...], _Words]
NamedAddresses = Annotated[
    dict[str, Address],
    BeforeValidator(lambda text: dict(it.partition("=")[::2] for it in text.split(",") if it)),
]
Urls = Annotated[tuple[str, ...], _Words, Field(min_length=1, repr=False)]


class Environment(Model):
    """Each field is the variable of the same name, in capitals."""

    host: str = "127.0.0.1"
    port: int = Field(ge=1, le=65535)
    region: str = Field(pattern=r"^[a-z][a-z0-9-]*$", max_length=48)  # part of a slot's name
    database_write_url: Urls
    database_read_url: Urls
    shard: int = 1
    cache_layout: Literal["cluster", "single", "replicated", "sharded", "memcached"] = "cluster"
    cache_nodes: Addresses = Field(min_length=1)
    spare_nodes: Addresses = ()
    gutter_nodes: Addresses = ()
    invalidators: Addresses = ()
    proxy: Addresses = ()
    loader: Addresses = ()
    other_apps: NamedAddresses = {}
    cache_password: str = Field("", repr=False)
    settings: Json[Settings] = Field(default_factory=Settings)


def read_environment() -> Environment:
    """Exit with the names of the bad variables, and never their values."""
    names = (name for name in Environment.model_fields if name.upper() in os.environ)
    try:
        return Environment.model_validate({name: os.environ[name.upper()] for name in names})
    except ValidationError as invalid:
        problems = []
        for error in invalid.errors():
            variable, *path = map(str, error["loc"])
            problems.append(f"{'.'.join([variable.upper(), *path])}: {error['msg']}")
        refuse_to_start(problems)


def refuse_to_start(problems: Iterable[str]) -> NoReturn:
    print(*problems, sep="\n", file=sys.stderr)
    sys.exit(2)
