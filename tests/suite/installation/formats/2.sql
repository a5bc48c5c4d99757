-- A ledger of format 2. It must never change.
PRAGMA application_id = 1112691538;
PRAGMA user_version = 2;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES('closed','{"first_open_day":"2026-04-01","since":null}');
INSERT INTO meta VALUES('cluster','{"name":"test","partitions":[{"name":"booster","closed":false,"default_minutes":null,"max_minutes":1440,"qos_minutes":null,"min_nodes":0,"max_nodes":null,"allow_accounts":[],"deny_accounts":[],"allow_qos":[],"deny_qos":[],"default_mb_per_cpu":16000,"default_mb_per_node":null,"default_mb_per_gpu":null,"default_cpus_per_gpu":null,"max_mb_per_cpu":null,"ignores_memory":false,"one_task_per_core":false,"grain":"Core","preemptible":false,"shapes":[{"count":2,"cpus":32,"threads_per_core":1,"sockets":1,"memory_mb":512000,"gres":[["gpu:a100",4]]}]},{"name":"dcgp","closed":false,"default_minutes":null,"max_minutes":1440,"qos_minutes":null,"min_nodes":0,"max_nodes":null,"allow_accounts":[],"deny_accounts":[],"allow_qos":[],"deny_qos":[],"default_mb_per_cpu":4000,"default_mb_per_node":null,"default_mb_per_gpu":null,"default_cpus_per_gpu":null,"max_mb_per_cpu":null,"ignores_memory":false,"one_task_per_core":false,"grain":"Core","preemptible":false,"shapes":[{"count":2,"cpus":112,"threads_per_core":1,"sockets":2,"memory_mb":512000,"gres":[]}]},{"name":"serial","closed":false,"default_minutes":null,"max_minutes":240,"qos_minutes":null,"min_nodes":0,"max_nodes":null,"allow_accounts":[],"deny_accounts":[],"allow_qos":[],"deny_qos":[],"default_mb_per_cpu":4000,"default_mb_per_node":null,"default_mb_per_gpu":null,"default_cpus_per_gpu":null,"max_mb_per_cpu":null,"ignores_memory":false,"one_task_per_core":false,"grain":"Core","preemptible":false,"shapes":[{"count":1,"cpus":112,"threads_per_core":1,"sockets":2,"memory_mb":512000,"gres":[]}]}],"default_partition":"dcgp","enforces_associations":true,"preemptible_qos":[],"priority_weights":[]}');
INSERT INTO meta VALUES('cluster_name','test');
INSERT INTO meta VALUES('controller','{"heartbeat":1798193953,"slurm_release":"22.05.8","bursar_release":"0.1.0","policy_path":"/etc/slurm/bursar.toml","policy_loaded":1798193950,"mode":"enforce","policy_problems":[],"last_pass":1798193953,"pass_seconds":0.000690206,"longest_lock_seconds":0.000217947,"jobs":3,"hook_calls":4,"hook_seconds":0.001080942,"panics":0}');
INSERT INTO meta VALUES('decisions_version','e9PuYN-oCCQnPqtG_QcPeoksWqFv3oH5');
INSERT INTO meta VALUES('id','41f4a802fc4a9a924866e4dfecb4f441');
INSERT INTO meta VALUES('longest_run',10800);
INSERT INTO meta VALUES('revision',12);
INSERT INTO meta VALUES('roster','{"qos":[{"name":"normal","max_minutes":null,"lifts_time_limit":false,"lifts_node_limits":false}]}');
CREATE TABLE runs (
    job TEXT NOT NULL,
    start INTEGER NOT NULL,
    cluster TEXT NOT NULL,
    label TEXT,
    account TEXT NOT NULL,
    pool TEXT NOT NULL,
    user TEXT NOT NULL,
    partition TEXT NOT NULL,
    qos TEXT NOT NULL,
    resources TEXT NOT NULL,
    limit_minutes INTEGER NOT NULL,
    preemptible INTEGER NOT NULL,
    end INTEGER NOT NULL,
    seconds INTEGER NOT NULL,
    state TEXT NOT NULL,
    backfilled INTEGER NOT NULL,
    source INTEGER NOT NULL, -- 0 the controller, 1 an import, 2 an estimate
    free INTEGER NOT NULL,
    rate INTEGER NOT NULL,
    qos_factor INTEGER NOT NULL,
    minimum_seconds INTEGER NOT NULL,
    minimum_charge INTEGER NOT NULL,
    discounts TEXT,
    amount INTEGER NOT NULL, submitted INTEGER, name TEXT, booked INTEGER, sluid INTEGER, zone TEXT,
    PRIMARY KEY (job, start, cluster)
) WITHOUT ROWID;
INSERT INTO runs VALUES('9001',1774994400,'test',NULL,'a','cpu','user1','dcgp','normal','cpu=10,mem=1024M,node=1',0,0,1775005200,10800,'COMPLETED',0,1,0,10000000,1000000,0,0,NULL,108000000,NULL,NULL,NULL,NULL,NULL);
INSERT INTO runs VALUES('9003',1775088000,'test','9002_1','a','cpu','user2','dcgp','normal','cpu=4,mem=1024M,node=1',0,0,1775095200,7200,'NODE_FAIL',0,1,0,4000000,1000000,0,0,NULL,28800000,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE corrections (
    id INTEGER PRIMARY KEY,
    account TEXT NOT NULL,
    pool TEXT NOT NULL,
    user TEXT NOT NULL,
    day INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    job TEXT,
    start INTEGER,
    cluster TEXT,
    made_by TEXT NOT NULL,
    made_at INTEGER NOT NULL,
    reason TEXT NOT NULL, booked INTEGER, is_accrual INTEGER NOT NULL DEFAULT 0,
    UNIQUE (job, start, cluster)
);
INSERT INTO corrections VALUES(1,'a','cpu','user2',20260402,-28800000,'9003',1775088000,'test','root',1798193951,'node failure',NULL,0);
INSERT INTO corrections VALUES(2,'a','cpu','',20260101,361800000,NULL,NULL,NULL,'root',1798193952,'opening balance',NULL,0);
INSERT INTO corrections VALUES(3,'b','cpu','',20260101,3574800000,NULL,NULL,NULL,'root',1798193953,'opening balance',NULL,0);
CREATE TABLE totals (
    account TEXT NOT NULL,
    pool TEXT NOT NULL,
    user TEXT NOT NULL,
    day INTEGER NOT NULL,
    origin TEXT NOT NULL, -- empty for this ledger's own entries, or the cluster that they were copied from
    charged INTEGER NOT NULL,
    refunded INTEGER NOT NULL,
    adjusted INTEGER NOT NULL,
    runs INTEGER NOT NULL, -- those that ended on the day
    revision INTEGER NOT NULL,
    PRIMARY KEY (account, pool, user, day, origin)
) STRICT, WITHOUT ROWID;
INSERT INTO totals VALUES('a','cpu','',20260101,'',0,0,361800000,0,3);
INSERT INTO totals VALUES('a','cpu','user1',20260331,'',72000000,0,0,0,1);
INSERT INTO totals VALUES('a','cpu','user1',20260401,'',36000000,0,0,1,1);
INSERT INTO totals VALUES('a','cpu','user2',20260402,'',28800000,28800000,0,1,2);
INSERT INTO totals VALUES('b','cpu','',20260101,'',0,0,3574800000,0,4);
INSERT INTO totals VALUES('c','default','user1',20260401,'',0,0,0,0,11);
CREATE TABLE holds (
    origin TEXT NOT NULL,
    account TEXT NOT NULL,
    pool TEXT NOT NULL,
    user TEXT NOT NULL,
    held INTEGER NOT NULL,
    jobs INTEGER NOT NULL,
    accrued INTEGER NOT NULL,
    PRIMARY KEY (origin, account, pool, user)
) WITHOUT ROWID;
INSERT INTO holds VALUES('','b','cpu','user1',21600000,1,0);
CREATE TABLE open_runs (job INTEGER PRIMARY KEY, run TEXT NOT NULL);
INSERT INTO open_runs VALUES(1,'{"priced":{"run":{"key":{"cluster":"","job":"1","start":1798193952},"label":null,"account":"c","user":"user1","partition":"serial","qos":"normal","resources":{"nodes":1,"cpus":1,"memory_mb":4000,"gres":[]},"time_limit":{"Minutes":60}},"terms":{"pool":"default","free":true,"rate":0.0,"qos_factor":1.0,"minimum_seconds":0,"minimum_charge":0.0,"discounts":[]},"preemptible":false},"earlier_seconds":0,"seconds":1,"sighted":1798193953,"suspended":false,"time_limit":{"Minutes":60}}');
CREATE TABLE parks (job INTEGER PRIMARY KEY, account TEXT NOT NULL, user TEXT NOT NULL, reason TEXT NOT NULL);
INSERT INTO parks VALUES(3,'b','user1','waiting for funds of b');
CREATE TABLE verdicts (
    day INTEGER NOT NULL,
    account TEXT NOT NULL,
    reason TEXT NOT NULL, -- empty for an acceptance
    rule TEXT NOT NULL,
    enforced INTEGER NOT NULL,
    count INTEGER NOT NULL,
    example TEXT NOT NULL,
    PRIMARY KEY (day, account, reason, rule, enforced)
) WITHOUT ROWID;
INSERT INTO verdicts VALUES(20261225,'*','','',1,1,'');
INSERT INTO verdicts VALUES(20261225,'*','no_grant','',1,1,'');
INSERT INTO verdicts VALUES(20261225,'b','','',1,2,'');
CREATE TABLE peers (
    name TEXT PRIMARY KEY,
    edition TEXT NOT NULL, -- changes when the peer publishes afresh, after which its revisions mean nothing
    revision INTEGER NOT NULL,
    heard INTEGER NOT NULL -- when its figures were last known to be right
) WITHOUT ROWID;
CREATE TABLE notices (
    account TEXT NOT NULL,
    pool TEXT NOT NULL,
    occasion TEXT NOT NULL, -- the kind of notice, and the grants that it is about
    recipient TEXT NOT NULL,
    urgency INTEGER NOT NULL, -- the percentage spent, or minus the days of notice
    sent INTEGER NOT NULL,
    PRIMARY KEY (account, pool, occasion, recipient, urgency)
) WITHOUT ROWID;
CREATE TABLE decisions (
    sequence INTEGER NOT NULL,
    id TEXT NOT NULL,
    origin TEXT NOT NULL, -- empty for this ledger's own, or the cluster that it was copied from
    revision INTEGER NOT NULL,
    changes_books INTEGER NOT NULL, -- 0 if it is only on record
    made_by TEXT NOT NULL,
    made_at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    effect TEXT NOT NULL, -- JSON
    PRIMARY KEY (sequence, id, origin)
) WITHOUT ROWID;
INSERT INTO decisions VALUES(1,'hv00ksmhrmYqqq8bHSz3P_Dkq7d2sHfC','',5,1,'root',1798548781,'call','{"kind":"grant","before":null,"after":{"id":"d-2020","note":null,"account":"d","pool":"cpu","start":"2020-01-01","end":"2099-12-31","budget":100.0,"overdraft":0.0,"every":null,"carry_over":0.0}}');
INSERT INTO decisions VALUES(2,'v4jM5mHbXLHGmH-0GmcGpn7XUVI2asGD','',6,1,'root',1798548781,'call','{"kind":"grant","before":null,"after":{"id":"e-2020","note":null,"account":"e","pool":"cpu","start":"2020-01-01","end":"2099-12-31","budget":10.0,"overdraft":0.0,"every":null,"carry_over":0.0}}');
INSERT INTO decisions VALUES(3,'CJ0O9XUOdfnK7PLB4hOB-zDDu5WoyegE','',7,1,'root',1798548781,'agreed','{"kind":"transfer","from":{"account":"d","pool":"cpu","budget_before":100.0,"budget_after":70.0},"to":{"account":"e","pool":"cpu","budget_before":10.0,"budget_after":40.0},"amount":30.0,"day":"2026-12-29","shifts":[{"account":"d","pool":"cpu","grant":"d-2020","start":"2020-01-01","end":"2099-12-31","every":null,"budget":100.0,"day":"2026-12-29","amount":-30.0,"opens_grant":false},{"account":"e","pool":"cpu","grant":"e-2020","start":"2020-01-01","end":"2099-12-31","every":null,"budget":10.0,"day":"2026-12-29","amount":30.0,"opens_grant":false}]}');
INSERT INTO decisions VALUES(4,'ccWFoxtwQlaCcnd8faIih9DJpAL_eC0Y','',8,1,'root',1798548781,'course','{"kind":"cap","account":"d","user":"ann","pool":null,"before":null,"after":5.0,"is_by_manager":false}');
INSERT INTO decisions VALUES(5,'oAMjGtU4Ow2s-POn3u97lqdC4FXsLTvx','',9,1,'root',1798548781,'late','{"kind":"suspend","account":"e","was_suspended":false}');
INSERT INTO decisions VALUES(6,'OdNFM-mUGCEiTMclpjgxx62aIWmxPmi0','',10,0,'root',1798548781,'none given','{"kind":"token","name":"old","before":null,"after":"read"}');
INSERT INTO decisions VALUES(7,'Mtb6dKEBF0GRrx4n40oWH2ATLiys1Rmj','',12,1,'root',1798548781,'reported','{"kind":"close","before":null,"last_day":"2026-03-31"}');
CREATE TABLE entries (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    kind INTEGER NOT NULL, -- 0 a run, 1 a refund, 2 an adjustment, 3 a new price, 4 the real end of an estimate, 5 a restore
    job TEXT,
    start INTEGER,
    cluster TEXT,
    source INTEGER, -- the id of a correction, or the number of a repricing
    pool TEXT,
    amount INTEGER,
    booked INTEGER
);
INSERT INTO entries VALUES(1,'9001-1774994400',0,'9001',1774994400,'test',NULL,'cpu',108000000,NULL);
INSERT INTO entries VALUES(2,'9003-1775088000',0,'9003',1775088000,'test',NULL,'cpu',28800000,NULL);
INSERT INTO entries VALUES(3,'9003-1775088000-refund',1,'9003',1775088000,'test',1,'cpu',-28800000,NULL);
INSERT INTO entries VALUES(4,'adjustment-1798193952-2',2,NULL,NULL,NULL,2,'cpu',361800000,NULL);
INSERT INTO entries VALUES(5,'adjustment-1798193953-3',2,NULL,NULL,NULL,3,'cpu',3574800000,NULL);
CREATE TABLE repricings (
    number INTEGER PRIMARY KEY,
    made_by TEXT NOT NULL,
    made_at INTEGER NOT NULL,
    reason TEXT NOT NULL
);
CREATE TABLE prices (
    account TEXT NOT NULL,
    end INTEGER NOT NULL,
    job TEXT NOT NULL,
    start INTEGER NOT NULL,
    cluster TEXT NOT NULL,
    repricing INTEGER NOT NULL,
    terms TEXT NOT NULL, -- JSON
    amount INTEGER NOT NULL,
    booked INTEGER,
    PRIMARY KEY (account, end, job, start, cluster, repricing)
) WITHOUT ROWID;
CREATE TABLE closed_headings (id INTEGER PRIMARY KEY, heading TEXT NOT NULL UNIQUE);
INSERT INTO closed_headings VALUES(1,'{"accounts":["a"],"pool":"cpu","unit":"core-hours","currency":null,"grant":"a 2020-01-01 to 2099-12-31"}');
INSERT INTO closed_headings VALUES(2,'{"accounts":["b"],"pool":"cpu","unit":"core-hours","currency":null,"grant":"b 2020-01-01 to 2099-12-31"}');
CREATE TABLE closed_lines (
    heading INTEGER NOT NULL,
    day INTEGER NOT NULL,
    user TEXT NOT NULL,
    charged INTEGER NOT NULL,
    refunded INTEGER NOT NULL,
    adjusted INTEGER NOT NULL,
    runs INTEGER NOT NULL,
    used_locally INTEGER NOT NULL,
    money INTEGER, -- in hundredths
    state TEXT NOT NULL, -- these three are empty for use that is no run of this ledger
    partition TEXT NOT NULL,
    qos TEXT NOT NULL,
    PRIMARY KEY (heading, day, user, state, partition, qos)
) WITHOUT ROWID;
INSERT INTO closed_lines VALUES(1,20260101,'',0,0,361800000,0,361800000,NULL,'','','');
INSERT INTO closed_lines VALUES(1,20260331,'user1',72000000,0,0,0,72000000,NULL,'COMPLETED','dcgp','normal');
INSERT INTO closed_lines VALUES(2,20260101,'',0,0,3574800000,0,3574800000,NULL,'','','');
CREATE TABLE late_totals (
    account TEXT NOT NULL,
    pool TEXT NOT NULL,
    user TEXT NOT NULL,
    day INTEGER NOT NULL,
    origin TEXT NOT NULL,
    charged INTEGER NOT NULL,
    refunded INTEGER NOT NULL,
    adjusted INTEGER NOT NULL,
    runs INTEGER NOT NULL
);
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    role TEXT NOT NULL,
    made_by TEXT NOT NULL,
    made_at INTEGER NOT NULL,
    last_day INTEGER,
    revoked_at INTEGER
);
INSERT INTO tokens VALUES('old',X'3cf26981893fc4159e19b479377fb8d261d05ab1c5d5b1aa52f2d52edb603b5f','read','root',1798548781,20261229,NULL);
CREATE TABLE answers (
    caller TEXT NOT NULL,
    key TEXT NOT NULL,
    request BLOB NOT NULL, -- a digest
    made_at INTEGER NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (caller, key)
);
INSERT INTO answers VALUES('root','k',X'46789a0bd0807eda1deede3f412b18c1c3184e1b592992dce5fd0e2a00cb952f',1798548781,'{"data":[{"id":"hv00ksmhrmYqqq8bHSz3P_Dkq7d2sHfC","time":"2026-12-29T12:53:01+00:00","by":"root","what":"grant add","account":"d","pool":"cpu","user":null,"grant":"d-2020","before":null,"after":{"account":"d","budget":100.0,"carry_over":0.0,"end":"2099-12-31","every":null,"id":"d-2020","note":null,"overdraft":0.0,"pool":"cpu","start":"2020-01-01"},"change":"d-2020: 100 core-hours in pool cpu, from 2020-01-01 to 2099-12-31","reason":"call","file":null,"cluster":null}],"unit":"core-hours","notes":[],"next":null}');
CREATE TABLE queued_jobs (
    job INTEGER PRIMARY KEY,
    label TEXT,
    account TEXT NOT NULL,
    details TEXT NOT NULL -- JSON
);
CREATE TABLE associations (place INTEGER PRIMARY KEY, user TEXT NOT NULL, details TEXT NOT NULL);
INSERT INTO associations VALUES(0,'root','{"user":"root","account":"root","is_default":true,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
INSERT INTO associations VALUES(1,'user1','{"user":"user1","account":"a","is_default":true,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
INSERT INTO associations VALUES(2,'user2','{"user":"user2","account":"a","is_default":true,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
INSERT INTO associations VALUES(3,'user3','{"user":"user3","account":"a","is_default":true,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
INSERT INTO associations VALUES(4,'user1','{"user":"user1","account":"b","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
INSERT INTO associations VALUES(5,'user2','{"user":"user2","account":"b","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
INSERT INTO associations VALUES(6,'user3','{"user":"user3","account":"b","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
INSERT INTO associations VALUES(7,'user1','{"user":"user1","account":"c","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
INSERT INTO associations VALUES(8,'user2','{"user":"user2","account":"c","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
INSERT INTO associations VALUES(9,'user3','{"user":"user3","account":"c","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]}');
CREATE TABLE month_totals (
    account TEXT NOT NULL,
    month INTEGER NOT NULL, -- YYYYMM
    pool TEXT NOT NULL,
    origin TEXT NOT NULL,
    used INTEGER NOT NULL,
    adjusted INTEGER NOT NULL,
    PRIMARY KEY (account, month, pool, origin)
) WITHOUT ROWID;
INSERT INTO month_totals VALUES('a',202601,'cpu','',0,361800000);
INSERT INTO month_totals VALUES('a',202603,'cpu','',72000000,0);
INSERT INTO month_totals VALUES('a',202604,'cpu','',36000000,0);
INSERT INTO month_totals VALUES('b',202601,'cpu','',0,3574800000);
INSERT INTO month_totals VALUES('c',202604,'default','',0,0);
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
INSERT INTO year_totals VALUES('a',2026,'cpu','','',0,361800000);
INSERT INTO year_totals VALUES('a',2026,'cpu','user1','',108000000,0);
INSERT INTO year_totals VALUES('a',2026,'cpu','user2','',0,0);
INSERT INTO year_totals VALUES('b',2026,'cpu','','',0,3574800000);
INSERT INTO year_totals VALUES('c',2026,'default','user1','',0,0);
CREATE TABLE verdict_totals (
    reason TEXT NOT NULL,
    enforced INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (reason, enforced)
) WITHOUT ROWID;
INSERT INTO verdict_totals VALUES('',1,3);
INSERT INTO verdict_totals VALUES('no_grant',1,1);
CREATE INDEX runs_by_account ON runs (account, end);
CREATE UNIQUE INDEX runs_by_label ON runs (label, start, cluster) WHERE label IS NOT NULL;
CREATE INDEX estimated_runs ON runs (source) WHERE source = 2;
CREATE INDEX corrections_by_account ON corrections (account, day);
CREATE INDEX totals_by_revision ON totals (revision);
CREATE INDEX decisions_by_revision ON decisions (origin, revision);
CREATE INDEX late_prices ON prices (account, booked) WHERE booked IS NOT NULL;
CREATE INDEX answers_by_age ON answers (made_at);
CREATE INDEX late_runs ON runs (account, booked) WHERE booked IS NOT NULL;
CREATE INDEX runs_by_sluid ON runs (sluid) WHERE sluid IS NOT NULL;
CREATE INDEX associations_by_user ON associations (user);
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
CREATE TRIGGER verdict_added AFTER INSERT ON verdicts BEGIN
    INSERT INTO verdict_totals VALUES (new.reason, new.enforced, new.count)
    ON CONFLICT DO UPDATE SET count = count + excluded.count;
END;
CREATE TRIGGER verdict_counted AFTER UPDATE OF count ON verdicts BEGIN
    UPDATE verdict_totals SET count = count + new.count - old.count WHERE reason = new.reason AND enforced = new.enforced;
END;
COMMIT;
