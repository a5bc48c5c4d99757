-- What format 2 changes in the tables of format 1.

-- If a part of an entry belongs to days that were closed by then, `booked` is the day on which that part counts.
ALTER TABLE runs ADD COLUMN submitted INTEGER;
ALTER TABLE runs ADD COLUMN name TEXT;
ALTER TABLE runs ADD COLUMN booked INTEGER;
CREATE INDEX late_runs ON runs (account, booked) WHERE booked IS NOT NULL;
ALTER TABLE runs ADD COLUMN sluid INTEGER;
CREATE INDEX runs_by_sluid ON runs (sluid) WHERE sluid IS NOT NULL;
-- The time zone in whose days the run is counted. NULL stands for the ledger's first, which is in `meta`.
ALTER TABLE runs ADD COLUMN zone TEXT;
ALTER TABLE corrections ADD COLUMN booked INTEGER;
-- An accrual keeps in closed days what a run had used there before its end was known. Accruals add up to 0.
ALTER TABLE corrections ADD COLUMN is_accrual INTEGER NOT NULL DEFAULT 0;

CREATE TEMP VIEW other_clusters AS SELECT DISTINCT cluster, '@' || cluster AS suffix FROM runs
WHERE cluster NOT IN ('', coalesce((SELECT value FROM meta WHERE key = 'cluster_name'), ''));

INSERT INTO entries (id, kind, job, start, cluster, pool, amount)
SELECT job || '-' || start || coalesce(suffix, ''), 0, job, start, cluster, pool, amount
FROM runs LEFT JOIN other_clusters USING (cluster) ORDER BY end;

INSERT INTO entries (id, kind, job, start, cluster, source, pool, amount)
SELECT coalesce(job || '-' || start || coalesce(suffix, '') || '-refund', 'adjustment-' || made_at || '-' || id),
    iif(job IS NULL, 2, 1), job, start, cluster, id, pool, amount
FROM corrections LEFT JOIN other_clusters USING (cluster) ORDER BY id;

DROP VIEW other_clusters;

-- An older release has passed over the other clusters' decisions, so everything is copied again.
UPDATE peers SET edition = edition || ' without decisions';

-- The roster's associations get rows of their own, so that one user's can be read alone.
CREATE TABLE associations (place INTEGER PRIMARY KEY, user TEXT NOT NULL, details TEXT NOT NULL); -- JSON
CREATE INDEX associations_by_user ON associations (user);
INSERT INTO associations SELECT one.key, coalesce(one.value ->> 'user', ''), one.value
FROM meta, json_each(meta.value, '$.associations') AS one WHERE meta.key = 'roster';
UPDATE meta SET value = json_remove(value, '$.associations') WHERE key = 'roster';
