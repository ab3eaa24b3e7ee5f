"""A small HTTP classifier. POST a picture file's bytes, and get its classes as JSON.

python examples/http_classifier.py resnet18 --backend paddle
curl --data-binary @photo.jpg http://127.0.0.1:8000/
"""

import argparse
import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import zoo

MOST_BYTES = 20 * 2**20


def make_server(predictor: zoo.Predictor, host: str = "127.0.0.1", port: int = 8000) -> ThreadingHTTPServer:
    """Each request has a thread, and they share the Predictor."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 30  # seconds, after which a silent client is dropped

        def do_POST(self) -> None:
            try:
                length = int(self.headers.get("Content-Length", ""))
            except ValueError:
                length = -1
            if length < 0:
                self.reply(HTTPStatus.LENGTH_REQUIRED, {"error": "Give the picture's Content-Length."})
            elif length > MOST_BYTES:
                self.reply(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": f"Send at most {MOST_BYTES:,} bytes."})
            else:
                self.classify(self.rfile.read(length))

        def classify(self, content: bytes) -> None:
            (result,) = predictor.predict(content, skip_unreadable=True)
            if result.error:
                self.reply(HTTPStatus.BAD_REQUEST, {"error": result.error})
                return
            predictions = [{"label": each.label, "score": each.score} for each in result.predictions]
            self.reply(HTTPStatus.OK, {"size": result.size, "predictions": predictions})

        def reply(self, status: HTTPStatus, document: dict[str, object]) -> None:
            body = json.dumps(document).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return ThreadingHTTPServer((host, port), Handler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a name with pretrained weights, or a saved file")
    parser.add_argument("--backend", help="tf or paddle")
    parser.add_argument("--host", default="127.0.0.1", help="the default serves this machine alone")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free one")
    arguments = parser.parse_args()
    predictor = zoo.Predictor(arguments.model, backend=arguments.backend)
    with make_server(predictor, arguments.host, arguments.port) as server:
        print(f"serving on http://{arguments.host}:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
