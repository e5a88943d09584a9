"""Reads go where boto3 would send them, signed as it would sign them, and bear what servers do."""

import json
import math
import os
import random
import re
import ssl
import subprocess
import threading
import time
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from urllib.parse import quote

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from hybridray.errors import Unavailable
from hybridray.stores import retries
from hybridray.stores.address import Address
from hybridray.stores.s3.blobs import S3FileStore
from hybridray.stores.s3.bucket import Bucket
from hybridray.testing.servers.process import free_port

CONTENT = b"0123456789"
WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n" + CONTENT


def refusal(status, code):
    body = f"<Error><Code>{code}</Code><Message>as &lt;told&gt;</Message></Error>"
    return f"HTTP/1.1 {status} No\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_HEAD(self):
        is_right = f"/{self.server.region}/" in self.headers["Authorization"]
        self.send_response(403 if is_right else 301)
        self.send_header("x-amz-bucket-region", self.server.region)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_GET(self):
        self.server.requests.append((self.path, self.headers, self.client_address))
        reply = self.server.replies.pop(0) if self.server.replies else WHOLE
        self.wfile.write(reply.removesuffix(b"HANG UP"))
        self.close_connection = reply.endswith(b"HANG UP")

    def do_CONNECT(self):
        """As a proxy that is its own destination."""
        self.server.tunnels.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Handler(inner, self.client_address, self.server)
        self.close_connection = True

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """It gives `replies` to the first GETs, and then the whole object, whatever range is asked for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies, server.tunnels, server.region = [], [], [], "us-east-1"
        server.host = f"127.0.0.1:{server.server_port}"
        for name in list(os.environ):
            if re.match(r"AWS_|.*_proxy$|.*_CA_BUNDLE$", name, re.IGNORECASE):
                monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.host}")
        write_settings(tmp_path, "[default]\naws_access_key_id = key\naws_secret_access_key = secret")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def opened(server):
    with ExitStack() as stack:
        yield lambda options="patience=0", name="bucket": stack.enter_context(
            closing(Bucket(Address.parse(f"s3://{name}/a b?{options}")))
        )


@pytest.fixture
def certificate(tmp_path):
    return make_certificate(tmp_path / "trusted.pem")


def make_certificate(file):
    """With its key, for 127.0.0.1."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    arguments = ["subjectAltName=IP:127.0.0.1", "-keyout", file, "-out", file]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    return file


@pytest.fixture
def tls(server, certificate):
    server.tls = context_of(certificate)


