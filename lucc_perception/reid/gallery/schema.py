"""A gallery's tables, and the steps from each format to the next.

Never change a step that has been released: add one, which raises `FORMAT`.
"""

import sqlite3

APPLICATION_ID = int.from_bytes(b"LUCC", "big")
# Of a sighting, in the time of `GalleryClock`.
LAST_STORED = "recorded + (last_ns - first_ns) / 1e9 - coalesce(clock_lead, 0)"

_TO_1 = f"""
PRAGMA application_id = {APPLICATION_ID};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
-- AUTOINCREMENT never gives a number out twice. `seen_after` is the highest number that had been
-- given out when this identity was last seen.
CREATE TABLE identities (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    merged_into INTEGER REFERENCES identities ON DELETE CASCADE,
    seen_after INTEGER NOT NULL DEFAULT 0
);
-- `recorded` plus the sighting's length is when it was last stored, by the computer's clock.
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    identity INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
    camera TEXT NOT NULL,
    first_ns INTEGER NOT NULL,
    last_ns INTEGER NOT NULL,
    recorded REAL NOT NULL
);
-- `best` marks the few views of each identity and orientation that are matched against.
CREATE TABLE views (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sighting INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    orientation INTEGER NOT NULL,
    quality REAL NOT NULL,
    best INTEGER NOT NULL DEFAULT 1,
    embedding BLOB NOT NULL
);
CREATE TABLE crops (
    view INTEGER PRIMARY KEY REFERENCES views ON DELETE CASCADE,
    jpeg BLOB NOT NULL
);
-- Identities that have shared a frame, and so are never merged. Each pair is there both ways round.
CREATE TABLE apart (
    identity INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
    other INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
    PRIMARY KEY (identity, other)
) WITHOUT ROWID;
CREATE INDEX apart_by_other ON apart (other);
CREATE INDEX identities_by_recency ON identities (seen_after);
CREATE INDEX identities_by_merge ON identities (merged_into);
CREATE INDEX sightings_by_identity ON sightings (identity);
CREATE INDEX views_by_sighting ON views (sighting);
"""
# A file of format 1 has these if 0.3.0 wrote to it, and not if only 0.2.0 did.
_SIGHTING = "REFERENCES sightings ON DELETE CASCADE"
_LATER_TABLES = {
    # Crops from all along a sighting.
    "strips": f"""(id INTEGER PRIMARY KEY, sighting INTEGER NOT NULL {_SIGHTING},
        trusted INTEGER NOT NULL, jpeg BLOB NOT NULL)""",
    # A sighting without a row has no type or motion, and only its stamps to tell the time.
    "details": f"""(sighting INTEGER PRIMARY KEY {_SIGHTING}, kind TEXT, motion TEXT,
        clock TEXT NOT NULL, clock_offset_ns INTEGER NOT NULL)""",
    # The last batch of each sender, and its answers as JSON.
    "senders": "(name TEXT PRIMARY KEY, sequence INTEGER NOT NULL, answers TEXT NOT NULL)",
}
_IS_OF_A_SIGHTING = """EXISTS (SELECT 1 FROM identities JOIN sightings
    ON sightings.identity = coalesce(merged_into, identities.id)
    WHERE identities.id = json_extract(value, '$.identity')
    AND camera = coalesce(json_extract(value, '$.camera'), camera))"""
# Follows every erasure. A sender's number stays, so that its batch is still applied only once.
DROP_ERASED_ANSWERS = f"""UPDATE senders SET answers =
    (SELECT json_group_array(json(value)) FROM json_each(answers) WHERE {_IS_OF_A_SIGHTING})
    WHERE EXISTS (SELECT 1 FROM json_each(answers) WHERE NOT {_IS_OF_A_SIGHTING})"""
_TO_2 = f"""
{"".join(f"CREATE TABLE IF NOT EXISTS {name} {fields};" for name, fields in _LATER_TABLES.items())}
CREATE INDEX IF NOT EXISTS strips_by_sighting ON strips (sighting);
ALTER TABLE sightings ADD COLUMN clock_lead REAL;
DROP INDEX IF EXISTS sightings_by_age;
CREATE INDEX sightings_by_age ON sightings ({LAST_STORED});
CREATE TABLE clock (
    boot TEXT NOT NULL,
    uptime REAL NOT NULL,
    now REAL NOT NULL,
    lead REAL NOT NULL,
    lead_since REAL NOT NULL,
    believed_lead REAL NOT NULL,
    parting_lead REAL NOT NULL,
    gap_at REAL
);
{DROP_ERASED_ANSWERS};
"""
_STEPS = (_TO_1, _TO_2)
FORMAT = len(_STEPS)


def migrate(database: sqlite3.Connection, version: int) -> None:
    """Bring a gallery, or a blank file of version 0, to `FORMAT` in one transaction."""
    if steps := "".join(_STEPS[version:]):
        database.executescript(f"BEGIN; {steps} PRAGMA user_version = {FORMAT}; COMMIT;")


def stand_in_for_missing_tables(database: sqlite3.Connection) -> None:
    """Let a reader take an older format as it is."""
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    for name in _LATER_TABLES.keys() - tables:
        database.execute(f"CREATE TEMP TABLE {name} {_LATER_TABLES[name]}")
