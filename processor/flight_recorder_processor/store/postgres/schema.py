"""Our schema in a PostgreSQL database, and the roles that may use it."""

from psycopg import sql

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.store.postgres.database import LOCK_SPACE, SCHEMA, Server
from flight_recorder_processor.store.postgres.watchdog import WatchedConnection
from flight_recorder_processor.store.tables.database import NoSharedStore
from flight_recorder_processor.store.tables.schema import (
    ERASABLE_TABLES,
    INDEX_TABLES,
    RECORD_TABLES,
    STORE_VERSION,
)

SPARE_ERASABLE = "erasable_spare"

_RECORDER_GRANTS = (
    "GRANT USAGE ON SCHEMA {schema} TO {role}",
    "GRANT TEMPORARY ON DATABASE {database} TO {role}",
    "GRANT SELECT ON store_format TO {role}",
    "GRANT SELECT, INSERT ON logs, blocks, nodes, checkpoints, claims TO {role}",
    "GRANT SELECT, INSERT, UPDATE, DELETE ON state TO {role}",
    "GRANT SELECT, INSERT, DELETE, TRUNCATE ON segments, postings, erasable, erasable_spare TO {role}",
)
_PRUNER_GRANTS = (
    *_RECORDER_GRANTS,
    "GRANT UPDATE ON blocks TO {role}",
    "GRANT DELETE ON claims TO {role}",
)


def prepare_schema(server: Server, *, create: bool) -> None:
    """Raises BadInput if the schema is missing and not to be created, or is foreign or newer."""
    with server.translated_errors(), server.connect() as connection, connection.transaction():
        # Nodes that start together take turns, and the later ones find the tables made.
        connection.execute("SELECT pg_advisory_xact_lock(%s::integer, -1)", [LOCK_SPACE])
        listed = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [SCHEMA])
        tables = {name for (name,) in listed}
        if tables:
            _check_format(server, connection, tables)
        elif create:
            _create_tables(connection)
        else:
            raise NoSharedStore(
                f"There is no log in {server.location}. Check the store's URL, "
                "or start a log there with `flight-recorder serve`."
            )
        if create and SPARE_ERASABLE not in tables:
            _add_spare(connection)


def grant_roles(server: Server, recorder_role: str | None, pruner_role: str | None) -> None:
    with server.translated_errors(), server.connect() as connection, connection.transaction():
        for role, grants in ((recorder_role, _RECORDER_GRANTS), (pruner_role, _PRUNER_GRANTS)):
            if role is None:
                continue
            if not connection.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [role]).fetchone():
                raise BadInput(f"{server.location} has no role {role!r}. Make it first, with CREATE ROLE.")
            names = {"schema": SCHEMA, "database": connection.info.dbname, "role": role}
            identifiers = {key: sql.Identifier(name) for key, name in names.items()}
            for grant in grants:
                connection.execute(sql.SQL(grant).format(**identifiers))


def _check_format(server: Server, connection: WatchedConnection, tables: set[str]) -> None:
    found = (
        "store_format" in tables
        and connection.execute(f"SELECT version FROM {SCHEMA}.store_format").fetchone()
    )
    if not found:
        raise NoSharedStore(
            f"The schema {SCHEMA} in {server.location} is not a Flight Recorder store, and was left "
            "untouched. Use another database."
        )
    if found[0] > STORE_VERSION:
        raise BadInput(
            f"{server.location} has store format {found[0]}, and this version reads up to {STORE_VERSION}. "
            "It was left untouched. Upgrade otel-flight-recorder to open it."
        )


def _create_tables(connection: WatchedConnection) -> None:
    # IF NOT EXISTS would still ask for the right to create schemas.
    if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [SCHEMA]).fetchone():
        connection.execute(f"CREATE SCHEMA {SCHEMA}")
    for table in (*RECORD_TABLES, *INDEX_TABLES, *ERASABLE_TABLES):
        connection.execute(table.format(bytes="BYTEA", clustered=""))
    # Blocks are compressed already; and the planner's samples would keep erased values.
    connection.execute("ALTER TABLE blocks ALTER data SET STORAGE EXTERNAL, ALTER data SET STATISTICS 0")
    connection.execute("ALTER TABLE erasable ALTER data SET STATISTICS 0")
    connection.execute(f"CREATE TABLE store_format AS SELECT {STORE_VERSION} AS version")


def _add_spare(connection: WatchedConnection) -> None:
    """If this role owns the tables. The spare gets the owner and the grants that `erasable` has."""
    owning = connection.execute(
        "SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = 'erasable'::regclass"
        " AND pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relowner, relnamespace, 'CREATE')"
    ).fetchone()
    if not owning:
        return
    connection.execute(f"CREATE TABLE {SPARE_ERASABLE} (LIKE erasable INCLUDING INDEXES)")
    connection.execute(f"ALTER TABLE {SPARE_ERASABLE} ALTER data SET STATISTICS 0")
    connection.execute(sql.SQL(f"ALTER TABLE {SPARE_ERASABLE} OWNER TO {{}}").format(sql.Identifier(*owning)))
    grants = connection.execute(
        "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
        " FROM pg_class, aclexplode(relacl) WHERE oid = 'erasable'::regclass"
    )
    # The server has quoted the names.
    for privilege, role in grants.fetchall():
        connection.execute(f"GRANT {privilege} ON {SPARE_ERASABLE} TO {role}")
