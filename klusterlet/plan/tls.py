"""The TLS profile, as the agents' flags. They exit on a name that Go does not know."""

from collections.abc import Mapping

from klusterlet.api import names
from klusterlet.plan.layout import SpecError

_VERSIONS = {spelling: f"VersionTLS1{n}" for n in range(4) for spelling in (f"VersionTLS1{n}", f"TLSv1.{n}")}
_COMMON = ("AES_128_CBC_SHA", "AES_256_CBC_SHA", "AES_128_CBC_SHA256", "AES_128_GCM_SHA256", "AES_256_GCM_SHA384")
_CIPHERS = {
    *("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"),
    *(
        f"TLS_{keys}_WITH_{cipher}"
        for keys in ("RSA", "ECDHE_RSA", "ECDHE_ECDSA")
        for cipher in (*_COMMON, "RC4_128_SHA")
    ),
    *(f"TLS_{keys}_WITH_CHACHA20_POLY1305_SHA256" for keys in ("ECDHE_RSA", "ECDHE_ECDSA")),
    *(f"TLS_{keys}_WITH_3DES_EDE_CBC_SHA" for keys in ("RSA", "ECDHE_RSA")),
}


def tls_flags(profile: Mapping[str, str] | None) -> list[tuple[str, str]]:
    if profile is None:
        return []
    version = profile.get("minTLSVersion", "").strip() or "VersionTLS12"
    if version not in _VERSIONS:
        raise SpecError(f"minTLSVersion in the ConfigMap {names.TLS_PROFILE} must be VersionTLS10 to VersionTLS13")
    listed = profile.get("cipherSuites", "").replace(",", " ").split()
    known = [cipher for cipher in listed if cipher in _CIPHERS]
    if listed and not known:
        raise SpecError(f"cipherSuites in the ConfigMap {names.TLS_PROFILE} names no IANA cipher suite that Go has")
    return [("tls-min-version", _VERSIONS[version]), ("tls-cipher-suites", ",".join(known))]
