"""An engine's own words reach the user."""

import http.server
import json

from engines.docker.support import in_rig, serving

pytestmark = in_rig

REASONS = ["the first rule forbids it", "so does the second"]


class Forbidding(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/v2/" else 403)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        errors = [{"code": "UNSUPPORTED", "message": "\n".join(REASONS)}]
        self.wfile.write(json.dumps({"errors": errors}).encode())

    def log_message(self, *args):
        pass


def test_every_reason_for_a_failed_pull_is_in_the_error(cli):
    with serving("127.0.0.1", Forbidding) as port:
        image = f"127.0.0.1:{port}/forbidden"
        error = cli.result("--backend", "docker", "--image", image, "--", "true")["error"]
    assert all(reason in error for reason in REASONS), error
