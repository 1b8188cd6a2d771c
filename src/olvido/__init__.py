"""Olvido: a memory layer for LLM agents that can really forget."""

from olvido.agent.loop import Agent
from olvido.agent.notes import Notes
from olvido.agent.teaching import Lesson
from olvido.agent.transactions import AgentBranch
from olvido.asynchronous import AsyncAgent, AsyncMemory
from olvido.branch import Branch, Savepoint
from olvido.errors import (
    ForgottenError,
    InputError,
    MissingExtraError,
    ModelError,
    OlvidoError,
    PlanChangedError,
    StoreError,
)
from olvido.forgetting.request import Match, Plan
from olvido.forgetting.scan import Scan
from olvido.importers import ImportOptions
from olvido.memory import Memory
from olvido.models.served import OpenAIModel
from olvido.models.servers import VLLM, LlamaServer
from olvido.operations.backup import Backup
from olvido.operations.cluster import Ray
from olvido.operations.doctor import Check, doctor
from olvido.operations.migration import Migrated, migrate
from olvido.operations.restore import Restored, restore_backup
from olvido.places import Erasure, Finding, Place
from olvido.proof.log import Verification
from olvido.proof.receipt import Receipt
from olvido.recall.links import Links
from olvido.records import Clause, Context, Record
from olvido.transfer.importing import ImportReport
from olvido.weights.settings import Tuning

__all__ = [
    "VLLM",
    "Agent",
    "AgentBranch",
    "AsyncAgent",
    "AsyncMemory",
    "Backup",
    "Branch",
    "Check",
    "Clause",
    "Context",
    "Erasure",
    "Finding",
    "ForgottenError",
    "ImportOptions",
    "ImportReport",
    "InputError",
    "Lesson",
    "Links",
    "LlamaServer",
    "Match",
    "Memory",
    "Migrated",
    "MissingExtraError",
    "ModelError",
    "Notes",
    "OlvidoError",
    "OpenAIModel",
    "Place",
    "Plan",
    "PlanChangedError",
    "Ray",
    "Receipt",
    "Record",
    "Restored",
    "Savepoint",
    "Scan",
    "StoreError",
    "Tuning",
    "Verification",
    "doctor",
    "migrate",
    "restore_backup",
]
