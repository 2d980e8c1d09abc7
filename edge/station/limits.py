"""The least and the most of a measure, as people write them."""

import math
import re
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, PlainValidator

_NUMBER = r"\s*(\d+\.?\d*|\.\d+)\s*"
_HOW = 'give the least and then the most, as in [11.8, 12.2], or one limit, as in "< 53" or ">= 73"'


class Span(NamedTuple):
    """Both ends count."""

    least: float = -math.inf
    most: float = math.inf

    def holds(self, value: float) -> bool:
        return self.least <= value <= self.most


def _read(given: Any) -> Span:
    if isinstance(given, str) and (match := re.fullmatch(rf"\s*([<>])(=?){_NUMBER}", given)):
        under, limit = match[1] == "<", float(match[3])
        limit = limit if match[2] else math.nextafter(limit, -math.inf if under else math.inf)
        return Span(most=limit) if under else Span(least=limit)
    pair = isinstance(given, list | tuple) and len(given) == 2 and all(type(end) in (int, float) for end in given)
    if not (pair and given[0] < given[1]):
        raise ValueError(_HOW)
    return Span(*given)


def _up_to_1(span: Span) -> Span:
    if any(1 < end < math.inf for end in span):
        raise ValueError("it runs from 0 to 1, so write 30% as 0.3")
    return span


Limits = Annotated[Span, PlainValidator(_read)]
ShareLimits = Annotated[Limits, AfterValidator(_up_to_1)]
