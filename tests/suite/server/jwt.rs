//! Login nodes without MUNGE, whose users get tokens from a real Slurm.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::site::URL;
use crate::support::cluster::{ALL_ROLES, Cluster, Setup};
use crate::support::{TARIFFS, grant, policy, wait_for};

/// It makes a credential as the manual describes, for the payload in its second argument.
const CREDENTIAL: &str = r#"
import base64, hmac, os, subprocess, sys
encoded = lambda data: base64.urlsafe_b64encode(data).decode().rstrip("=")
token = subprocess.check_output(["scontrol", "token", "lifespan=" + sys.argv[1]], text=True).strip().split("=", 1)[1]
signed, signature = token.rsplit(".", 1)
message = encoded(f"{os.urandom(8).hex()} {sys.argv[2]}".encode())
print(signed, message, encoded(hmac.digest(base64.urlsafe_b64decode(signature + "="), message.encode(), "sha256")), sep=".")
"#;

#[test]
fn slurms_tokens_take_the_place_of_munge_on_a_login_node() {
    let server = "[server]\noffice = ['user2']\nmunge_socket = 'none'\njwt_key_file = 'state/jwt_hs256.key'\n";
    let policy = policy("", &format!("{TARIFFS}{server}{}{}", grant("a", "cpu", 1000.0), grant("other", "cpu", 7.0)));
    let conf = format!("{ALL_ROLES}AuthAltTypes=auth/jwt");
    let cluster = Cluster::prepare(&policy, &Setup { conf: &conf, accounts: "a", ..Setup::default() });
    cluster.write("state/jwt_hs256.key", b"\xff\0 any bytes make a key, with white space\n");
    fs::set_permissions(cluster.path("state/jwt_hs256.key"), Permissions::from_mode(0o600)).unwrap();
    cluster.start_controller();
    cluster.await_ledger();
    cluster.sandbox.spawn("serve", "bursar serve");
    let remote = |user, line: &str| cluster.run(user, &format!("env BURSAR_CLIENT_CONFIG=client.toml bursar {line}"));
    let client = format!("server = '{URL}'\nmunge_socket = 'none'\n");
    cluster.write("client.toml", &client);
    remote("user1", "balance").exits(2).says("set auth = \"jwt\" in client.toml");

    cluster.write("client.toml", client + "auth = 'jwt'");
    wait_for("user1's project", || remote("user1", "balance").out.contains("1000"));
    remote("user1", "balance -A other").exits(1);
    let adjust = format!("--server {URL} adjust -A a --amount 30 --reason r");
    remote("user1", &adjust).exits(1);
    remote("user2", &adjust).exits(0);
    assert_eq!(cluster.figure("a", "used"), 30.0);
    cluster.bursar_inside("portal").exits(0).says("/sign-in?token=");

    cluster.write("credential.py", CREDENTIAL);
    let make = |user, options: &str| cluster.run(user, &format!("python3 credential.py {options}")).ok();
    let send = |credential: &str, route: &str| {
        cluster.run("root", &format!("curl -s -H 'Authorization: Slurm {credential}' {URL}/api/v1/{route}"))
    };
    let once = make("user1", "60 bursar");
    send(&once, "balance").says("\"budget\":1000");
    send(&once, "balance").says("used before");
    send(&make("user1", "3600 bursar"), "balance").says("lasts more than 5 minutes");
    send(&make("user2", "60 bursar"), "adjust -d {}").says("not made for this request");
    let (own, of_root) = (make("user1", "60 bursar"), make("root", "60 bursar"));
    let claims = |credential: &str| credential.split('.').nth(1).unwrap().to_owned();
    send(&own.replace(&claims(&own), &claims(&of_root)), "balance").says("is not valid");
    let brief = make("user1", "1 bursar");
    wait_for("the token's end", || send(&brief, "balance").out.contains("has expired"));

    let finding = || {
        let all = cluster.bursar_inside("doctor --json").json();
        let own = all["findings"].as_array().unwrap().iter().filter(|one| one["check"] == "credentials");
        own.map(|one| one["finding"].to_string()).collect::<String>()
    };
    assert_eq!(finding(), "");
    cluster.write("bursar.toml", policy.replace("state/jwt_hs256.key", "munge.key"));
    assert!(finding().contains("Slurm does not sign its tokens with"));
    // Without the controller, `doctor` still reads slurm.conf.
    cluster.write(
        "slurm.conf",
        cluster.read("slurm.conf").replace("AuthAltTypes=auth/jwt", "AuthType=auth/slurm\nMessageTimeout=1"),
    );
    assert!(finding().contains("Slurm gives no tokens"));
    cluster.write("bursar.toml", policy.replace("jwt_key_file", "#"));
    assert!(finding().contains("MUNGE does not run here"));
}
