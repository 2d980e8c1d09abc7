"""Answers in JSON."""

import json

from fastapi import Response


def reply(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, so that a file name which is no valid text can be sent too."""
    return Response(json.dumps(content), status, headers, "application/json")


class RefusalError(Exception):
    def __init__(self, status: int, text: str, headers: dict[str, str] | None = None) -> None:
        self.response = reply({"error": text}, status, headers)
