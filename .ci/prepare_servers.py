"""Waits for the servers that tests use, and creates their containers."""

import base64
import fcntl
import hmac
import json
import os
import socket
import struct
import sys
import time
from email.utils import formatdate
from pathlib import Path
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


def raise_loopback() -> None:
    """A new network namespace has its loopback interface down."""
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def create_in_unity(kind: str, **fields: str) -> None:
    url = f"{os.environ['PRODELTA_TEST_UNITY']}/api/2.1/unity-catalog/{kind}"
    send_once_up(Request(url, json.dumps(fields).encode(), {"Content-Type": "application/json"}))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["loopback"]:
            raise_loopback()
        case ["unity", root]:
            create_in_unity("catalogs", name="lake", storage_root=Path(root).as_uri())
            create_in_unity("schemas", name="s", catalog_name="lake")
        case _:
            send_once_up(Request(f"{os.environ['PRODELTA_TEST_S3']}/minio/health/cluster"))
            send_once_up(create_container(os.environ["AZURITE_BLOB_STORAGE_URL"]))
