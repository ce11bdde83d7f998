"""A throwaway certificate authority."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

YEAR = timedelta(days=365)
PEM = serialization.Encoding.PEM


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())


class Authority:
    """Its certificates have no key identifiers, like those of old clusters, which we must keep accepting."""

    def __init__(self, name: str = "sandbox") -> None:
        self._key, self._name = new_key(), x509.Name.from_rfc4514_string(f"CN={name}")
        self.certificate = self._sign(self._name, self._key, YEAR, x509.BasicConstraints(ca=True, path_length=None))
        self.key = key_pem(self._key)

    def issue(self, subject: str, hosts: Sequence[str] = (), life: timedelta = YEAR) -> tuple[bytes, bytes]:
        """A certificate and its key, for a subject such as `CN=admin,O=system:masters`."""
        key = new_key()
        names = [x509.IPAddress(ipaddress.ip_address(h)) if h[0].isdigit() else x509.DNSName(h) for h in hosts]
        extension = x509.SubjectAlternativeName(names) if names else x509.BasicConstraints(ca=False, path_length=None)
        return self._sign(x509.Name.from_rfc4514_string(subject), key, life, extension), key_pem(key)

    def _sign(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta, extension: x509.ExtensionType
    ) -> bytes:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), now - timedelta(hours=1), now + life
        )
        return builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256()).public_bytes(PEM)
