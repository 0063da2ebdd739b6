"""The tables, in three groups that SQLite keeps in a file each.

`{bytes}` is the database's type for byte strings, and `{clustered}` its way to store rows in key order.
"""

# The version of these tables. A later one comes with a migration; record bytes are never rewritten.
STORE_VERSION = 1

RECORD_TABLES = (
    "CREATE TABLE logs (id BIGINT PRIMARY KEY, origin TEXT NOT NULL UNIQUE)",
    """CREATE TABLE blocks (
        log BIGINT NOT NULL, first_seq BIGINT NOT NULL, count INTEGER NOT NULL, pruned INTEGER NOT NULL,
        last_hash {bytes} NOT NULL, data {bytes} NOT NULL, PRIMARY KEY (log, first_seq))""",
    """CREATE TABLE nodes (
        log BIGINT NOT NULL, level INTEGER NOT NULL, position BIGINT NOT NULL, hash {bytes} NOT NULL,
        PRIMARY KEY (log, level, position)) {clustered}""",
    """CREATE TABLE checkpoints (
        log BIGINT NOT NULL, size BIGINT NOT NULL, note {bytes} NOT NULL,
        PRIMARY KEY (log, size)) {clustered}""",
    "CREATE TABLE claims (key {bytes} PRIMARY KEY, log BIGINT NOT NULL, seq BIGINT NOT NULL) {clustered}",
    """CREATE TABLE state (
        namespace TEXT NOT NULL, key {bytes} NOT NULL, value {bytes} NOT NULL,
        PRIMARY KEY (namespace, key))""",
)

INDEX_TABLES = (
    """CREATE TABLE segments (
        log BIGINT NOT NULL, first_seq BIGINT NOT NULL, end_seq BIGINT NOT NULL, version INTEGER NOT NULL,
        PRIMARY KEY (log, first_seq)) {clustered}""",
    """CREATE TABLE postings (
        term {bytes} NOT NULL, log BIGINT NOT NULL, first_seq BIGINT NOT NULL, offsets {bytes} NOT NULL,
        PRIMARY KEY (term, log, first_seq)) {clustered}""",
)

ERASABLE_TABLES = (
    """CREATE TABLE erasable (
        log BIGINT NOT NULL, seq BIGINT NOT NULL, data {bytes} NOT NULL, PRIMARY KEY (log, seq))""",
)
