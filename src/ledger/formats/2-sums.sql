-- Sums of other tables, so that a balance need not read every day. Triggers keep them right, whoever writes.
-- `used` is the charges less the refunds. A sum that overflows becomes a floating-point number.

CREATE TABLE month_totals (
    account TEXT NOT NULL,
    month INTEGER NOT NULL, -- YYYYMM
    pool TEXT NOT NULL,
    origin TEXT NOT NULL,
    used INTEGER NOT NULL,
    adjusted INTEGER NOT NULL,
    PRIMARY KEY (account, month, pool, origin)
) WITHOUT ROWID;
CREATE TABLE year_totals (
    account TEXT NOT NULL,
    year INTEGER NOT NULL,
    pool TEXT NOT NULL,
    user TEXT NOT NULL,
    origin TEXT NOT NULL,
    used INTEGER NOT NULL,
    adjusted INTEGER NOT NULL,
    PRIMARY KEY (account, year, pool, user, origin)
) WITHOUT ROWID;

-- Each row that is put into this view is added to both tables.
CREATE VIEW changes_of_totals (account, pool, user, day, origin, used, adjusted) AS SELECT 0, 0, 0, 0, 0, 0, 0 WHERE false;
CREATE TRIGGER sum_up INSTEAD OF INSERT ON changes_of_totals BEGIN
    INSERT INTO month_totals VALUES (new.account, new.day / 100, new.pool, new.origin, new.used, new.adjusted)
    ON CONFLICT DO UPDATE SET used = used + excluded.used, adjusted = adjusted + excluded.adjusted;
    INSERT INTO year_totals VALUES (new.account, new.day / 10000, new.pool, new.user, new.origin, new.used, new.adjusted)
    ON CONFLICT DO UPDATE SET used = used + excluded.used, adjusted = adjusted + excluded.adjusted;
END;
CREATE TRIGGER total_added AFTER INSERT ON totals BEGIN
    INSERT INTO changes_of_totals VALUES
        (new.account, new.pool, new.user, new.day, new.origin, new.charged - new.refunded, new.adjusted);
END;
CREATE TRIGGER total_changed AFTER UPDATE ON totals BEGIN
    INSERT INTO changes_of_totals VALUES
        (old.account, old.pool, old.user, old.day, old.origin, old.refunded - old.charged, -old.adjusted),
        (new.account, new.pool, new.user, new.day, new.origin, new.charged - new.refunded, new.adjusted);
END;
CREATE TRIGGER total_deleted AFTER DELETE ON totals BEGIN
    INSERT INTO changes_of_totals VALUES
        (old.account, old.pool, old.user, old.day, old.origin, old.refunded - old.charged, -old.adjusted);
END;
INSERT INTO changes_of_totals SELECT account, pool, user, day, origin, charged - refunded, adjusted FROM totals;

CREATE TABLE verdict_totals (
    reason TEXT NOT NULL,
    enforced INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (reason, enforced)
) WITHOUT ROWID;
CREATE TRIGGER verdict_added AFTER INSERT ON verdicts BEGIN
    INSERT INTO verdict_totals VALUES (new.reason, new.enforced, new.count)
    ON CONFLICT DO UPDATE SET count = count + excluded.count;
END;
CREATE TRIGGER verdict_counted AFTER UPDATE OF count ON verdicts BEGIN
    UPDATE verdict_totals SET count = count + new.count - old.count WHERE reason = new.reason AND enforced = new.enforced;
END;
INSERT INTO verdict_totals SELECT reason, enforced, sum(count) FROM verdicts GROUP BY reason, enforced;
