"""What the tokens of a column's name say about its values."""

import re
from typing import Any

# The patterns below match the lowercase tokens of a name, joined by spaces.
_TOKEN = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
_MEASUREMENT = re.compile(
    # These stems also match inside a token, as in `sbytes` or `totpkts`.
    r"byte|octet|(?<!first )(?<!last )(pkt|packet)|dur|count(?!ry)|cnt|size|ttl|rtt|flag|load|mean"
    r"|avg|std|window|length|entropy|jitter|latency|delay|timeout|lifetime|throughput"
    r"|\b(tot|num)|(len|rate|ratio|min|max)\b|\b(min|max)(?!ute)"
    r"|\b(s|d|src|dst|fwd|bwd|flow)?(win|iat|jit|loss)\b"
    r"|\b(ct|sum|var|variance|median|per|[bp]ps|unique|distinct|idle|active|response|age)\b"
    r"|\b(delta|diff|gap|interval|inter ?arrival|prev|previous|since last|time to)\b"
    r"|\b(tcp|udp) time relative"  # Wireshark measures these from the start of the connection
)
_TIME = re.compile(
    r"time|epoch|clock|\b(t|ts|date|seen|switched|elapsed|offset|minutes?|hours?|days?"
    r"|(milli|micro|nano|[mun])?sec(ond)?s?|[mun]s)\b"
)
_TIMELINE_POSITION = re.compile(
    r"\b(flow|time|t)?(start|strt|begin|end|stop|finish|first|last|rel|relative|offset|since)"
    r"(time|ts|t)?\b"
)
_SOURCE = "s|src|source|orig|client"
_ENDPOINT = f"{_SOURCE}|d|dst|dest|destination|resp|server|local|remote"
_ROLE_PHRASES = {
    "source port": re.compile(rf"\b(({_SOURCE}) ?(port|pt)|port ?({_SOURCE})|orig p)\b"),
    "address": re.compile(rf"\b(({_ENDPOINT}) ?(ip|mac|addr|address)|(ip|addr) ({_ENDPOINT}))\b"),
    "id": re.compile(r"\b((row|flow|record|event|session|conn|stream) ?(id|index|idx)|uu?id)\b"),
}


def split_tokens(name: Any) -> list[str]:
    """Split `name` into lowercase tokens at punctuation, digits and camel case."""
    return [token.lower() for token in _TOKEN.findall(str(name))]


def is_measurement_name(name: Any) -> bool:
    """Return whether `name` denotes a quantity of one flow, such as a size, rate or interval."""
    return _MEASUREMENT.search(_join_tokens(name)) is not None


def is_ordinal_name(name: Any) -> bool:
    """Return whether `name` denotes a sequence number, as `pkt_num` does and `num_pkts` not."""
    return re.search(r"\b(no|num|number|id|idx|index|seq)$", _join_tokens(name)) is not None


def is_duration_name(name: Any) -> bool:
    """Return whether `name` denotes a flow's duration."""
    return re.search(r"dur|elapsed|^td$", _join_tokens(name)) is not None


def is_time_name(name: Any) -> bool:
    """Return whether `name` denotes an instant, or has a time word and is not a measurement's."""
    has_time_token = _TIME.search(_join_tokens(name)) is not None
    return is_instant_name(name) or (has_time_token and not is_measurement_name(name))


def is_instant_name(name: Any) -> bool:
    """Return whether `name` denotes a point in time, as `strt_t`, `flow_end` or `rel_time` do."""
    text = _join_tokens(name)
    if not _TIMELINE_POSITION.search(text) or is_measurement_name(name):
        return False
    other_tokens = set(_TIMELINE_POSITION.sub("", text).split())
    return bool(_TIME.search(text)) or other_tokens <= {"flow", "conn", "session", "s"}


def find_role_phrase(name: Any) -> str | None:
    """Return the role of a phrase within `name`, as in `NAT Source Port`, for values to confirm."""
    text = _join_tokens(name)
    roles = (role for role, phrase in _ROLE_PHRASES.items() if phrase.search(text))
    return None if is_measurement_name(name) else next(roles, None)


def _join_tokens(name: Any) -> str:
    return " ".join(split_tokens(name))
