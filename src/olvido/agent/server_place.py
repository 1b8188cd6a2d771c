"""An inference server's cache as a place that forget reaches."""

from olvido.errors import ModelError
from olvido.models.servers import CachingServer
from olvido.places import Erasure, Finding


class ServerPlace:
    """The server does not say whose text it has cached, so every forget purges it."""

    name = "servers"

    def __init__(self) -> None:
        self.servers: list[CachingServer] = []
        self._found: dict[str, list[Finding]] = {}

    def preview(self, erasure: Erasure) -> int:
        return len(self.servers)

    def erase(self, erasure: Erasure) -> None:
        self._found[erasure.job_id] = [_purge(server) for server in self.servers]

    def check(self, erasure: Erasure) -> Finding:
        """Goes by the server's own confirmation: probing with the erased text would cache it again."""
        found = self._found.pop(erasure.job_id)
        weakest = next((finding for finding in found if finding.status == "pending"), found[0])
        return Finding(weakest.status, weakest.detail, {"servers": len(found), **weakest.figures})


def _purge(server: CachingServer) -> Finding:
    try:
        return server.purge()
    except ModelError as error:
        return Finding("pending", str(error))
