-- With these and the tables of format 2 as temporary ones, a ledger of format 1 is read as if it had been migrated.

CREATE TEMP VIEW runs AS SELECT *, NULL AS submitted, NULL AS name, NULL AS booked, NULL AS sluid, NULL AS zone FROM main.runs;
CREATE TEMP VIEW corrections AS SELECT *, NULL AS booked, 0 AS is_accrual FROM main.corrections;
-- Their readers add the rows up, so these two need not.
CREATE TEMP VIEW month_totals AS SELECT account, day / 100 AS month, pool, origin, charged - refunded AS used, adjusted FROM totals;
CREATE TEMP VIEW year_totals AS SELECT account, day / 10000 AS year, pool, user, origin, charged - refunded AS used, adjusted FROM totals;
CREATE TEMP VIEW verdict_totals AS SELECT reason, enforced, sum(count) AS count FROM verdicts GROUP BY reason, enforced;
CREATE TEMP VIEW associations AS SELECT one.key AS place, one.value ->> 'user' AS user, one.value AS details
FROM meta, json_each(meta.value, '$.associations') AS one WHERE meta.key = 'roster';
