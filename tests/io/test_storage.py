import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sslvnet.io import storage
from tests.helpers import forget_s3_clients


def test_a_throttled_read_backs_off_and_succeeds(monkeypatch):
    replies = [(503, b"<Error><Code>SlowDown</Code></Error>")] * 4 + [(200, b"pixels")]

    class Store(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = replies.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        forget_s3_clients()
        try:
            assert storage.read("s3://bucket/a.jpg") == b"pixels"
        finally:
            server.shutdown()
            forget_s3_clients()
    assert replies == []


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = str(tmp_path / "a")
    storage.write(path, b"old")
    with pytest.raises(FileExistsError):
        storage.write(path, b"new", replace=False)
    with pytest.raises(TypeError):
        storage.write(path, "not bytes")
    assert (storage.names_in(str(tmp_path)), storage.read(path)) == (["a"], b"old")
