"""A serving certificate that follows its files."""

import asyncio
import ssl
from pathlib import Path

import structlog

log = structlog.get_logger()


class Certificate:
    """New connections get the latest good pair. A broken or half-written one leaves the last in place."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = (certificate, key)
        self._seen = self._read()
        try:
            self.context = self._latest = self._load()
        except ssl.SSLError:
            raise OSError(f"{certificate} and {key} are not a matching, unencrypted PEM pair") from None
        self.context.sni_callback = lambda connection, name, context: setattr(connection, "context", self._latest)

    def _read(self) -> list[bytes]:
        return [path.read_bytes() for path in self._files]

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*self._files, password=b"")
        return context

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(1)
            try:
                if (now := self._read()) != self._seen:
                    self._seen = now
                    self._latest = self._load()
                    log.info("loaded a new certificate")
            except OSError as error:
                log.warning("keeping the last certificate", error=type(error).__name__)
