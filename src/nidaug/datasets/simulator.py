"""Simulated flows for the demo and the tests. They describe no real network."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class _Profile(NamedTuple):
    label: str
    fraction: float
    ports: tuple[int, ...]
    log_packets: float
    log_size: float
    log_interval: float
    no_reply_rate: float
    failed_logins: float


# Exfiltration and password guessing deliberately overlap with normal traffic.
_PROFILES = (
    _Profile("browsing", 0.45, (80, 443), 2.5, 5.5, -2.0, 0.05, 0.0),
    _Profile("lookup", 0.15, (53,), 0.2, 4.2, -5.0, 0.02, 0.0),
    _Profile("remote shell", 0.06, (22, 21), 3.0, 4.6, -1.0, 0.02, 0.2),
    _Profile("flood", 0.18, (80, 53), 4.0, 4.0, -6.0, 0.8, 0.0),
    _Profile("scan", 0.115, (21, 22, 23, 80, 443), 0.1, 3.8, -4.0, 0.9, 0.0),
    _Profile("password guessing", 0.03, (22, 21), 2.6, 4.3, -2.0, 0.05, 1.5),
    _Profile("exfiltration", 0.015, (443, 53), 3.6, 6.6, -1.5, 0.1, 0.0),
)
_SERVICES = {21: "ftp", 22: "ssh", 23: "telnet", 53: "dns", 80: "http", 443: "https"}


def simulate_flows(row_count: int, seed: int = 0) -> pd.DataFrame:
    """Return about `row_count` labelled flows with point masses, long tails and class overlap."""
    rng = np.random.default_rng(seed)
    groups = [
        _simulate_profile(profile, max(round(profile.fraction * row_count), 2), rng)
        for profile in _PROFILES
    ]
    flows = pd.concat(groups, ignore_index=True)
    return flows.iloc[rng.permutation(len(flows))].reset_index(drop=True)


def _simulate_profile(profile: _Profile, row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    ports = rng.choice(profile.ports, row_count)
    packets = np.ceil(rng.lognormal(profile.log_packets, 0.8, row_count)).astype(int)
    mean_size = rng.lognormal(profile.log_size, 0.5, row_count).clip(40, 1400)
    spread = np.where(packets > 1, rng.uniform(0, 0.6, row_count), 0)
    has_no_reply = rng.random(row_count) < profile.no_reply_rate
    reply_bytes = packets * rng.lognormal(5.5, 1.2, row_count)
    return pd.DataFrame(
        {
            "protocol": np.where(ports == 53, "udp", "tcp"),
            "service": [_SERVICES[port] for port in ports],
            "dst_port": ports,
            "duration": ((packets - 1) * rng.lognormal(profile.log_interval, 1.0, row_count)).round(
                4
            ),
            "packets": packets,
            "bytes_sent": (packets * mean_size).round().astype(int),
            "bytes_received": np.where(has_no_reply, 0, reply_bytes).astype(int),
            "size_min": np.floor(mean_size * (1 - spread)).astype(int),
            "size_mean": mean_size.round(2),
            "size_max": np.ceil(mean_size * (1 + spread)).astype(int),
            "failed_logins": rng.poisson(profile.failed_logins, row_count),
            "label": profile.label,
        }
    )
