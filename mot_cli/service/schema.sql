-- The event store. Times are seconds of UTC. A space's rows have its name as the zone, and no camera or class.

CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT,  -- the order of storing and of delivery; never used again
    utc REAL NOT NULL,
    "offset" REAL,
    camera TEXT NOT NULL,
    zone TEXT NOT NULL,
    class TEXT NOT NULL,
    id INTEGER,
    kind TEXT NOT NULL,
    direction TEXT,
    dwell REAL,
    key TEXT NOT NULL UNIQUE,
    occupancy INTEGER,  -- of a space that has passed its limit
    main INTEGER NOT NULL  -- whether the class is the one of its camera's that spaces count
);
CREATE INDEX events_by_time ON events (utc);
CREATE INDEX limits ON events (zone, number) WHERE kind = 'limit';

-- Each unbroken stretch in which a zone was watched, and the figures that were counted in it.
CREATE TABLE observed (
    key INTEGER PRIMARY KEY,
    camera TEXT NOT NULL,
    zone TEXT NOT NULL,
    class TEXT NOT NULL,
    figures TEXT NOT NULL,
    first REAL NOT NULL,
    last REAL NOT NULL,
    reliable INTEGER NOT NULL
);

-- The events of each quarter of an hour, added up in the transaction that stores them.
CREATE TABLE quarters (
    start INTEGER NOT NULL,
    camera TEXT NOT NULL,
    zone TEXT NOT NULL,
    class TEXT NOT NULL,
    "in", "out", "left", "right", up, down, entries, exits, dwell, presence, longest, peak,
    PRIMARY KEY (start, camera, zone, class)
) WITHOUT ROWID;

-- As JSON, the events that a camera would give if it ended now. They are stored for good after a kill.
CREATE TABLE unfinished (camera TEXT PRIMARY KEY, events TEXT NOT NULL);

-- The number of the last event that each destination has taken.
CREATE TABLE delivered (destination TEXT PRIMARY KEY, number INTEGER NOT NULL);

-- For heat maps: the seconds spent in each cell on the day that starts then, and a picture with its faces hidden.
CREATE TABLE heat (start REAL NOT NULL, camera TEXT NOT NULL, cells BLOB NOT NULL, PRIMARY KEY (start, camera));
CREATE TABLE views (camera TEXT PRIMARY KEY, zones TEXT NOT NULL, jpeg BLOB NOT NULL);

-- The days of UTC on which anything was observed, by which the store ages.
CREATE TABLE days (day INTEGER PRIMARY KEY);

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO facts VALUES ('identity', lower(hex(randomblob(4))));
