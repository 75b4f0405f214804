"""Addresses, against a web server and a mail server of our own on loopback."""

import base64
import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from apprise.plugins.slack import NotifySlack

from benchbase.core.errors import BenchError
from benchbase.core.secrets import Secrets
from benchbase.experiments.nightly.notify import notify

SUMMARY = "ALARM: 1 failed\n| <!channel> <b>broke</b>"


@pytest.fixture
def web(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if "broken" in self.path else 200)
            self.end_headers()
            self.wfile.write(b"ok")

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.posts, server.address = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_webhook_gets_the_night_and_its_token_is_never_shown(web, project):
    project.set("a", command=["sh", "-c", "echo $HOOK >&2; false"])
    project.env |= {"HOOK": f"{web.address}/s3cr3t", "NO_PROXY": "127.0.0.1"}
    project.bench("nightly", "--repeat", 1, "--notify", "$HOOK", expect=1)
    [post] = web.posts
    assert post["type"] == "failure" and "a: failed" in post["message"]
    assert project.parsed(base64.b64decode(post["attachments"][0]["base64"]))["alarm"]
    project.set("a", command=["true"])
    failed = project.bench("nightly", "--notify", f"{web.address}/broken/s3cr3t", expect=1)
    assert "OK: " in failed.out and "The notification failed" in failed.err
    stored = (path.read_bytes() for path in project.base.rglob("*") if path.is_file())
    assert "s3cr3t" not in failed.err + str(post) and not any(b"s3cr3t" in one for one in stored)


def test_a_log_stays_text_in_slack(web, monkeypatch, tmp_path):
    monkeypatch.setattr(NotifySlack, "webhook_url", web.address)
    notify("slack://T0000/B0000/abcdef", SUMMARY, True, tmp_path, Secrets())
    assert "&lt;!channel&gt; &lt;b&gt;broke" in str(web.posts) and "<" not in str(web.posts)


def test_mail_has_the_summary_and_the_json(tmp_path):
    received = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (result := tmp_path / "night.json").write_text('{"alarm": true}')
    (server := Controller(Handler(), "127.0.0.1", port)).start()
    try:
        address = f"mailto://127.0.0.1:{port}?from=bench@example.org&to=ops@example.org"
        notify(address, SUMMARY, True, result, Secrets())
    finally:
        server.stop()
    [mail] = received
    assert (
        mail["Subject"] == "ALARM: 1 failed" and mail.get_body().get_content_type() == "text/plain"
    )
    assert [json.loads(part.get_content()) for part in mail.iter_attachments()] == [{"alarm": True}]


@pytest.mark.parametrize(("given", "why"), [("$NOT_SET", "not set"), ("slak://x/y", "slak://")])
def test_what_cannot_be_told_is_an_error(given, why, tmp_path):
    with pytest.raises(BenchError, match=why):
        notify(given, SUMMARY, True, tmp_path, Secrets())
