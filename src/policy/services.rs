//! The tables that only `bursar serve` and `bursar notify` read. Secrets stay in files of their own.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

/// Declares a text that is checked as it is read.
macro_rules! checked {
    ($name:ident, $expected:literal, $is_valid:expr) => {
        #[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(pub String);

        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                let is_valid: fn(&str) -> bool = $is_valid;
                if is_valid(&text) { Ok(Self(text)) } else { Err(concat!("expected ", $expected)) }
            }
        }
    };
}

/// Says whether `text` has only letters, digits and `signs`. It may not begin with a hyphen, or a program would take it
/// as an option.
fn is_word(text: &str, signs: &str) -> bool {
    (1..=254).contains(&text.len())
        && !text.starts_with('-')
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || signs.contains(letter))
}

checked!(MailAddress, "one mail address, such as \"maria@example.org\"", |text| {
    text.splitn(2, '@').all(|part| is_word(part, "._+-'="))
});
checked!(Domain, "a domain, such as \"example.org\"", |text| is_word(text, ".-"));
checked!(Header, "the name of a header, such as \"X-Remote-User\"", |text| is_word(text, "-_"));
checked!(ClusterName, "a name of letters, digits, hyphens and underscores", |text| is_word(text, "-_"));
checked!(Url, "an address such as \"https://bursar.example.org\"", |text| {
    text.strip_prefix("https://").or(text.strip_prefix("http://")).is_some_and(|rest| is_word(rest, ".-_~:/[]%"))
});

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProxyTable {
    /// The header in which the proxy names the user.
    pub user_header: Header,
    /// The file with the secret that the proxy sends in X-Bursar-Proxy-Secret. Without that secret, the user's header
    /// is ignored.
    pub secret_file: PathBuf,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerTable {
    /// The address to listen on. The default is 127.0.0.1:6880.
    listen: Option<SocketAddr>,
    /// The address at which browsers reach the server.
    pub url: Option<Url>,
    /// Users who see everything, as root does.
    #[serde(default)]
    pub admins: Vec<String>,
    /// Users who see everything, and may make every decision, refund and adjustment through the server.
    #[serde(default)]
    pub office: Vec<String>,
    /// What managers may do through the server, in the accounts that they manage. By default they only read.
    #[serde(default)]
    pub managers_may: Vec<ManagerRight>,
    /// The file with the bearer token for /metrics. Without one, /metrics is closed.
    pub metrics_token_file: Option<PathBuf>,
    /// MUNGE's socket. The default is the one that slurm.conf names, or else MUNGE's own.
    pub munge_socket: Option<PathBuf>,
    /// The key of Slurm's auth/jwt. With it, login nodes need no MUNGE.
    pub jwt_key_file: Option<PathBuf>,
    /// A reverse proxy that signs users in.
    pub proxy: Option<ProxyTable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ManagerRight {
    /// Set the caps of members.
    Caps,
    /// Move budget between their own accounts.
    Transfer,
}

impl ServerTable {
    pub fn secret_files(&self) -> impl Iterator<Item = &PathBuf> + Clone {
        self.metrics_token_file.iter().chain(self.proxy.iter().map(|proxy| &proxy.secret_file))
    }

    pub fn listen(&self) -> SocketAddr {
        self.listen.unwrap_or((Ipv4Addr::LOCALHOST, 6880).into())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotifyTable {
    /// Mail is sent when these percentages of the budget are spent.
    #[serde(default = "default_thresholds")]
    pub thresholds: Vec<NonZeroU16>,
    /// Mail is sent this many days before a grant's last day.
    #[serde(default = "default_expiry_days")]
    pub expiry_days: Vec<u16>,
    /// Whether managers get a statement of each month, once it is over. If you close months, it waits for that.
    #[serde(default)]
    pub statements: bool,
    /// The sender's address. By default, sendmail chooses it.
    pub from: Option<MailAddress>,
    /// This domain is added to the user name of a manager who has no address.
    pub domain: Option<Domain>,
    /// Mail addresses by user name.
    #[serde(default)]
    pub addresses: BTreeMap<String, MailAddress>,
    /// These addresses get every notice.
    #[serde(default)]
    pub copy: Vec<MailAddress>,
    /// The sendmail program. The default is the one on the PATH, or in /usr/sbin.
    pub sendmail: Option<PathBuf>,
}

fn default_thresholds() -> Vec<NonZeroU16> {
    [80, 95, 100].into_iter().filter_map(NonZeroU16::new).collect()
}

fn default_expiry_days() -> Vec<u16> {
    vec![30, 7]
}

impl Default for NotifyTable {
    fn default() -> Self {
        Self {
            thresholds: default_thresholds(),
            expiry_days: default_expiry_days(),
            statements: false,
            from: None,
            domain: None,
            addresses: BTreeMap::new(),
            copy: Vec::new(),
            sendmail: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SharingTable {
    /// The host on which MariaDB runs.
    pub host: Option<String>,
    /// MariaDB's port. The default is 3306.
    pub port: Option<NonZeroU16>,
    /// MariaDB's socket, in place of a host.
    pub socket: Option<PathBuf>,
    /// The name of the database. The default is "bursar".
    pub database: Option<String>,
    /// The user in MariaDB. The default is "bursar".
    pub user: Option<String>,
    /// The file with that user's password.
    pub password_file: Option<PathBuf>,
    /// Whether the connection to `host` uses TLS. By default it does not.
    #[serde(default)]
    pub tls: bool,
    /// A file with the authority that has signed MariaDB's certificate, if that is not a public one.
    pub ca_file: Option<PathBuf>,
    /// This cluster's name among the others. The default is Slurm's ClusterName.
    pub name: Option<ClusterName>,
    /// Clusters that have been shut down for good. Their use still counts, but the funds that they held are freed.
    #[serde(default)]
    pub retired: Vec<String>,
}

impl SharingTable {
    pub fn is_retired(&self, cluster: &str) -> bool {
        self.retired.iter().any(|name| name.eq_ignore_ascii_case(cluster))
    }
}

#[derive(Clone, Debug)]
pub struct Services {
    pub server: ServerTable,
    pub notify: NotifyTable,
    pub sharing: Option<SharingTable>,
}
