"""Field types whose bounds the decoder enforces, for what nodes and clients send."""

from typing import Annotated

from msgspec import Meta

from rota.model import limits
from rota.model.ids import NAME_PATTERN

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Label = Annotated[str, Meta(max_length=limits.NAME_CHARS, pattern=r"^[^\x00]*$")]
Reason = Annotated[str, Meta(max_length=limits.REASON_CHARS, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Meta(ge=0, le=limits.COUNT)]
Whole = Annotated[int, Meta(ge=0, le=1 << 53)]
Seconds = Annotated[float, Meta(ge=0, le=1e11)]
"""A duration, or a time since 1970: short of the year that `datetime` ends at."""
