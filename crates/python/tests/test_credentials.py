"""Credentials from a profile, a function and a catalog, each of which expire."""

import os
import threading

import pytest
from cloud import CATALOG_TOKEN, Cloud
from support import orders, tuples

import prodelta


@pytest.fixture
def cloud(table, tmp_path, monkeypatch):
    """Its bucket `lake` has `table`. No other address and no other identity is configured."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "UNITY_", "DATABRICKS_"))]:
        monkeypatch.delenv(name)
    with Cloud(tmp_path) as server:
        threading.Thread(target=server.serve_forever).start()
        (tmp_path / "config").write_text(
            "[profile me]\naws_access_key_id = long-lived\naws_secret_access_key = secret\n"
            "[profile role]\nsource_profile = me\nrole_arn = arn:aws:iam::123456789012:role/r\n"
        )
        for name, value in {
            "AWS_CONFIG_FILE": tmp_path / "config",
            "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "none",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": server.url,
            "AWS_ALLOW_HTTP": "true",
            "NO_PROXY": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, str(value))
        yield server
        server.shutdown()


def assert_a_follower_outlives_its_token(remote, table, cloud):
    feed = remote.follow(snapshot=True)
    assert tuples(feed.poll().rows, "id") == [(1,), (2,), (3,)]
    cloud.outlive_tokens()
    table.write(orders((4, "open", 1)))
    assert tuples(feed.poll().rows, "id") == [(4,)]
    assert 1 < len(cloud.expiries) < len(cloud.store_headers)


def test_a_profile_assumes_its_role_again(table, cloud, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "role")
    assert_a_follower_outlives_its_token(prodelta.Table("s3://lake/orders"), table, cloud)
    with pytest.raises(prodelta.InvalidError, match="no AWS profile `other`"):
        prodelta.Table("s3://lake/orders", storage_options={"aws_profile": "other"})


def test_a_function_is_called_again(table, cloud):
    def fresh():
        token, expiry = cloud.issue()
        keys = {"aws_access_key_id": "k", "aws_secret_access_key": "s"}
        return keys | {"aws_session_token": token, "expires_at": expiry}

    remote = prodelta.Table("s3://lake/orders", credentials=fresh)
    assert_a_follower_outlives_its_token(remote, table, cloud)
    with pytest.raises(prodelta.Error, match=r"unknown keys.*expiry"):
        prodelta.Table("s3://lake/orders", credentials=lambda: fresh() | {"expiry": 1}).snapshot()


def test_a_catalog_vends_again_and_keeps_its_token_to_itself(table, cloud):
    def by_name(token):
        options = {"unity_catalog_url": cloud.url, "unity_catalog_token": token}
        return prodelta.Table("uc://a.b.orders", storage_options=options)

    assert_a_follower_outlives_its_token(by_name(CATALOG_TOKEN), table, cloud)
    assert not any(CATALOG_TOKEN in headers for headers in cloud.store_headers)
    with pytest.raises(prodelta.Error, match="401: who is Bearer …"):
        by_name("a-wrong-token").snapshot()


def test_a_profile_gives_the_endpoint_of_its_services(table, cloud, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(
        "[default]\naws_access_key_id = k\naws_secret_access_key = s\n"
        f"endpoint_url = {cloud.url}/wrong\nservices = ours\n"
        f"[services ours]\ns3 =\n  endpoint_url = {cloud.url}\n"
    )
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_PROFILE", "")
    token, _ = cloud.issue()
    keys = {"aws_access_key_id": "k", "aws_secret_access_key": "s", "aws_session_token": token}
    assert prodelta.Table("s3://lake/orders", credentials=lambda: keys).snapshot().version == 0


def test_plain_http_is_refused_by_name(cloud, monkeypatch):
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    with pytest.raises(prodelta.InvalidError, match="allow_http=true"):
        prodelta.Table("s3://lake/orders", storage_options={"aws_profile": "me"}).snapshot()
