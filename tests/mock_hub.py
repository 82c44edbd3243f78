"""As much of the Hub as pushing and loading need, on loopback and in memory."""

import base64
import hashlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

TOKEN = "hf_not_a_real_token"


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}  # repository -> [(sha, {path: bytes})]
        self.private = {}
        self.failing = {}  # (repository, the start of a path) -> the status that answers it
        self.requests = []
        self.received = []  # every request's line, headers (but for the credentials) and body
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def environment(self, home):
        """huggingface_hub reads these once, on import, so they are for a new process."""
        kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        kept = {name: value for name, value in kept.items() if not name.startswith(("HF_", "TRANSFORMERS_"))}
        ours = {"HF_ENDPOINT": self.url, "HF_TOKEN": TOKEN, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1"}
        return {**kept, **ours, "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}

    def commit(self, repository, files, deleted=()):
        history = self.commits.setdefault(repository, [])
        sha = hashlib.sha1(f"{repository}{len(history)}".encode()).hexdigest()
        kept = {name: content for name, content in (history[-1][1] if history else {}).items() if name not in deleted}
        history.append((sha, {**kept, **files}))
        return sha

    def publish(self, repository, folder):
        return self.commit(repository, {path.name: path.read_bytes() for path in Path(folder).iterdir()})

    def at(self, repository, revision="main"):
        history = self.commits.get(repository, [])
        return history[-1] if history and revision == "main" else next((c for c in history if c[0] == revision), None)

    def files(self, repository):
        return self.at(repository)[1]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        self.server.requests.append(self.path)
        sent = [f"{name}: {value}" for name, value in self.headers.items() if name.lower() != "authorization"]
        self.server.received.append("\n".join([unquote(self.requestline), *sent]).encode())
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content_Length": len(body)}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_POST(self):
        hub, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers["Content-Length"]))
        hub.received.append(body)
        if path == "/api/validate-yaml":
            return self.reply({})
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid credentials"}, 401)
        if path == "/api/repos/create":
            request = json.loads(body)
            repository = f"{request.get('organization') or 'me'}/{request['name']}"
            if repository not in hub.commits:
                hub.commit(repository, {})
                hub.private[repository] = bool(request.get("private")) or request.get("visibility") == "private"
            return self.reply({"url": f"{hub.url}/{repository}"})
        repository, action = re.match(r"/api/models/([^/]+/[^/]+)/(\w+)", path).groups()
        if action == "preupload":
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            return self.reply({"files": [{"path": file["path"], **plain} for file in json.loads(body)["files"]]})
        lines = [json.loads(line) for line in body.splitlines()]
        files, deleted = ([line["value"] for line in lines if line["key"] == key] for key in ("file", "deletedFile"))
        added = {file["path"]: base64.b64decode(file["content"]) for file in files}
        sha = hub.commit(repository, added, [file["path"] for file in deleted])
        return self.reply({"commitUrl": f"{hub.url}/{repository}/commit/{sha}", "commitOid": sha})

    def do_GET(self):
        route = r"(?:/api/models)?/([^/]+/[^/]+)(?:/(resolve|revision|tree)/([^/]+)/?(.*))?"
        found = re.fullmatch(route, unquote(urlsplit(self.path).path))
        repository, action, revision, path = found.groups() if found else (None,) * 4
        if not (commit := self.server.at(repository, revision or "main")):
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        sha, files = commit
        if action == "tree":
            names = [name for name in files if name.startswith(path)]
            return self.reply([{"type": "file", "path": n, "size": len(files[n]), "oid": sha} for n in names])
        if action != "resolve":
            about = {"id": repository, "sha": sha, "private": self.server.private.get(repository, False)}
            return self.reply({**about, "siblings": [{"rfilename": name} for name in files]})
        for (failing, start), status in self.server.failing.items():
            if failing == repository and path.startswith(start):
                return self.reply({}, status)
        if path not in files:
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
        return self.reply(files[path], ETag=f'"{hashlib.sha1(files[path]).hexdigest()}"', X_Repo_Commit=sha)

    do_HEAD = do_GET
