"""Asking an RFC 3161 authority for a timestamp."""

import hashlib
import secrets
from contextlib import suppress

from olvido import calling
from olvido.errors import OlvidoError

PATIENCE = 30.0


def stamp(data: bytes, authority: str) -> bytes:
    """The reply, once it is known to be for this request. Whether to trust its signer is the verifier's to say."""
    from asn1crypto import tsp

    digest, nonce = hashlib.sha256(data).digest(), secrets.randbits(63)
    imprint = {"hash_algorithm": {"algorithm": "sha256"}, "hashed_message": digest}
    request = tsp.TimeStampReq({"version": "v1", "message_imprint": imprint, "nonce": nonce, "cert_req": True})
    url, headers = calling.address(authority, "The authority"), {"content-type": "application/timestamp-query"}
    try:
        reply = calling.post(url, request.dump(), headers, PATIENCE)
    except calling.Unanswered as error:
        raise OlvidoError(f"The timestamp authority {error}. Check its URL.") from None
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        parsed = tsp.TimeStampResp.load(reply, strict=True)
        attested = parsed["time_stamp_token"]["content"]["encap_content_info"]["content"].parsed.native
        granted = parsed["status"]["status"].native.startswith("granted")
        if granted and (attested["message_imprint"]["hashed_message"], attested["nonce"]) == (digest, nonce):
            return reply
    raise OlvidoError("The timestamp authority refused, or its reply is no timestamp of this request. Check its URL.")
