"""A mock W&B server on loopback, to which the real client can log in and upload runs."""

import gzip
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    """Records the `(path, body)` of each request that it accepts in `requests`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.failure = None
        self.trigger = b""
        self.outage_ended = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def start_outage(self, failure, trigger=""):
        """Fail every request, starting with the first whose path or body contains `trigger`.

        `failure` is an HTTP status code, "hang" for no response, or "disconnect".
        """
        self.outage_ended.clear()
        self.failure, self.trigger = failure, trigger.encode()

    def end_outage(self):
        self.failure = None
        self.outage_ended.set()

    def get_variables(self, operation):
        """Return the variables of each GraphQL request for `operation`."""
        queries = (json.loads(body) for path, body in self.requests if path == "/graphql")
        return [
            query["variables"]
            for query in queries
            if re.search(rf" {operation} ?\(", query["query"])
        ]

    def get_streamed_records(self, file_name):
        """Return the records of `wandb-history.jsonl` or `wandb-summary.json`."""
        posts = (json.loads(body) for path, body in self.requests if path.endswith("/file_stream"))
        chunks = (post.get("files", {}).get(file_name, {}).get("content", []) for post in posts)
        return [json.loads(line) for chunk in chunks for line in chunk]

    def get_uploads(self):
        """Return the content of each uploaded file by name."""
        return {
            path.removeprefix("/upload/"): body
            for path, body in self.requests
            if path.startswith("/upload/")
        }

    def resolve_query(self, query, variables):
        """Return the `data` of the response to a GraphQL `query`."""

        def describe_file(name):
            return {
                "id": name,
                "name": name,
                "displayName": name,
                "uploadUrl": f"{self.url}/upload/{name}",
                "uploadHeaders": [],
            }

        run = {
            "id": "storage",
            "name": variables.get("name"),
            "displayName": variables.get("displayName") or "run",
            "project": {"name": variables.get("project"), "entity": {"name": "tester"}},
        }
        files = variables.get("files") or []
        artifact_files = [
            spec["name"] for spec in variables.get("input", {}).get("artifactFiles", [])
        ]
        fields = {
            "viewer": {
                "id": "user",
                "entity": "tester",
                "username": "tester",
                "teams": {"edges": []},
            },
            "project": None,
            "serverInfo": {"features": []},
            "upsertBucket": {"bucket": run},
            "createRunFiles": {
                "runID": "run",
                "uploadHeaders": [],
                "files": list(map(describe_file, files)),
            },
            "createArtifact": {
                "artifact": {"id": "artifact", "state": "PENDING", "artifactSequence": {}}
            },
            "createArtifactManifest": {
                "artifactManifest": {"id": "manifest", "file": describe_file("manifest")}
            },
            "createArtifactFiles": {
                "files": {
                    "edges": [
                        {"node": describe_file(name) | {"artifact": {"id": "artifact"}}}
                        for name in artifact_files
                    ]
                }
            },
            "commitArtifact": {"artifact": {"id": "artifact", "digest": ""}},
        }
        return {
            name: value for name, value in fields.items() if re.search(rf"\b{name}\s*[({{]", query)
        }


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        server, failure = self.server, self.server.failure
        if failure and server.trigger in self.path.encode() + body:
            server.trigger = b""
            if failure == "hang":
                server.outage_ended.wait()
            elif failure != "disconnect":
                self.send_json(failure, {})
            return
        server.requests.append((self.path, body))
        response = {}
        if self.path == "/graphql":
            request = json.loads(body)
            response["data"] = server.resolve_query(
                request["query"], request.get("variables") or {}
            )
        self.send_json(200, response)

    do_PUT = do_GET = do_POST

    def send_json(self, status, payload):
        with suppress(ConnectionError):  # the client has cancelled the request
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(payload).encode())

    def log_message(self, *_):
        pass
