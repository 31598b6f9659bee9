"""Waits for MinIO and Azurite, and creates Azurite's container."""

import base64
import hmac
import os
import time
from email.utils import formatdate
from urllib.request import ProxyHandler, Request, build_opener

# The emulator's account and key, which Microsoft publishes.
ACCOUNT = "devstoreaccount1"
KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
PATIENCE_SECONDS = 120


def create_container(endpoint: str) -> Request:
    path = f"/{ACCOUNT}/test"
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
    # The eleven standard headers that are signed are all empty.
    signed = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
    signed += [f"/{ACCOUNT}{path}", "restype:container"]
    digest = hmac.digest(base64.b64decode(KEY), "\n".join(signed).encode(), "sha256")
    headers["Authorization"] = f"SharedKey {ACCOUNT}:{base64.b64encode(digest).decode()}"
    return Request(f"{endpoint}{path}?restype=container", headers=headers, method="PUT")


def send_once_up(request: Request) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            build_opener(ProxyHandler({})).open(request).close()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


if __name__ == "__main__":
    send_once_up(Request(f"{os.environ['PRODELTA_TEST_S3']}/minio/health/cluster"))
    send_once_up(create_container(os.environ["AZURITE_BLOB_STORAGE_URL"]))
