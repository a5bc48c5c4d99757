-- A ledger as release 0.1.0 wrote it, beside Slurm 22.05. It must never change.
PRAGMA application_id = 1112691538;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES('cluster','{"name":"test","partitions":[{"name":"booster","closed":false,"default_minutes":null,"max_minutes":1440,"qos_minutes":null,"min_nodes":0,"max_nodes":null,"allow_accounts":[],"deny_accounts":[],"allow_qos":[],"deny_qos":[],"default_mb_per_cpu":16000,"default_mb_per_node":null,"default_mb_per_gpu":null,"default_cpus_per_gpu":null,"max_mb_per_cpu":null,"ignores_memory":false,"one_task_per_core":false,"grain":"Core","preemptible":false,"shapes":[{"count":2,"cpus":32,"threads_per_core":1,"sockets":1,"memory_mb":512000,"gres":[["gpu:a100",4]]}]},{"name":"dcgp","closed":false,"default_minutes":null,"max_minutes":1440,"qos_minutes":null,"min_nodes":0,"max_nodes":null,"allow_accounts":[],"deny_accounts":[],"allow_qos":[],"deny_qos":[],"default_mb_per_cpu":4000,"default_mb_per_node":null,"default_mb_per_gpu":null,"default_cpus_per_gpu":null,"max_mb_per_cpu":null,"ignores_memory":false,"one_task_per_core":false,"grain":"Core","preemptible":false,"shapes":[{"count":2,"cpus":112,"threads_per_core":1,"sockets":2,"memory_mb":512000,"gres":[]}]},{"name":"serial","closed":false,"default_minutes":null,"max_minutes":240,"qos_minutes":null,"min_nodes":0,"max_nodes":null,"allow_accounts":[],"deny_accounts":[],"allow_qos":[],"deny_qos":[],"default_mb_per_cpu":4000,"default_mb_per_node":null,"default_mb_per_gpu":null,"default_cpus_per_gpu":null,"max_mb_per_cpu":null,"ignores_memory":false,"one_task_per_core":false,"grain":"Core","preemptible":false,"shapes":[{"count":1,"cpus":112,"threads_per_core":1,"sockets":2,"memory_mb":512000,"gres":[]}]}],"default_partition":"dcgp","enforces_associations":true,"preemptible_qos":[],"priority_weights":[]}');
INSERT INTO meta VALUES('cluster_name','test');
INSERT INTO meta VALUES('controller','{"heartbeat":1798193953,"slurm_release":"22.05.8","bursar_release":"0.1.0","policy_path":"/etc/slurm/bursar.toml","policy_loaded":1798193950,"mode":"enforce","policy_problems":[],"last_pass":1798193953,"pass_seconds":0.000690206,"longest_lock_seconds":0.000217947,"jobs":3,"hook_calls":4,"hook_seconds":0.001080942,"panics":0}');
INSERT INTO meta VALUES('id','41f4a802fc4a9a924866e4dfecb4f441');
INSERT INTO meta VALUES('longest_run',10800);
INSERT INTO meta VALUES('revision',4);
INSERT INTO meta VALUES('roster','{"associations":[{"user":"root","account":"root","is_default":true,"default_qos":"normal","max_minutes":null,"ancestors":[]},{"user":"user1","account":"a","is_default":true,"default_qos":"normal","max_minutes":null,"ancestors":[]},{"user":"user2","account":"a","is_default":true,"default_qos":"normal","max_minutes":null,"ancestors":[]},{"user":"user3","account":"a","is_default":true,"default_qos":"normal","max_minutes":null,"ancestors":[]},{"user":"user1","account":"b","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]},{"user":"user2","account":"b","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]},{"user":"user3","account":"b","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]},{"user":"user1","account":"c","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]},{"user":"user2","account":"c","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]},{"user":"user3","account":"c","is_default":false,"default_qos":"normal","max_minutes":null,"ancestors":[]}],"qos":[{"name":"normal","max_minutes":null,"lifts_time_limit":false,"lifts_node_limits":false}]}');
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
    amount INTEGER NOT NULL,
    PRIMARY KEY (job, start, cluster)
) WITHOUT ROWID;
INSERT INTO runs VALUES('9001',1774994400,'test',NULL,'a','cpu','user1','dcgp','normal','cpu=10,mem=1024M,node=1',0,0,1775005200,10800,'COMPLETED',0,1,0,10000000,1000000,0,0,NULL,108000000);
INSERT INTO runs VALUES('9003',1775088000,'test','9002_1','a','cpu','user2','dcgp','normal','cpu=4,mem=1024M,node=1',0,0,1775095200,7200,'NODE_FAIL',0,1,0,4000000,1000000,0,0,NULL,28800000);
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
    reason TEXT NOT NULL,
    UNIQUE (job, start, cluster)
);
INSERT INTO corrections VALUES(1,'a','cpu','user2',20260402,-28800000,'9003',1775088000,'test','root',1798193951,'node failure');
INSERT INTO corrections VALUES(2,'a','cpu','',20260101,361800000,NULL,NULL,NULL,'root',1798193952,'opening balance');
INSERT INTO corrections VALUES(3,'b','cpu','',20260101,3574800000,NULL,NULL,NULL,'root',1798193953,'opening balance');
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
CREATE INDEX runs_by_account ON runs (account, end);
CREATE UNIQUE INDEX runs_by_label ON runs (label, start, cluster) WHERE label IS NOT NULL;
CREATE INDEX estimated_runs ON runs (source) WHERE source = 2;
CREATE INDEX corrections_by_account ON corrections (account, day);
CREATE INDEX totals_by_revision ON totals (revision);
COMMIT;
