"""A real `zoo serve` process for the tests, on a free loopback port."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server(NamedTuple):
    url: str
    process: subprocess.Popen
    log: Path

    def connect(self):
        return HTTPConnection(urlsplit(self.url).netloc, timeout=120)

    def request(self, method, path, body=None, headers=None):
        connection = self.connect()
        try:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)


@contextmanager
def running_server(*arguments, env=None, prelude=""):
    """`env` is added to the environment, and `prelude` is code that the process runs first."""
    code = f"{prelude}\nfrom zoo.__main__ import main\nmain()"
    command = [sys.executable, "-c", code, "serve", *map(str, arguments), "--port", "0"]
    environment = os.environ | {"ZOO_SERVE_KEY": ""} | (env or {})
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder) / "log").open("wb") as errors:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment)
        with process:
            try:
                url = process.stdout.readline().strip()
                assert url, log.read_text()
                yield Server(url, process, log)
            finally:
                process.kill()
