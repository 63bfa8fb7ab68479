"""A model's answers over HTTP. It needs the extra `serve`."""

from deciban.serving.application import app

__all__ = ["app"]
