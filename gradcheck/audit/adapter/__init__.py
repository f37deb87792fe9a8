"""Adapters: short files that say how to call a submission's network."""

from gradcheck.audit.adapter.drafting import draft
from gradcheck.audit.adapter.subjects import adapted
from gradcheck.audit.adapter.verdicts import Judged, judged

__all__ = ["Judged", "adapted", "draft", "judged"]
