"""A file server on the loopback address that also answers as the hub does."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "1" * 40


class _QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve(good, *first):
    """Yields the address and the list of downloads. `first` are sent, in turn, before the good bytes."""
    downloads = []

    class Handler(_QuietHandler):
        def do_HEAD(self):
            self.send_response(404 if "missing" in self.path or self.path.endswith("config.json") else 200)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("Content-Length", str(len(good)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", _tag(good))
            self.end_headers()

        def do_GET(self):
            if "/api/" in self.path:
                self.send_error(404)
                return
            self.do_HEAD()
            downloads.append(self.path)
            self.wfile.write(first[len(downloads) - 1] if len(downloads) <= len(first) else good)

    with _running(Handler) as address:
        yield address, downloads


@contextmanager
def serve_fitfully(content, *turns, ranges=True, content_type="application/octet-stream"):
    """Yields the address and each download's Range header. The first downloads each take one of `turns`:

    ("stall", n) and ("close", n) stop after n bytes, ("status", n) answers with n, and ("change", b) swaps the file.
    """
    asked = []
    ended = threading.Event()

    class Handler(_QuietHandler):
        def do_HEAD(self, start=0):
            self.send_response(206 if start else 200)
            if start:
                self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
            self.send_header("Content-Length", str(len(content) - start))
            self.send_header("Content-Type", content_type)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", _tag(content))
            self.end_headers()

        def do_GET(self):
            nonlocal content
            if "/api/" in self.path:
                self.send_error(404)
                return
            asked.append(self.headers["Range"])
            action, value = turns[len(asked) - 1] if len(asked) <= len(turns) else ("send", None)
            if action == "status":
                self.send_error(value)
                return
            if action == "change":
                content, value = value, None
            resumes = ranges and self.headers["Range"] and self.headers["If-Range"] in (None, _tag(content))
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if resumes else 0
            self.do_HEAD(start)
            self.wfile.write(content[start:][:value])
            if action == "stall":
                ended.wait(30)

    with _running(Handler) as address:
        try:
            yield address, asked
        finally:
            ended.set()


def _tag(content):
    return f'"{hashlib.sha256(content).hexdigest()}"'


@contextmanager
def _running(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
