"""What a download tells Hugging Face, as a server of our own on loopback hears it."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    "load", ["backbones.load_pretrained('some/model')", "detector.Detector('some/model', ['car'])"]
)
def test_only_the_models_files_are_asked_for_and_nothing_is_reported(tmp_path, load):
    heard = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append((self.path, self.headers["User-Agent"]))
            self.send_error(404)

        do_HEAD = do_POST = do_GET  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        own["HF_HUB_ETAG_TIMEOUT"] = "1500000000"  # as behind some mirrors; it must still connect
        kept = {name: x for name, x in os.environ.items() if not name.startswith("HF_")}
        code = f"import timm; from lucc_perception.networks import backbones, detector; {load}"
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=kept | own,
            capture_output=True,
            text=True,
            check=False,
        )
        server.shutdown()
    assert "cannot load the" in done.stderr
    assert heard
    for path, agent in heard:
        assert "/some/model" in path
        assert "telemetry/off" in agent or "torch/" not in agent
