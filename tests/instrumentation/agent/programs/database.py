"""One run fills a database, and another reports from it."""

import sqlite3
from contextlib import closing

from tools import write_file

import flight_recorder as fr


@fr.tool
def add_order():
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript("create table t(a); insert into t values ('CANARY')")


@fr.tool
def get_orders():
    with closing(sqlite3.connect("file:shop.db?mode=ro", uri=True)) as database:
        return database.execute("select a from t").fetchall()


with fr.run() as writer:
    add_order()
with fr.run() as reader:
    write_file("report.md", str(get_orders()))
print(writer.id, reader.id)
