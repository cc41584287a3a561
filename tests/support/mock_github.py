"""A stand-in for the five routes of GitHub's REST API that the action uses, with its paging, defaults and refusals."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "a-workflow-token"
REPOSITORY = "acme/ui"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
MAX_COMMENT = 65_536


class MockGitHub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.issues, self.comments, self.writes, self.may_write = {}, [], [], True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add_issue(self, number, body, **fields):
        known = {"number": number, "title": "It fails", "body": body, "state": "open", "locked": False}
        self.issues[number] = known | {"html_url": f"https://github.com/{REPOSITORY}/issues/{number}", **fields}

    def add_comment(self, number, body, user):
        self.comments.append({"id": 900 + len(self.comments), "issue": number, "body": body, "user": user})
        return self.comments[-1]

    def answer(self, route, number, query, body):
        if route == "GET issues":
            state = query.get("state", "open")
            found = [issue for _, issue in sorted(self.issues.items()) if state in ("all", issue["state"])]
            return 200, _page(found if query.get("direction") == "asc" else found[::-1], query)
        if route == "GET issues/N" and number in self.issues:
            return 200, self.issues[number]
        if route == "GET issues/N/comments":
            return 200, _page([it for it in self.comments if it["issue"] == number], query)
        if route not in ("POST issues/N/comments", "PATCH issues/comments/N"):
            return 404, {"message": "Not Found"}
        if not self.may_write:
            return 403, {"message": "Resource not accessible by integration"}
        if not 0 < len(body.get("body", "")) <= MAX_COMMENT:
            return 422, {"message": "Validation Failed"}
        self.writes.append(route)
        if route.startswith("POST"):
            return 201, self.add_comment(number, body["body"], BOT)
        [comment] = (it for it in self.comments if it["id"] == number)
        comment["body"] = body["body"]
        return 200, comment


def _page(entries, query):
    size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
    return entries[size * (page - 1) : size * page]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        path = address.path.removeprefix(f"/repos/{REPOSITORY}/")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        route, number = f"{self.command} {re.sub('[0-9]+', 'N', path)}", int(re.sub(r"\D", "", path) or 0)
        status, answer = 401, {"message": "Bad credentials"}
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            status, answer = self.server.answer(route, number, dict(parse_qsl(address.query)), body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *arguments):
        pass
