"""Parsers for the values of options. A ValueError's text becomes click's message."""

import math
import re
from collections.abc import Callable
from typing import Any

import click

from gaitcli import limits
from gaitcli.settings import METHODS

MOST = 1_000_000_000  # Of anything that an option counts.
_LEAST_MEMORY, _MOST_MEMORY = 64 << 20, 1 << 50


class Parsed(click.ParamType):
    def __init__(self, name: str, parse: Callable[[str], Any], many: bool = False) -> None:
        self.name, self._parse, self._many = name, parse, many

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            if self._many:
                return list(dict.fromkeys(self._parse(v.strip()) for v in value.split(",")))
            return self._parse(value.strip())
        except ValueError as error:
            self.fail(f"'{value}': {error}", param, ctx)


def size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)[xX×](\d+)", text)
    if not found or not all(2 <= int(side) <= limits.TEMPLATE_SIDE for side in found.groups()):
        raise ValueError(f"expected HEIGHTxWIDTH, each from 2 to {limits.TEMPLATE_SIDE}")
    return int(found[1]), int(found[2])


def components(text: str) -> int | float:
    if re.fullmatch(r"0*[1-9]\d{0,8}", text):
        return int(text)
    if re.fullmatch(r"\d*\.\d+|[\d.]+%", text):
        share = float(text.rstrip("%")) / (100 if "%" in text else 1)
        if 0 < share <= 1:
            return share
    raise ValueError("expected a count such as 20, or a share such as 0.95")


def method(text: str) -> str:
    if text.lower() not in METHODS:
        raise ValueError(f"expected one of {', '.join(METHODS)}")
    return text.lower()


def rank(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MOST:
        raise ValueError("expected ranks such as 1,5,10")
    return int(text)


def memory(text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([MGT])(?:I?B)?", text.upper())
    amount = float(found[1]) * 1024 ** (2 + "MGT".index(found[2])) if found else 0
    if not _LEAST_MEMORY <= amount <= _MOST_MEMORY:
        raise ValueError(f"expected a size such as 500M or 4G, from {_LEAST_MEMORY >> 20}M")
    return int(amount)


def shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= 100_000:
        raise ValueError("expected I/N, where I counts from 1 to N")
    return int(found[1]), int(found[2])


def number(low: float, below: float = math.inf) -> Parsed:
    """Unlike click's ranges, this refuses `nan`."""

    def parse(text: str) -> float:
        if not low <= float(text) < below:
            raise ValueError(
                f"expected at least {low}" + f" and below {below}" * (below < math.inf)
            )
        return float(text)

    return Parsed("number", parse)
