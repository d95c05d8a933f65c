"""TLS, client certificates and basic auth, with curl as the client."""

import subprocess

import pytest
from harness.exporter import FIXTURES, Exporter
from harness.exposition import Scrape
from harness.wait import until

TREE = f"--path.rootfs={FIXTURES}/docker-v2/root"
LIMIT = "container_spec_memory_limit_bytes"


def assert_served(reply):
    status, body = reply
    assert status == 200
    assert Scrape(body).value(LIMIT, name="web") == 64 << 20


def assert_refused(reply, *statuses):
    status, body = reply
    assert status in statuses
    assert b"container_" not in body


def test_curl_over_tls(credentials):
    with Exporter(TREE, credentials.web_config()) as exporter:
        assert_served(credentials.curl(exporter.port, "--tlsv1.3"))
        assert_served(credentials.curl(exporter.port, "--tls-max", "1.2"))
        assert_refused(credentials.curl(exporter.port, scheme="http"), 0, 400)


def test_curl_with_client_certificates(credentials):
    with Exporter(TREE, credentials.web_config(client_certificates=True)) as exporter:
        assert_served(credentials.curl(exporter.port, *credentials.curl_as("client")))
        assert_refused(credentials.curl(exporter.port, *credentials.curl_as("outsider")), 0)
        assert_refused(credentials.curl(exporter.port), 0)


def test_curl_with_basic_auth(credentials):
    user, password = credentials.user, credentials.password
    with Exporter(TREE, credentials.web_config(basic_auth=True)) as exporter:
        assert_served(credentials.curl(exporter.port, "--user", f"{user}:{password}"))
        assert_refused(credentials.curl(exporter.port, "--user", f"{user}:wrong"), 401)
        assert_refused(credentials.curl(exporter.port, "--user", f"other:{password}"), 401)
        assert_refused(credentials.curl(exporter.port), 401)
        assert password not in exporter.log()


def test_a_renewed_certificate_needs_no_restart(credentials):
    with Exporter(TREE, credentials.web_config()) as exporter:
        assert_refused(credentials.curl(exporter.port, authority="stranger"), 0)
        credentials.issue("server", signer="stranger")
        until(
            "the new certificate",
            lambda: credentials.curl(exporter.port, authority="stranger")[0] == 200,
        )
        assert_refused(credentials.curl(exporter.port, authority="ca"), 0)


def openssl(folder, words):
    done = subprocess.run(
        ["openssl", *words.split()], cwd=folder, check=True, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def issue_version_1(folder, name, signer=None):
    # Before OpenSSL 3.2 a certificate without extensions is of version 1 unasked.
    version = "-x509v1" if "-x509v1" in openssl(folder, "req -help") else ""
    authority = f"-CA {signer}.crt -CAkey {signer}.key" if signer else ""
    key = f"-newkey rsa:2048 -noenc -keyout {name}.key"
    subject = f"-subj /CN=127.0.0.1/O={name} -out {name}.crt"
    openssl(folder, f"req -x509 -config /dev/null {version} {authority} {key} {subject}")
    assert "Version: 1" in openssl(folder, f"x509 -in {name}.crt -noout -text")


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_certificates_of_version_1(credentials, version):
    def curl(name):
        return credentials.curl(exporter.port, "--tls-max", version, *credentials.curl_as(name))

    folder = credentials.folder
    # An authority of the same name as the next, with another key.
    issue_version_1(folder, "ca")
    issue_version_1(folder, "outsider", signer="ca")
    issue_version_1(folder, "ca")
    issue_version_1(folder, "server", signer="ca")
    issue_version_1(folder, "client", signer="ca")
    with Exporter(TREE, credentials.web_config(client_certificates=True)) as exporter:
        assert_served(curl("client"))
        assert_served(curl("ca"))
        assert_refused(curl("outsider"), 0)
        until("the cure", lambda: "issue one of version 3" in exporter.log())
