"""If one of these fails, MLflow has changed a part that it does not promise to keep."""

import sqlalchemy

from commands import mlflow_client, write


def test_a_database_has_the_engine_the_schema_and_the_columns_that_we_write(store):
    with mlflow_client() as client:
        from capbench_tracking.store import private_api

        engine = private_api.engine_of(client)
        assert private_api.server_of(client) is None
        assert private_api.revision_of(engine) == private_api.latest_revision()
        assert private_api.known_revisions() > {private_api.latest_revision()}
        for name in ("Tag", "Param", "Metric", "LatestMetric"):
            columns = sqlalchemy.inspect(engine).get_columns(private_api.table(name).name)
            needed = {each["name"] for each in columns if not each["nullable"]}
            assert {"run_uuid", "key"} <= needed
            assert needed <= {"run_uuid", "key", "value", "timestamp", "step", "is_nan"}


def test_a_server_has_a_login_and_no_engine(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "me")
    with mlflow_client("http://127.0.0.1:9") as client:
        from capbench_tracking.store import private_api

        server = private_api.server_of(client)
        assert (server.host, server.username, server.token) == ("http://127.0.0.1:9", "me", None)
        assert private_api.engine_of(client) is None


def test_a_repository_stores_files(tmp_path, store):
    with mlflow_client() as client:
        from capbench_tracking.store import private_api

        files = private_api.repository((tmp_path / "run").as_uri(), client.tracking_uri)
        files.log_artifact(str(write("a.txt", "kept")))
    assert (tmp_path / "run" / "a.txt").read_text() == "kept"
