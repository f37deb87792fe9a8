"""The whole result as JSON, which `gradcheck report` can render again."""

from gradcheck.audit.store import dumps as document

__all__ = ["document"]
