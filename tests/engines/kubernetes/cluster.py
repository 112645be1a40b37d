"""A namespace of the test cluster, as its user sees it."""

import json
import os
import subprocess

IMAGE = os.environ.get("ASB_TEST_IMAGE")


class Namespace:
    """Enforces the restricted Pod Security Standard. `env` makes it kubectl's default."""

    def __init__(self, name, folder):
        self.name = name
        self.env = {**os.environ, "KUBECONFIG": str(folder / "kubeconfig")}
        config = json.loads(
            subprocess.check_output(["kubectl", "config", "view", "--raw", "-ojson"])
        )
        config["contexts"][0]["context"]["namespace"] = name
        (folder / "kubeconfig").write_text(json.dumps(config))
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create(kind="Namespace", metadata={"name": name, "labels": labels})
        self.kubectl("wait", "--for=create", "serviceaccount/default")

    def kubectl(self, *args, **options):
        done = subprocess.run(
            ["kubectl", *map(str, args)], env=self.env, text=True, capture_output=True, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create(self, apiVersion="v1", **fields):
        self.kubectl("create", "-f", "-", input=json.dumps({"apiVersion": apiVersion, **fields}))

    def pods(self):
        return json.loads(self.kubectl("get", "pods", "-o", "json"))["items"]
