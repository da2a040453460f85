-- The blob that holds a bundle's tools.json.
ALTER TABLE bundles ADD COLUMN contract TEXT COLLATE "C";
