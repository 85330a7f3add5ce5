"""A client and a service for the DEBS 2022 evaluation protocol. Importing this loads gRPC."""

from rxtrading.apps.challenge.client import challenge
from rxtrading.apps.challenge.score import Score
from rxtrading.apps.challenge.service import LocalService

__all__ = ["LocalService", "Score", "challenge"]
