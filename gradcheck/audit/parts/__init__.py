"""Layers, activations and losses, each checked alone against finite differences."""

from gradcheck.audit.parts.weigh import with_parts

__all__ = ["with_parts"]
