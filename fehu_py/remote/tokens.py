"""The token that admits a client, and how a URL holds it."""

import hashlib
import hmac
import os
import urllib.parse
from typing import Final

TOKEN_VARIABLE: Final = "FEHU_TOKEN"


def token_from_environment() -> str | None:
    """Return `FEHU_TOKEN`. An empty one counts as unset."""
    return os.environ.get(TOKEN_VARIABLE) or None


def token_query(token: str) -> str:
    """Return the query that holds a token."""
    return urllib.parse.urlencode({"token": token}, errors="surrogateescape")


def token_in(query: str) -> str | None:
    """Return the token of a URL's query."""
    return dict(urllib.parse.parse_qsl(query, errors="surrogateescape")).get("token")


def is_same_token(given: str, expected: str) -> bool:
    """Compare in constant time. Digests are compared, so that the length does not show either."""
    return hmac.compare_digest(_digest(given), _digest(expected))


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()
