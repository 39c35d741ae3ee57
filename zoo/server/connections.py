"""uvicorn's faster HTTP parser, with the limits on a request's headers that it lacks."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from zoo.server import limits


class LimitedProtocol(HttpToolsProtocol):
    """Headers are read before the key is checked, so without these limits anyone could fill the memory."""

    _header_bytes = 0
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    # Releases of uvicorn differ on whether `data` may be a memoryview.
    def data_received(self, data: Any) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > limits.HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too long.")
        elif self.cycle is None or self.cycle.response_complete:
            self._await_request()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        self._stop_waiting()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def _await_request(self) -> None:
        if self._deadline is None:
            self._deadline = self.loop.call_later(limits.ARRIVAL_SECONDS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
