"""The tables. A change to them, or to the JSON in them, needs a new version and a migration."""

from sqlalchemy import (
    BigInteger,
    Column,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

SCHEMA_VERSION = 1
METADATA = MetaData()

# One row. `header` is the saved coach's JSON without its people.
COACH = Table(
    "traitmap_coach",
    METADATA,
    Column("schema_version", Integer, primary_key=True, autoincrement=False),
    Column("header", Text, nullable=False),
    Column("imported_file_hash", Text),
)
# One row, with the sum of all contributions. Each write replaces the random `revision`.
TOTALS = Table(
    "traitmap_totals",
    METADATA,
    Column("revision", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
CONTRIBUTIONS = Table(
    "traitmap_contributions",
    METADATA,
    Column("person_id", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
# `content` is the JSON of a `Decision`, with its outcome once that is known.
DECISIONS = Table(
    "traitmap_decisions",
    METADATA,
    Column("row_id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("decision_id", Text, nullable=False, unique=True),
    Column("person_id", Text, nullable=False),
    Column("decision_index", Integer, nullable=False),
    Column("content", Text, nullable=False),
    UniqueConstraint("person_id", "decision_index"),
)
