import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness.command import run
from harness.exporter import REPOSITORY


@dataclass
class Credentials:
    """Two authorities, "ca" and "stranger", and the certificates that they signed."""

    folder: Path
    user = "scraper"
    password = "correct horse"
    password_hash = "$2y$04$g6e2YyEcdYO6iwOlEEJ/3.kG.rBQ3U.5yTnAaOM6QR6zGgp9Qxf9q"

    def cert(self, name):
        return str(self.folder / f"{name}.crt")

    def key(self, name):
        return str(self.folder / f"{name}.key")

    def issue(self, name, signer=None):
        command = "openssl req -x509 -noenc -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        more = ["-subj", f"/CN={name}", "-out", self.cert(name), "-keyout", self.key(name)]
        if signer:
            more += ["-CA", self.cert(signer), "-CAkey", self.key(signer)]
            more += ["-addext", "basicConstraints=CA:FALSE"]
            more += ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command.split(), *more], check=True, capture_output=True)

    def web_config(self, *, client_certificates=False, basic_auth=False):
        """The flag for TLS, and for whatever else is asked."""
        lines = [
            "tls_server_config:",
            f"  cert_file: {json.dumps(self.cert('server'))}",
            f"  key_file: {json.dumps(self.key('server'))}",
        ]
        if client_certificates:
            lines.append("  client_auth_type: RequireAndVerifyClientCert")
            lines.append(f"  client_ca_file: {json.dumps(self.cert('ca'))}")
        if basic_auth:
            lines += ["basic_auth_users:", f"  {self.user}: {self.password_hash}"]
        path = self.folder / "web.yml"
        path.write_text("\n".join(lines) + "\n")
        return f"--web.config.file={path}"

    def curl(self, port, *options, scheme="https", authority="ca"):
        """The status, 0 if the connection failed, and the body."""
        command = ["curl", "-qs", "--noproxy", "*", "--max-time", "60", "--compressed"]
        command += ["--cacert", self.cert(authority), "--write-out", "%{http_code}", *options]
        url = f"{scheme}://127.0.0.1:{port}/metrics"
        output = subprocess.run([*command, url], capture_output=True, check=False).stdout
        return int(output[-3:]), output[:-3]

    def curl_as(self, name):
        return "--cert", self.cert(name), "--key", self.key(name)


@pytest.fixture
def credentials(tmp_path):
    made = Credentials(tmp_path)
    made.issue("ca")
    made.issue("stranger")
    made.issue("server", signer="ca")
    made.issue("client", signer="ca")
    made.issue("outsider", signer="stranger")
    return made


@pytest.fixture(scope="session")
def tools():
    """The folder of kubectl, etcd and kube-apiserver."""
    folder = run(REPOSITORY / "tests/guest/deploy/fetch-tools").stdout.strip()
    return Path(folder) if folder else pytest.skip("micromamba is not installed")