def context_of(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context


def write_settings(home, text):
    (home / ".aws").mkdir(exist_ok=True)
    (home / ".aws/config").write_text(text)


def assert_signed(request, credentials, region="us-east-1", service="s3"):
    path, headers, _ = request
    names = re.search("SignedHeaders=(.*),", headers["Authorization"])[1].split(";")
    assert {name.lower() for name in headers if name.lower().startswith("x-amz-")} <= {*names}
    assert "x-amz-content-sha256" in names
    signed = {name: headers[name] for name in names}
    like = AWSRequest("GET", f"http://{headers['Host']}{path}", signed)
    like.context["timestamp"] = headers["x-amz-date"]
    auth = S3SigV4Auth(credentials, service, region)
    signature = auth.signature(auth.string_to_sign(like, auth.canonical_request(like)), like)
    assert headers["Authorization"].startswith(f"AWS4-HMAC-SHA256 Credential={auth.scope(like)},")
    assert headers["Authorization"].endswith(f"Signature={signature}")


@pytest.mark.parametrize("name", ["é+%20 ~?#&", "tab\tand\r\nline", "/a//b", "../up/./x", "folder/"])
def test_any_key_is_asked_for_as_it_is(opened, server, name):
    assert opened().get(name) == CONTENT
    assert server.requests[0][0] == "/bucket/a%20b/" + quote(name)
    assert_signed(server.requests[0], Credentials("key", "secret"))


def test_a_profile_gives_keys_region_and_endpoint(opened, server, tmp_path, monkeypatch):
    settings = f"[profile lab]\nregion = eu-west-1\nendpoint_url = http://{server.host}/lab\n"
    keys = "aws_access_key_id = lab\naws_session_token = token\naws_secret_access_key = "
    monkeypatch.setenv("AWS_PROFILE", "lab")
    write_settings(tmp_path, settings + keys + "first")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    server.region = "eu-west-1"
    opened().get("x")
    write_settings(tmp_path, settings + keys + "second")
    opened().get("x")
    for request, secret in zip(server.requests, ["first", "second"], strict=True):
        assert (request[0], request[1]["x-amz-security-token"]) == ("/lab/bucket/a%20b/x", "token")
        assert_signed(request, Credentials("lab", secret), "eu-west-1")


def test_keys_that_expire_are_renewed(opened, server, tmp_path):
    def give(key, minutes):
        expiry = datetime.now(UTC) + timedelta(minutes=minutes)
        keys = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": key, "Expiration": expiry.isoformat()}
        (tmp_path / "keys").write_text(json.dumps(keys))

    write_settings(tmp_path, f"[default]\ncredential_process = cat {tmp_path / 'keys'}")
    give("old", 1)
    (bucket := opened()).get("x")
    give("new", 60)
    bucket.get("x")
    for request, key in zip(server.requests, ["old", "new"], strict=True):
        assert_signed(request, Credentials(key, key))


def test_without_keys_nothing_is_sent(opened, server, tmp_path):
    write_settings(tmp_path, "")
    with pytest.raises(Unavailable, match="Unable to locate credentials"):
        opened().get("x")
    assert server.requests == []


def test_a_bucket_in_another_region_is_found(opened, server):
    server.region = "ap-south-1"
    assert opened().get("x") == CONTENT
    assert_signed(server.requests[0], Credentials("key", "secret"), "ap-south-1")


def test_a_directory_bucket_is_read_with_the_keys_of_its_session(opened, server):
    body = (
        "<CreateSessionResult><Credentials><AccessKeyId>brief</AccessKeyId>"
        "<SecretAccessKey>key</SecretAccessKey><SessionToken>token</SessionToken>"
        "<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>"
        "</CreateSessionResult>"
    )
    server.replies = [f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()]
    assert opened("region=us-east-1", "fast--use1-az4--x-s3").get("x") == CONTENT
    assert server.requests[-1][1]["x-amz-s3session-token"] == "token"
    assert_signed(server.requests[-1], Credentials("brief", "key"), service="s3express")


def test_only_a_trusted_certificate_is_accepted(opened, server, tls, certificate, monkeypatch, tmp_path):
    server.get_request = lambda: (server.tls.wrap_socket((pair := server.socket.accept())[0], True), pair[1])
    options = f"endpoint=https://{server.host}&patience=0"
    with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
        opened(options).get("x")
    bucket = opened(f"{options}&ca={certificate}")
    assert bucket.get("x") == CONTENT
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
    assert opened(options).get("x") == CONTENT
    server.replies = [WHOLE.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n") + b"HANG UP"]
    bucket.get("x")
    server.tls = context_of(make_certificate(tmp_path / "other.pem"))
    with pytest.raises(Unavailable, match="certificate"):
        bucket.get("x")


def test_a_proxy_is_used(opened, server, tls, certificate, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://ann:word@{server.host}")
    monkeypatch.setenv("https_proxy", f"http://ann:word@{server.host}")
    behind = f"127.0.0.1:{free_port()}"
    assert opened(f"endpoint=http://{behind}").get("x") == CONTENT
    assert opened(f"endpoint=https://{behind}&ca={certificate}").get("x") == CONTENT
    (plain, headers, _), (secure, tunnelled, _) = server.requests
    assert (plain, secure) == (f"http://{behind}/bucket/a%20b/x", "/bucket/a%20b/x")
    assert set(server.tunnels) == {(behind, headers["Proxy-Authorization"])}
    assert "Proxy-Authorization" not in tunnelled


@pytest.mark.parametrize(
    "reply",
    [
        WHOLE,
        b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + WHOLE,
        b"HTTP/1.1 206 OK\r\nContent-Range: bytes 2-9/10\r\nContent-Length: 8\r\n\r\n23456789",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n012\r\n7\r\n3456789\r\n0\r\n\r\n",
    ],
)
def test_ranges_are_cut_from_any_kind_of_reply(opened, server, reply):
    server.replies, bucket = [reply] * 2, opened()
    assert bucket.download("x", [(2, 2), (4, 0), (7, 5), (20, 1)]).pieces == [b"23", b"", b"789", b""]
    assert bucket.get("x", 2, 1) == b"2"
    server.replies = [b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc"]
    assert bucket.download("x", [(0, 2), (2, 2)]).pieces == [b"ab", b"c"]
    assert bucket.get("x") == CONTENT


@pytest.mark.parametrize(
    "reply",
    [
        b"HANG UP",
        b"not a reply\r\n",
        WHOLE.replace(b": 10", b": -1"),
        b"HTTP/1.1 200 OK\r\nContent-Le" + b"HANG UP",
        WHOLE[:-3] + b"HANG UP",
        WHOLE[:-3],  # and then silence
        b"HTTP/1.1 200 OK\r\n\r\n0123HANG UP",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n012\r\nHANG UP",
        b"HTTP/1.1 206 OK\r\nContent-Range: bytes 1-10/11\r\nContent-Length: 10\r\n\r\n123456789a",
        refusal(503, "SlowDown"),
    ],
)
def test_a_broken_reply_is_an_outage_and_is_tried_again(opened, server, reply, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_CONTACT_SECONDS", math.inf)
    server.replies = [reply]
    with pytest.raises(Unavailable, match="cannot read"):
        opened("patience=0&timeout=0.5").get("x", 0, 10)
    while server.replies:  # the client may have given up before the server took it
        time.sleep(0.01)
    server.replies = [WHOLE, reply]
    bucket = opened("timeout=0.5")
    assert [bucket.get("x", 0, 10), bucket.get("x", 0, 10)] == [CONTENT] * 2


def test_ranges_are_cut_wherever_the_body_is_divided(opened, server):
    draw, bucket = random.Random(1), opened()
    for _ in range(30):
        cuts = sorted(draw.choices(range(12), k=6))
        spans = [(start, end - start) for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
        parts = pairwise([0, *sorted(draw.sample(range(1, 10), 4)), 10])
        chunks = b"".join(b"%x\r\n%b\r\n" % (end - start, CONTENT[start:end]) for start, end in parts)
        server.replies = [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%b0\r\n\r\n" % chunks]
        assert bucket.download("x", spans).pieces == [CONTENT[start:][:length] for start, length in spans]


def test_a_lack_of_memory_is_no_outage(opened, server, capfd):
    bucket = opened("patience=60")
    with pytest.raises(MemoryError):
        bucket.get("x", 0, 1 << 60)
    assert (len(server.requests), capfd.readouterr().err) == (1, "")
    assert bucket.get("x") == CONTENT


def rest_from(start, sent=None):
    head = b"HTTP/1.1 206 OK\r\nContent-Range: bytes %d-9/10\r\nContent-Length: %d\r\n\r\n"
    return head % (start, 10 - start) + CONTENT[start:sent] + (b"HANG UP" if sent else b"")


@pytest.mark.parametrize(
    ("replies", "later_ranges"),
    [
        ([rest_from(2)], ["2-"]),
        ([rest_from(2, sent=5), WHOLE, rest_from(6)], ["2-", "4-5", "6-"]),
        ([refusal(503, "SlowDown"), WHOLE, rest_from(4)], ["2-", "2-3", "4-"]),
        ([rest_from(1), WHOLE, rest_from(4)], ["2-", "2-3", "4-"]),
    ],
    ids=["sound", "broken off", "refused", "another range"],
)
def test_reads_of_a_file_in_order_share_a_request_for_as_long_as_it_lasts(server, replies, later_ranges):
    server.replies = [WHOLE, *replies]
    with closing(S3FileStore(Address.parse("s3://bucket/a?patience=0"))) as store:
        assert b"".join(store.read(b"locator", start, 2) for start in range(0, 10, 2)) == CONTENT
    asked = [headers["Range"].removeprefix("bytes=") for _, headers, _ in server.requests]
    assert asked == ["0-1", *later_ranges]


def test_only_no_such_key_means_missing(opened, server):
    server.replies = [refusal(404, "NoSuchKey"), refusal(416, "InvalidRange"), refusal(403, "AccessDenied")]
    server.replies.append(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
    bucket = opened("patience=60")
    assert (bucket.get("x"), bucket.get("x", 20, 1)) == (None, b"")
    for cause in "AccessDenied.*as <told>", "404.*Not Found":
        with pytest.raises(Unavailable, match=cause):
            bucket.get("x")


def test_a_server_that_is_busy_at_first_gets_the_whole_patience(opened, server, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_CONTACT_SECONDS", 0)
    server.replies = [refusal(503, "SlowDown")] * 3
    assert opened("patience=60").get("x") == CONTENT


def test_a_batch_shares_a_few_connections_and_stops_at_a_failure(opened, server):
    bucket = opened("connections=2")
    assert bucket.each(lambda n: bucket.get("x", n, 10), range(10)) == [CONTENT[n:] for n in range(10)]
    assert len({client for _, _, client in server.requests}) <= 2
    server.requests, server.replies = [], [refusal(403, "AccessDenied")] * 100
    with pytest.raises(Unavailable):
        bucket.each(bucket.get, ["x"] * 100)
    assert len(server.requests) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("reply", [b"", refusal(503, "SlowDown")], ids=["silent", "busy"])
def test_ctrl_c_ends_the_reads_of_a_batch_that_wait_for_the_server(opened, server, reply):
    bucket, ended = opened("connections=3&patience=20&timeout=20"), []
    server.replies = [reply] * 1000

    def read(name):
        if threading.current_thread() is threading.main_thread():
            while len({path for path, _, _ in server.requests}) < 2:
                time.sleep(0.01)
            raise KeyboardInterrupt
        with pytest.raises(CancelledError):
            bucket.get(name)
        ended.append(name)

    with pytest.raises(KeyboardInterrupt):
        bucket.each(read, "xyz")
    assert len(ended) == 2
