"""Matching network addresses by value, and by the networks that contain them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address, ip_network

IP_PATTERN = r"^(\d+(\.\d+){3}|\[?[\da-f]*(::|(:[\da-f]+){6}:)[\da-f:.]*\]?)(/[\d.]+)?$"
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_CANONICAL_IPV4 = re.compile(rf"({_OCTET}\.){{3}}{_OCTET}")
_MAC_ADDRESS = re.compile(r"[\da-f]{2}(-[\da-f]{2}){5}|[\da-f]{4}(\.[\da-f]{4}){2}")
_RESEMBLES_IP = re.compile(r"\d+\.\d+\.[\d*x]|::|/\d")


def normalize_address(text: str) -> str:
    """Return the canonical form of a lowercase address or network. A host name is unchanged.

    Raises:
        ValueError: `text` resembles an IP address, but is neither an address nor a network.
    """
    if _CANONICAL_IPV4.fullmatch(text):
        return text
    if _MAC_ADDRESS.fullmatch(text):
        return ":".join(re.findall(r"\w\w", text))
    # Remove brackets, an IPv6 scope, and the zero padding of IPv4 octets.
    cleaned = re.sub(r"[\[\]]|%[^/]*|(?<![\da-f])0+(?=\d)", "", text)
    try:
        network = ip_network(int(text) if text.isdecimal() and len(text) > 7 else cleaned)
    except ValueError:
        if _RESEMBLES_IP.search(text):
            raise
        return text
    if mapped := getattr(network.network_address, "ipv4_mapped", None):
        network = ip_network((mapped, network.prefixlen - 96))
    return str(network.network_address if network.num_addresses == 1 else network)


class NetworkIndex:
    """Finds the networks that contain an address, with one lookup per prefix length.

    Args:
        keys: Results of `normalize_address`. Those that are not networks are ignored.
    """

    def __init__(self, keys: Iterable[str]) -> None:
        self.networks: dict[tuple[int, int], dict[int, str]] = defaultdict(dict)
        for key in keys:
            if re.search(r"/\d", key):
                network = ip_network(key)
                mask = int(network.netmask)
                self.networks[network.version, mask][int(network.network_address)] = key

    def find_keys(self, text: str) -> list[str]:
        """Return the canonical form of the address `text`, and each network that contains it."""
        with suppress(ValueError):
            text = normalize_address(text)
            if self.networks:
                address = ip_address(text)
                matches = (
                    networks.get(int(address) & mask)
                    for (version, mask), networks in self.networks.items()
                    if version == address.version
                )
                return [text, *filter(None, matches)]
        return [text]
