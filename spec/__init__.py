"""The specs that bind the wire, and checks against them. For tests only: it is not shipped."""

from spec.check import Violation, check_event, check_request
from spec.schemas import pulled

__all__ = ["Violation", "check_event", "check_request", "pulled"]
