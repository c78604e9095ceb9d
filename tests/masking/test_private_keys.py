"""A real private key, as the usual commands show it."""

import json
import re
import subprocess

import pytest
from support import stored_bytes

import afterlog
from afterlog.config.settings import Privacy
from afterlog.storage.masking.masker import Masker

KINDS = {
    "PKCS 8": "openssl genpkey -algorithm RSA",
    "RSA": "openssl genrsa -traditional",
    "EC": "openssl ecparam -name prime256v1 -genkey -noout",
    "Ed25519": "openssl genpkey -algorithm ed25519",
    "encrypted": "openssl genrsa -traditional -aes128 -passout pass:abcd",
}
VIEWS = [
    "cat KEY",
    "git diff --no-index /dev/null KEY",
    "git diff --no-index --color=always KEY /dev/null",
    "grep -Hn '' KEY",
    "grep -Hn --color=always -e A -e '' KEY",
    "cat -n KEY | head",
    "cat -n KEY | head -n -1",
    "cat -n KEY | tail -n 5",
    "cat -n KEY | tail -n 2",
    "head -c 150 KEY",
    "tail -c 100 KEY",
    "sed 's/^/2027-01-02T08:45:01.120Z INFO [main] c.e.KeyLoader - /; s/$/\\r/' KEY",
    """sed 's/.*/    "&\\\\n" +/' KEY""",
    "tr '\\n' ' ' < KEY",
]


def shell(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True).stdout.decode()


@pytest.fixture(scope="module", params=KINDS)
def key(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("deploy") / "src" / "main" / "resources" / "server.pem"
    path.parent.mkdir(parents=True)
    path.write_text(shell(KINDS[request.param], path.parent))
    assert "PRIVATE" in path.read_text()
    return path


def pieces_left(key, text):
    lines = re.findall(r"(?m)^[\w+/=]+$", key.read_text())
    pieces = {line[at : at + 8] for line in lines for at in range(len(line) - 7)}
    return [piece for piece in pieces if piece in text]


@pytest.mark.parametrize("view", VIEWS)
def test_no_line_is_stored(store_path, key, view):
    shown = shell(view.replace("KEY", str(key)), key.parent)
    assert pieces_left(key, shown)
    afterlog.span("step", text=shown, lines=shown.splitlines(), escaped=json.dumps(shown)).end()
    assert not pieces_left(key, stored_bytes(store_path).decode())


def test_the_text_around_a_key_is_kept(key):
    text = f"before\n{key.read_text()}between\n{key.read_text()}after"
    masked = "before\n[masked: private-key]\nbetween\n[masked: private-key]\nafter"
    assert Masker(Privacy()).text(text) == masked


def test_a_certificate_and_a_public_key_are_kept(key):
    options = f"{key} -passin pass:abcd"
    text = shell(f"openssl req -x509 -subj /CN=a -key {options}", key.parent)
    text += shell(f"openssl pkey -pubout -in {options}", key.parent)
    assert text.count("BEGIN") == 2 and Masker(Privacy()).text(text) == text
