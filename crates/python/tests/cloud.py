"""A mock of S3, STS and Unity Catalog on loopback. S3 serves a folder, to live tokens alone."""

import json
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

LIFE_SECONDS = 3
CATALOG_TOKEN = "the-catalogs-token"
DATE = "2026-01-01T00:00:00Z"


class Cloud(ThreadingHTTPServer):
    def __init__(self, bucket):
        super().__init__(("127.0.0.1", 0), Handler)
        self.bucket = bucket
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.expiries = {}
        self.store_headers = []

    def issue(self):
        """A new session token, and when it expires."""
        token = f"session-{len(self.expiries)}"
        self.expiries[token] = time.time() + LIFE_SECONDS
        return token, datetime.fromtimestamp(self.expiries[token], UTC)

    def outlive_tokens(self):
        time.sleep(max(0, max(self.expiries.values()) - time.time()) + 0.1)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith("/api/"):
            return self.catalog()
        return self.sts() if b"Action=AssumeRole" in body else self.s3()

    do_HEAD = do_POST = do_GET

    def sts(self):
        if "Credential=long-lived/" not in self.headers["Authorization"]:
            return self.reply(403)
        token, expiry = self.server.issue()
        keys = {"AccessKeyId": "k", "SecretAccessKey": "s", "SessionToken": token}
        keys["Expiration"] = expiry.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        inner = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        result = f"<AssumeRoleResult><Credentials>{inner}</Credentials></AssumeRoleResult>"
        return self.reply(200, f"<AssumeRoleResponse>{result}</AssumeRoleResponse>")

    def catalog(self):
        given = self.headers["Authorization"]
        if given != f"Bearer {CATALOG_TOKEN}":
            return self.reply(401, json.dumps({"message": f"who is {given}?"}))
        if self.path.endswith("/temporary-table-credentials"):
            token, expiry = self.server.issue()
            keys = {"access_key_id": "k", "secret_access_key": "s", "session_token": token}
            until = int(expiry.timestamp() * 1000)
            return self.reply(
                200, json.dumps({"aws_temp_credentials": keys, "expiration_time": until})
            )
        if not self.path.endswith("/tables/a.b.orders"):
            return self.reply(404)
        entry = {"table_id": "1", "table_type": "EXTERNAL", "data_source_format": "DELTA"}
        return self.reply(200, json.dumps(entry | {"storage_location": "s3://lake/orders"}))

    def s3(self):
        self.server.store_headers.append(str(self.headers))
        if self.server.expiries.get(self.headers["x-amz-security-token"], 0) < time.time():
            return self.reply(403)
        url, bucket = urlsplit(self.path), self.server.bucket
        if "list-type" in url.query:
            return self.listing({key: value for key, [value] in parse_qs(url.query).items()})
        file = bucket / unquote(url.path).removeprefix("/lake/")
        if not file.is_file():
            return self.reply(404)
        data, headers = file.read_bytes(), {"ETag": "1", "Last-Modified": self.date_time_string()}
        if "Range" not in self.headers:
            return self.reply(200, data, **headers)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return self.reply(206, data[first : last + 1], **headers)

    def listing(self, query):
        bucket = self.server.bucket
        files = {str(it.relative_to(bucket)): it for it in bucket.rglob("*") if it.is_file()}
        entries = "".join(
            f"<Contents><Key>{key}</Key><Size>{file.stat().st_size}</Size>"
            f"<LastModified>{DATE}</LastModified></Contents>"
            for key, file in sorted(files.items())
            if key.startswith(query["prefix"]) and key > query.get("start-after", "")
        )
        self.reply(200, f"<ListBucketResult>{entries}</ListBucketResult>")
