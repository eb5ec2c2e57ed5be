"""What MinIO cannot show: uploads listed by prefix as AWS lists them, failed parts, and a key that
is limited to the folder "run". It prints each request."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

UPLOADS = ["run/a/big", "run/a2/big", "run/b/big", "run2/big"]
failures = [500, 503, 500]


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query, True).items()}
        print(self.command, url.path, query.get("prefix", ""), flush=True)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        code, body = self.decide(query)
        self.send_response(code)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{"0" * 32}"')  # no MD5, as with KMS
        self.end_headers()
        self.wfile.write(body.encode())

    def decide(self, query):
        if self.command == "POST":
            return 200, "<Result><UploadId>1</UploadId></Result>"
        if self.command == "PUT" and "Content-MD5" not in self.headers:
            return 400, ""
        if "partNumber" in query and failures:
            return failures.pop(), ""
        if "uploads" in query:
            rest = "<UploadId>1</UploadId><Initiated>2020-01-01T00:00:00Z</Initiated>"
            keys = [key for key in UPLOADS if key.startswith(query["prefix"])]
            uploads = "".join(f"<Upload><Key>{key}</Key>{rest}</Upload>" for key in keys)
            return 200, f"<Result>{uploads}</Result>"
        if self.command == "GET" and not query.get("prefix", "").startswith("run/"):
            return 403, "<Error><Code>AccessDenied</Code></Error>"
        return {"GET": (200, "<Result></Result>"), "HEAD": (404, "")}.get(self.command, (200, ""))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print("port", server.server_port, "is open", flush=True)
    server.serve_forever()
