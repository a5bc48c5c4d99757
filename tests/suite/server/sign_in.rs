//! Which credentials begin a session that may write, and how often a credential can be used.

use serde_json::Value;

use super::site::URL;
use crate::office::roles::hidden;
use crate::support::cluster::Cluster;
use crate::support::wait_for;

/// Opens `link` as user2, who manages climate, and sends the form that sets a cap. It returns the page and its status.
fn set_cap_after(cluster: &Cluster, link: &str) -> String {
    let curl = |line: &str| cluster.root(&format!("curl -sL -b cookies -c cookies -w ' %{{http_code}}' {line}"));
    assert!(curl(link).contains("climate"));
    let page = curl(&format!("{URL}/manage?account=climate"));
    let [proof, key] = ["proof", "key"].map(|name| hidden(&page, name));
    let fields = format!("action=cap&proof={proof}&key={key}&account=climate&user=user2&amount=36000&reason=r");
    curl(&format!("-d '{fields}' {URL}/manage?account=climate"))
}

fn authorization(cluster: &Cluster, payload: &str) -> String {
    let credential = cluster.run("user2", &format!("munge --socket munge.socket --string '{payload}'")).ok();
    format!("-H 'Authorization: Munge {credential}'")
}

fn only_a_credential_for_signing_in_begins_a_session_that_writes(cluster: &Cluster) {
    let ask = |payload| cluster.root(&format!("curl -s {} -d null {URL}/api/v1/link", authorization(cluster, payload)));
    let decisions = || cluster.bursar("history --json").rows().len();
    let before = decisions();
    assert!(ask("bursar cap 00").contains("not made for this request"));

    // The first release asks in this way.
    let link: Value = serde_json::from_str(&ask("bursar")).unwrap();
    let page = set_cap_after(cluster, &format!("{URL}{}", link["path"].as_str().unwrap()));
    assert!(page.contains("session only reads") && page.ends_with(" 403"), "{page}");
    assert_eq!(decisions(), before);

    let page = set_cap_after(cluster, &cluster.run("user2", &format!("bursar portal --server {URL}")).ok());
    assert!(page.ends_with(" 200"), "{page}");
    assert_eq!(decisions(), before + 1);
}

/// The manual states this limit.
fn each_munged_takes_a_credential_once(cluster: &Cluster) {
    cluster.start_munged("second");
    cluster.write(
        "second.toml",
        cluster.read("bursar.toml").replace("[server]", "[server]\nmunge_socket = 'second.socket'"),
    );
    cluster.sandbox.spawn("second-server", "bursar serve --policy second.toml --listen 127.0.0.1:6882");
    wait_for("the second server", || cluster.run("root", "curl -sf 127.0.0.1:6882/healthz").code == 0);
    let header = authorization(cluster, "bursar");
    let status = |port| {
        cluster.root(&format!("curl -s -o /dev/null -w %{{http_code}} {header} 127.0.0.1:{port}/api/v1/balance"))
    };
    assert_eq!([6880, 6880, 6882, 6882].map(status), ["200", "401", "200", "401"]);
}

pub fn check(cluster: &Cluster) {
    only_a_credential_for_signing_in_begins_a_session_that_writes(cluster);
    each_munged_takes_a_credential_once(cluster);
}
