"""Databases as an older MLflow left them."""

import sqlalchemy


def connect(uri):
    return sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).begin()


def schema_of(uri):
    """Its revision and its tables."""
    with connect(uri) as database:
        revision = database.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        return revision, set(sqlalchemy.inspect(database).get_table_names())


def make_older(uri, lacks_tables):
    """Undo MLflow's last migration, or as many as it takes to lose a table."""
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    _, tables = schema_of(uri)
    command.downgrade(_get_alembic_config(uri), "-1")
    while lacks_tables and schema_of(uri)[1] >= tables:
        command.downgrade(_get_alembic_config(uri), "-1")
