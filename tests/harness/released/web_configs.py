"""Whom the exporter lets in under a web configuration, and which headers it adds."""

import json
import re
import string
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.exporter import FIXTURES, Exporter
from harness.server import LOOPBACK
from harness.wait import PATIENCE

DOES_NOT_START = "does not start"
REFUSES_ALL = "anonymous 000; password 000; stranger 000; client 000"
_PASSWORD = ("--user", "scraper:correct horse")
_CONFIGURABLE_HEADER = re.compile(r"(?im)^(?:content-security|strict-transport|x-).*")
_ELLIPTIC = "ec -pkeyopt ec_paramgen_curve:P-256"
# The days that each is valid for, and its extensions.
_AUTHORITIES = {
    "ca": (1, "basicConstraints=CA:TRUE"),
    "stranger": (1, "basicConstraints=CA:TRUE"),
    "expired-ca": (-1, "basicConstraints=CA:TRUE"),
    "not-a-ca": (1, "basicConstraints=CA:FALSE"),
    "servers-ca": (1, "basicConstraints=CA:TRUE\nextendedKeyUsage=serverAuth"),
}
_LEAF = f"basicConstraints=CA:FALSE\nsubjectAltName=IP:{LOOPBACK},DNS:scraper.test,URI:urn:scraper"


class Certificates:
    """A folder with the authorities, a client `of-NAME` for each, and two servers."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for name, (days, extensions) in _AUTHORITIES.items():
            self._issue(name, f"-key {name}.key -days {days}", extensions)
            self._issue(f"of-{name}", f"-CA {name}.crt -CAkey {name}.key", _LEAF)
        self._issue("server", "-CA ca.crt -CAkey ca.key", _LEAF)
        self._issue("rsa-server", "-CA ca.crt -CAkey ca.key", _LEAF, key="rsa:2048")

    def _issue(self, name: str, signing: str, extensions: str, key: str = _ELLIPTIC) -> None:
        (self.folder / "extensions").write_text(extensions)
        for command in (
            f"req -new -noenc -newkey {key} -subj /CN={name} -keyout {name}.key -out request",
            f"x509 -req -in request {signing} -extfile extensions -out {name}.crt",
        ):
            arguments = ["openssl", *command.split()]
            subprocess.run(arguments, cwd=self.folder, check=True, capture_output=True)

    def outcome(self, config: str, authority: str) -> str:
        """What four clients get. In `config`, $cert, $key and $ca stand for PEM text."""
        files = {"cert": "server.crt", "key": "server.key", "ca": "ca.crt"}
        texts = {name: json.dumps((self.folder / it).read_text()) for name, it in files.items()}
        file = self.folder / "web.yml"
        file.write_text(string.Template(config).safe_substitute(texts))
        root = FIXTURES / "v2-linux-6.12/root"
        exporter = Exporter(f"--path.rootfs={root}", f"--web.config.file={file}")
        clients = {
            "anonymous": (),
            "password": _PASSWORD,
            "stranger": (*_PASSWORD, "--cert", "of-stranger.crt", "--key", "of-stranger.key"),
            "client": (*_PASSWORD, "--cert", f"of-{authority}.crt", "--key", f"of-{authority}.key"),
        }
        scheme = "https" if "tls_server_config" in config else "http"
        try:
            with exporter:
                url = f"{scheme}://{LOOPBACK}:{exporter.port}/metrics"
                replies = {name: self._ask(url, options) for name, options in clients.items()}
        except RuntimeError:
            if exporter.process.returncode != 1:
                raise
            return DOES_NOT_START
        statuses = [f"{name} {reply[-3:]}" for name, reply in replies.items()]
        return "; ".join(statuses + sorted(_CONFIGURABLE_HEADER.findall(replies["client"])))

    def _ask(self, url: str, options: Sequence[str]) -> str:
        """The headers, and then the status, which is 000 if the handshake failed."""
        command = ["curl", "-qs", "--noproxy", "*", "--max-time", str(PATIENCE), "--head"]
        command += ["--cacert", "ca.crt", "--write-out", "%{http_code}", *options, url]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False
        ).stdout
