"""Adapter rebuilds on Ray. A task names the store and a user's tag; its worker reads the examples for itself."""

import logging
import os
import socket
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from olvido import inputs
from olvido.errors import InputError, OlvidoError, StoreError
from olvido.extras import require
from olvido.forget.place import Visit
from olvido.forget.places.weights import WeightsPlace
from olvido.lineage.cache import Views
from olvido.memory.engine import Engine
from olvido.proof.receipt import Receipt
from olvido.records import no_progress
from olvido.store.opening import AnyStore, Location, locate, open_store
from olvido.weights.adapters import adapters, in_service, owners

RETRIES = 3
"""How often a task is given to another worker when its own has died."""


@dataclass(frozen=True, slots=True)
class Ray:
    """A Ray cluster for `Memory.resume` to rebuild adapters on, and what each build gets of it.

    Attributes:
        address: The cluster's address, such as `ray-head:6379`.
        threads: CPU threads for each build. Builds with equal threads on equal machines are byte-identical.
        gpus: GPUs for each build. It may be a fraction.
    """

    address: str
    threads: int = 1
    gpus: float = 0


class Task(NamedTuple):
    """All that reaches Ray. A worker's own `OLVIDO_STORE` and `OLVIDO_KEYRING` come before these."""

    store: str
    keyring: str | None
    keys: str
    user_tag: str
    threads: int


def tasks_for(store: AnyStore, location: Location | None, keyring: Location | None, threads: int) -> list[Task]:
    """One for each user who has an adapter out of service."""
    views, found = Views(store), []
    where = str(store.folder) if store.folder else _without_secrets(str(locate(location)))
    ring = str(keyring or os.environ.get("OLVIDO_KEYRING") or "") if store.sealed else ""
    ring = str(Path(ring).expanduser().resolve()) if ring and "://" not in ring else ring
    for user_id in owners(store):
        with views.reading(user_id) as view:
            if not all(in_service(view.lineage, adapter, inputs.now()) for adapter in adapters(view.lineage)):
                found.append(Task(where, ring or None, store.keys.check, store.keys.user_tag(user_id), threads))
    return found


def _without_secrets(url: str) -> str:
    """A worker has its own, in PGPASSWORD or ~/.pgpass."""
    from psycopg.conninfo import conninfo_to_dict

    kept = {name: value for name, value in conninfo_to_dict(url).items() if "password" not in name}
    return f"postgresql://?{urlencode(kept, quote_via=quote)}"


def _knock(address: str) -> None:
    """Ray itself keeps trying a wrong address for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.hostname and parts.port:
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()


def resume_on(cluster: Ray, engine: Engine, location: Location | None, keyring: Location | None) -> list[Receipt]:
    """The workers build the adapters, and this process then checks them and signs."""
    expired = engine.expire(quick=True)
    _rebuild_on(cluster, engine.store, location, keyring)
    return [*expired, *engine.jobs.resume(Visit(train=False, progress=engine.progress))]


def _rebuild_on(cluster: Ray, store: AnyStore, location: Location | None, keyring: Location | None) -> None:
    """Returns when every build has ended."""
    require("ray", "Rebuilding on Ray")
    import ray

    address = inputs.name(cluster.address, "The address of the Ray cluster")
    if address == "local":
        raise InputError("Give the address of a running Ray cluster, or leave Ray out to build here.")
    if not (tasks := tasks_for(store, location, keyring, inputs.count(cluster.threads, "threads"))):
        return
    with ExitStack() as connection:
        if not ray.is_initialized():
            try:
                _knock(address)
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                problem = f"Cannot join a Ray cluster at {address} ({type(error).__name__})."
                raise InputError(f"{problem} Check the address, and RAY_AUTH_TOKEN.") from None
            connection.callback(ray.shutdown)
        room = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(has.get("CPU", 0) >= cluster.threads and has.get("GPU", 0) >= cluster.gpus for has in room):
            raise InputError(f"No node of the cluster has {cluster.threads} CPUs and {cluster.gpus:g} GPUs.")
        # A worker ends with its task, and what it had decrypted with it.
        remote = ray.remote(num_cpus=cluster.threads, num_gpus=cluster.gpus, max_retries=RETRIES, max_calls=1)(rebuild)
        problems = []
        for result in [remote.remote(task) for task in tasks]:
            try:
                problems.append(ray.get(result))
            except ray.exceptions.RayError as error:
                problems.append(f"Ray gave {type(error).__name__}. Is the same Olvido installed on every node?")
    if failed := list(filter(None, problems)):
        raise StoreError(f"{len(failed)} of {len(tasks)} builds failed on Ray, and stay pending. {failed[0]}")


def rebuild(task: Task) -> str | None:
    """On a worker. What went wrong is returned, since Ray would log an exception with whatever it quotes."""
    try:
        require("models", "Building an adapter")
        import torch

        torch.set_num_threads(task.threads)
        location, keyring = os.environ.get("OLVIDO_STORE"), os.environ.get("OLVIDO_KEYRING")
        with closing(open_store(location or task.store, None if keyring else task.keyring, create=False)) as store:
            if store.keys.check != task.keys:
                raise StoreError("The worker's OLVIDO_STORE is another store.")
            _rebuild_user(store, task.user_tag)
    except Exception as error:
        return str(error) if isinstance(error, OlvidoError) else f"It raised {type(error).__name__}."
    return None


def _rebuild_user(store: AnyStore, tag: str) -> None:
    engine = Engine(store)
    place = WeightsPlace(engine.builds, Visit())
    for user_id in (user for user in owners(store) if store.keys.user_tag(user) == tag):
        for job in (job for job in store.jobs() if tag in job.ledger["receipt"]["users"]):
            place.erase(replace(engine.jobs.erasure(job), user_ids=(user_id,)))
        engine.builds.refresh(user_id, no_progress, load=True)
