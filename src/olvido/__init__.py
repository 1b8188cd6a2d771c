"""Olvido: a memory layer for LLM agents that can really forget."""

import sys

from olvido.agent.asynchronous import AsyncAgent
from olvido.agent.loop import Agent
from olvido.agent.notes import Notes
from olvido.agent.teaching import Lesson
from olvido.agent.transactions import AgentBranch
from olvido.errors import (
    ForgottenError,
    InputError,
    MissingExtraError,
    ModelError,
    NoMatchError,
    OlvidoError,
    OlvidoWarning,
    PlanChangedError,
    StoreError,
)
from olvido.forget.request import Match, Plan
from olvido.forget.scan import Scan
from olvido.language.readers.local.reader import LocalReader
from olvido.language.readers.protocol import Asking, Description, Reader, Score, Statement, Verdict
from olvido.language.readers.rules import RuleReader
from olvido.memory import Memory
from olvido.memory.admin.backup import Backup
from olvido.memory.admin.cluster import Ray
from olvido.memory.admin.doctor import Check, doctor
from olvido.memory.admin.migration import Migrated, migrate
from olvido.memory.admin.restore import Restored, restore_backup
from olvido.memory.asynchronous import AsyncMemory
from olvido.memory.branch import Branch, Savepoint
from olvido.memory.desk.access import AccessExport
from olvido.memory.desk.requests import PrivacyRequest, Requests, RequestStep
from olvido.memory.desk.retention import Retention, RetentionPlan, RetentionRule
from olvido.memory.files.formats import ImportOptions
from olvido.memory.files.importing import ImportReport
from olvido.memory.reading import ReadReport
from olvido.models.served import OpenAIModel
from olvido.models.servers import VLLM, LlamaServer
from olvido.moved import Moved
from olvido.places import Erasure, Finding, Place
from olvido.proof.checkpoint import Checkpoint
from olvido.proof.log import Verification
from olvido.proof.proofs import Proof
from olvido.proof.receipt import Receipt
from olvido.proof.slip import Slip
from olvido.reasons import Kept, Outcome, Reason
from olvido.recall.links import Links
from olvido.records import Added, Clause, Context, Record, Screened, Update
from olvido.weights.settings import Tuning

sys.meta_path.insert(0, Moved())

__all__ = [
    "VLLM",
    "AccessExport",
    "Added",
    "Agent",
    "AgentBranch",
    "Asking",
    "AsyncAgent",
    "AsyncMemory",
    "Backup",
    "Branch",
    "Check",
    "Checkpoint",
    "Clause",
    "Context",
    "Description",
    "Erasure",
    "Finding",
    "ForgottenError",
    "ImportOptions",
    "ImportReport",
    "InputError",
    "Kept",
    "Lesson",
    "Links",
    "LlamaServer",
    "LocalReader",
    "Match",
    "Memory",
    "Migrated",
    "MissingExtraError",
    "ModelError",
    "NoMatchError",
    "Notes",
    "OlvidoError",
    "OlvidoWarning",
    "OpenAIModel",
    "Outcome",
    "Place",
    "Plan",
    "PlanChangedError",
    "PrivacyRequest",
    "Proof",
    "Ray",
    "ReadReport",
    "Reader",
    "Reason",
    "Receipt",
    "Record",
    "RequestStep",
    "Requests",
    "Restored",
    "Retention",
    "RetentionPlan",
    "RetentionRule",
    "RuleReader",
    "Savepoint",
    "Scan",
    "Score",
    "Screened",
    "Slip",
    "Statement",
    "StoreError",
    "Tuning",
    "Update",
    "Verdict",
    "Verification",
    "doctor",
    "migrate",
    "restore_backup",
]
