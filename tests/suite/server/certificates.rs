//! Which certificates the command accepts from a proxy in front of the server.

use std::process::Command;

use crate::support::cluster::Cluster;
use crate::support::workspace::Workspace;
use crate::support::{Said, wait_for, words};

/// These are the options that bursar recommends for a certificate that signs itself.
pub const AS_SERVER: &str = "-addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1";

/// Makes `NAME.pem` and `NAME.key`.
pub fn make_certificate(folder: &Workspace, name: &str, options: &str) {
    let line = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
    );
    Said::by(Command::new("openssl").args(words(&line)).current_dir(folder.path(""))).ok();
}

pub fn check(cluster: &Cluster) {
    make_certificate(cluster, "authority", "-addext subjectAltName=IP:127.0.0.1");
    make_certificate(cluster, "signed", &format!("{AS_SERVER} -CA authority.pem -CAkey authority.key"));
    make_certificate(cluster, "alone", AS_SERVER);
    for (name, port) in [("authority", 7001), ("signed", 7002), ("alone", 7003)] {
        let listen = format!("OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,cert={name}.pem,key={name}.key");
        cluster.sandbox.spawn(name, &format!("socat {listen} TCP:127.0.0.1:6880"));
        wait_for("the proxy", || cluster.run("root", &format!("curl -skf https://127.0.0.1:{port}/healthz")).code == 0);
    }
    let balance = |port: u16, settings: &str, variables: &str| {
        cluster.write("tls.toml", format!("server = 'https://127.0.0.1:{port}'\n{settings}"));
        cluster.run("user1", &format!("env BURSAR_CLIENT_CONFIG=tls.toml {variables} bursar balance"))
    };
    balance(7001, "ca_file = 'authority.pem'", "").exits(2).says("-addext basicConstraints=critical,CA:FALSE");
    balance(7003, "ca_file = 'alone.pem'", "").exits(0).says("climate");
    balance(7002, "ca_file = 'authority.pem'", "").exits(0).says("climate");
    balance(7002, "", "").exits(2).says("as `ca_file` in client.toml");
    // The sandbox has mounts of its own, so the machine's store stays as it is.
    cluster.write("store/ca-certificates.crt", cluster.read("authority.pem"));
    cluster.root("mount --bind store /etc/ssl/certs");
    balance(7002, "", "").exits(0).says("climate");
    balance(7002, "ca_file = 'alone.pem'", "").exits(2).says("UnknownIssuer");
    balance(7003, "", "SSL_CERT_FILE=alone.pem").exits(0).says("climate");
    cluster.root("umount /etc/ssl/certs");
}
