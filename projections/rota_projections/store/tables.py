"""Tables that gather their writes, and hand them to SQLite in one call before the next read."""

import sqlite3
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")
Key = tuple[Any, ...]

NEVER = 1 << 62
"""Later than any position, and greater than any id."""

_ROWS_AT_ONCE = 64  # to a statement, which costs a quarter less than a statement for each

pack = msgspec.msgpack.Encoder().encode


class Table:
    """Rows are added, or put and dropped by a key made of the first columns: never both."""

    def __init__(
        self,
        database: sqlite3.Connection,
        name: str,
        key: str,
        others: str = "",
        *,
        indexes: tuple[str, ...] = (),
        unique: str = "",
        wide: bool = False,
    ) -> None:
        """A `wide` table keeps its key apart, since SQLite reads a whole row to compare it."""
        self.name = name
        self._database = database
        self._added: list[Key] = []
        self._put: dict[Key, Key | None] = {}
        self.add = self._added.append

        columns = f"{key}, {others}" if others else key
        if key == "id":
            layout = f"(id INTEGER PRIMARY KEY, {others})"
        else:
            layout = f"({columns}, PRIMARY KEY ({key})) {'' if wide else 'WITHOUT ROWID'}"
        database.execute(f"CREATE TABLE IF NOT EXISTS {name} {layout}")
        for index in filter(None, (*indexes, unique)):
            title = f"{name}_by_{'_'.join(index.split(', ')[:2])}"
            kind = "UNIQUE INDEX" if index == unique else "INDEX"
            database.execute(f"CREATE {kind} IF NOT EXISTS {title} ON {name} ({index})")
        row = f"(?{', ?' * columns.count(',')})"
        self._insert_one = f"REPLACE INTO {name} VALUES {row}"
        self._insert_many = self._insert_one + f", {row}" * (_ROWS_AT_ONCE - 1)
        self._delete = f"DELETE FROM {name} WHERE {key.replace(',', ' = ? AND')} = ?"

    def put(self, key: Key, *others: Any) -> None:
        self._put[key] = key + others

    def drop(self, key: Key) -> None:
        self._put[key] = None

    def flush(self) -> None:
        if self._added:
            self._insert(self._added)
            self._added.clear()
        if put := self._put:
            self._database.executemany(self._delete, [key for key in put if put[key] is None])
            self._insert(list(filter(None, put.values())))
            put.clear()

    def run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        if self._added or self._put:
            self.flush()
        return self._database.execute(statement, values)

    def select(self, columns: str, condition: str, *values: Any) -> sqlite3.Cursor:
        return self.run(f"SELECT {columns} FROM {self.name} WHERE {condition}", *values)

    def first(self, columns: str, condition: str, *values: Any) -> Any:
        """The first row that matches, or None."""
        return self.select(columns, f"{condition} LIMIT 1", *values).fetchone()

    def _insert(self, rows: list[Key]) -> None:
        whole = len(rows) - len(rows) % _ROWS_AT_ONCE
        for start in range(0, whole, _ROWS_AT_ONCE):
            values = list(chain.from_iterable(rows[start : start + _ROWS_AT_ONCE]))
            self._database.execute(self._insert_many, values)
        self._database.executemany(self._insert_one, rows[whole:])


class Versions(Table, Generic[T]):
    """What each key held from a position on. Any version is one descent of the tree away."""

    def __init__(
        self, database: sqlite3.Connection, name: str, key: str, kind: Any, *, wide: bool = False
    ) -> None:
        super().__init__(database, name, f"{key}, since", "data", wide=wide)
        self.unpack = msgspec.msgpack.Decoder(kind).decode
        self._latest = f"{key.replace(',', ' = ? AND')} = ? AND since <= ? ORDER BY since DESC"

    def write(self, key: Key, position: int, value: T) -> None:
        self.add((*key, position, pack(value)))

    def at(self, key: Key, position: int) -> T | None:
        row = self.first("data", self._latest, *key, position)
        value: T | None = row and self.unpack(row[0])
        return value
