//! A small site in a scratch folder, whose server is called without a socket.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::runtime::{Builder, Runtime};

use crate::history::Import;
use crate::job::{Association, Roster};
use crate::ledger::{LOCK_TIMEOUT, Ledger, Signature, WriteMode};
use crate::office::tokens::{self, NewToken};
use crate::policy::Policy;
use crate::policy::decisions::TokenRole;
use crate::reports::Records;
use crate::server;

pub const POLICY: &str = r#"version = 1
timezone = "Europe/Rome"
currency = "EUR"
[ledger]
path = "ledger.db"
[server]
office = ["office"]
managers_may = ["caps", "transfer"]
proxy = { user_header = "X-User", secret_file = "proxy.secret" }
[pool.cpu]
price = 0.5
[partition.cpu]
pool = "cpu"
node = { cpus = 32, memory = "64G" }
[partition.gpu]
pool = "gpu"
node = { cpus = 32, gpus = 4, memory = "64G" }
[account.top]
managers = ["manager"]
[account.a]
parent = "top"
[account.b]
parent = "top"
[account.c]
[[grant]]
account = "a"
pool = "cpu"
start = 2020-01-01
end = 2039-12-31
budget = 10000
[[grant]]
account = "b"
pool = "cpu"
start = 2020-01-01
end = 2039-12-31
budget = 500
"#;
const HISTORY: &str = "JobID|User|Account|Partition|Submit|Start|End|State|AllocTRES
1|member|a|cpu|2025-03-01T00:00:00|2025-03-01T01:00:00|2025-03-01T03:00:00|COMPLETED|cpu=4,mem=8G,node=1
2_1|member|a|cpu|2025-03-30T00:00:00|2025-03-30T01:00:00|2025-04-01T03:00:00|FAILED|cpu=32,mem=8G,node=1
3|other|b|gpu|2025-04-01T00:00:00|2025-04-01T01:00:00|2025-04-01T03:00:00|COMPLETED|cpu=4,mem=8G,node=1,gres/gpu=1
";
pub const PROXY_SECRET: &str = "the secret that the proxy of this site sends";

static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("FUZZ_FOLDER").expect("FUZZ_FOLDER names an empty folder").into());
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// Each input starts from this ledger.
pub struct Start {
    ledger: Vec<u8>,
    pub policy: Arc<Policy>,
    pub office_token: String,
    pub reader_token: String,
}

pub static START: LazyLock<Start> = LazyLock::new(|| {
    write("proxy.secret", PROXY_SECRET);
    let policy = Arc::new(Policy::load(&write("bursar.toml", POLICY)).unwrap());
    let ledger = Ledger::open_or_create(&policy.ledger, LOCK_TIMEOUT).unwrap();
    let mut import = Import::new(&policy, &ledger, WriteMode::new(false));
    import.run(HISTORY.as_bytes(), |_| ()).unwrap();
    assert_eq!(import.summary.added, 3);
    let member = Association { user: "member".into(), account: "a".into(), is_default: true, ..Association::default() };
    let writer = ledger.write(&policy.calendar).unwrap();
    writer.set_roster(&Roster { associations: vec![member], ..Roster::default() }).unwrap();
    writer.commit().unwrap();
    let [office_token, reader_token] =
        [("office", TokenRole::Office), ("reader", TokenRole::Read)].map(|(name, role)| {
            let signature = Signature { by: "root".into(), at: 0, reason: String::new() };
            let new = NewToken { name: name.into(), role, last_day: None };
            tokens::add(Records { policy: &policy, ledger: &ledger }, new, &signature, WriteMode::new(false)).unwrap()
        });
    Start { ledger: fs::read(&policy.ledger).unwrap(), policy, office_token, reader_token }
});

pub fn write(name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = FOLDER.join(name);
    fs::write(&path, content).unwrap();
    path
}

pub struct Site {
    routes: TowerToHyperService<Router>,
}

impl Site {
    pub fn new(policy: Arc<Policy>) -> Self {
        assert_eq!(policy.ledger, write("ledger.db", &START.ledger));
        Self { routes: TowerToHyperService::new(server::routes_for_fuzzing(policy)) }
    }

    /// Returns `None` if the policy has an error.
    pub fn with_policy(path: &Path) -> Option<Self> {
        let ledger = START.policy.ledger.clone();
        let mut policy = Policy::load(path).map_err(|problems| problems.to_string()).ok()?;
        policy.ledger = ledger;
        Some(Self::new(Arc::new(policy)))
    }

    pub fn ledger(&self) -> Vec<u8> {
        fs::read(&START.policy.ledger).unwrap()
    }

    pub fn answer(&self, request: Request<Body>) -> (StatusCode, String) {
        RUNTIME.block_on(async {
            let (head, body) = self.routes.call(request).await.unwrap().into_parts();
            (head.status, String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap()).into())
        })
    }
}
