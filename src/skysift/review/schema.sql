-- A project, in format 1. It is a GeoPackage whose layers are views, so a GIS shows them and cannot edit them.
-- Boxes and rings are in their image's pixels; `geom` is the same shape on the map.
PRAGMA application_id = 0x47504B47;
PRAGMA user_version = 10200;

CREATE TABLE review_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE review_images (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, location TEXT NOT NULL,
    width INTEGER NOT NULL, height INTEGER NOT NULL
);
CREATE TABLE review_classes (id INTEGER PRIMARY KEY, name TEXT NOT NULL);

-- What the user decided. A decision on a detection has that detection's `key` as its id.
CREATE TABLE review_decisions (
    id INTEGER PRIMARY KEY, image INTEGER NOT NULL REFERENCES review_images,
    label INTEGER NOT NULL REFERENCES review_classes, accepted INTEGER NOT NULL,
    x REAL, y REAL, ux REAL, uy REAL, vx REAL, vy REAL, geom POLYGON
);
CREATE TABLE review_ground (
    id INTEGER PRIMARY KEY, image INTEGER NOT NULL REFERENCES review_images,
    ring TEXT NOT NULL, labels TEXT NOT NULL, geom POLYGON
);
-- Every edit in its order, for undo and for other tabs.
CREATE TABLE review_edits (revision INTEGER PRIMARY KEY, key INTEGER NOT NULL UNIQUE, edit TEXT NOT NULL);

-- What each model found.
CREATE TABLE review_rounds (id INTEGER PRIMARY KEY, kept INTEGER NOT NULL, about TEXT NOT NULL);
CREATE TABLE review_scans (
    round INTEGER NOT NULL REFERENCES review_rounds, image INTEGER NOT NULL REFERENCES review_images,
    version TEXT, notes TEXT NOT NULL, PRIMARY KEY (round, image)
);
CREATE TABLE review_detections (
    id INTEGER PRIMARY KEY, round INTEGER NOT NULL REFERENCES review_rounds,
    image INTEGER NOT NULL REFERENCES review_images, key INTEGER NOT NULL,
    label INTEGER NOT NULL REFERENCES review_classes, score REAL NOT NULL,
    x REAL, y REAL, ux REAL, uy REAL, vx REAL, vy REAL, geom POLYGON
);
CREATE INDEX review_detections_by_scan ON review_detections (round, image);
CREATE TABLE review_samples (label INTEGER PRIMARY KEY REFERENCES review_classes, sample TEXT NOT NULL);

CREATE VIEW accepted AS
    SELECT d.id AS fid, d.geom AS geom, i.name AS image, c.name AS class
    FROM review_decisions d JOIN review_images i ON i.id = d.image JOIN review_classes c ON c.id = d.label
    WHERE d.accepted;
CREATE VIEW rejected AS
    SELECT d.id AS fid, d.geom AS geom, i.name AS image, c.name AS class
    FROM review_decisions d JOIN review_images i ON i.id = d.image JOIN review_classes c ON c.id = d.label
    WHERE NOT d.accepted;
CREATE VIEW checked_ground AS
    SELECT g.id AS fid, g.geom AS geom, i.name AS image
    FROM review_ground g JOIN review_images i ON i.id = g.image;
CREATE VIEW detected AS
    SELECT d.id AS fid, d.geom AS geom, i.name AS image, c.name AS class, d.score AS score
    FROM review_detections d JOIN review_images i ON i.id = d.image JOIN review_classes c ON c.id = d.label
    JOIN review_rounds r ON r.id = d.round
    WHERE d.round = (SELECT max(id) FROM review_rounds WHERE kept) AND d.score >= json_extract(r.about, '$.min_score');

-- The tables that the GeoPackage standard asks for.
CREATE TABLE gpkg_spatial_ref_sys (
    srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, organization TEXT NOT NULL,
    organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT
);
CREATE TABLE gpkg_contents (
    table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE, description TEXT DEFAULT '',
    last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
    min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER REFERENCES gpkg_spatial_ref_sys (srs_id)
);
CREATE TABLE gpkg_geometry_columns (
    table_name TEXT NOT NULL UNIQUE REFERENCES gpkg_contents (table_name), column_name TEXT NOT NULL,
    geometry_type_name TEXT NOT NULL, srs_id INTEGER NOT NULL REFERENCES gpkg_spatial_ref_sys (srs_id),
    z TINYINT NOT NULL, m TINYINT NOT NULL, PRIMARY KEY (table_name, column_name)
);
INSERT INTO gpkg_spatial_ref_sys VALUES
    ('Undefined Cartesian SRS', -1, 'NONE', -1, 'undefined', NULL),
    ('Undefined geographic SRS', 0, 'NONE', 0, 'undefined', NULL);
-- With one table of attributes listed, GDAL leaves out the tables that are not.
CREATE VIEW classes AS SELECT id AS fid, name FROM review_classes;
INSERT INTO gpkg_contents (table_name, data_type, identifier) VALUES ('classes', 'attributes', 'classes');
