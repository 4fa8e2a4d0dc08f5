"""moto's AWS on loopback, with made-up credentials."""

from contextlib import contextmanager

from moto.server import ThreadedMotoServer

from ray_cluster import free_port


@contextmanager
def moto_on_loopback(monkeypatch):
    port = free_port()
    settings = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "made-up-key")
    settings |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    settings |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    try:
        yield
    finally:
        server.stop()
