//! `bursar serve` on a loopback port of the kernel's choice, with a reverse proxy's header for a credential.

use std::fs::File;
use std::process::Child;

use serde_json::Value;

use crate::support::eventually;
use crate::support::workspace::Workspace;

/// No MUNGE daemon listens on the socket that this names.
pub const SERVER_TABLE: &str = "[server]\nadmins = ['boss']\nmetrics_token_file = 'token'\nmunge_socket = 'munge.socket'\n\
                                proxy = { user_header = 'X-Remote-User', secret_file = 'secret' }\n";

pub struct Running {
    pub child: Child,
    pub url: String,
}

pub struct Reply {
    pub status: u16,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16, part: &str) -> Self {
        assert!(
            self.status == status && self.text.contains(part),
            "expected {status} `{part}`: {} {}",
            self.status,
            self.text
        );
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.is(200, "").text).unwrap()
    }
}

pub fn signed(user: &str) -> [(&str, &str); 2] {
    [("X-Remote-User", user), ("X-Bursar-Proxy-Secret", "of the proxy")]
}

impl Running {
    pub fn start(workspace: &Workspace) -> Self {
        workspace.write("token", "of prometheus\n");
        workspace.write("secret", "of the proxy\n");
        let log = File::create(workspace.path("serve.log")).unwrap();
        let child = workspace.command("serve --listen 127.0.0.1:0").stderr(log).spawn().unwrap();
        let mut running = Self { child, url: String::new() };
        running.url = eventually(|| {
            let log = workspace.read("serve.log");
            assert!(running.child.try_wait().unwrap().is_none(), "{log}");
            let line = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            line.map(|(url, _)| url.to_owned()).ok_or(log)
        });
        running
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut response = agent.run(request.body(body).unwrap()).unwrap();
        Reply { status: response.status().as_u16(), text: response.body_mut().read_to_string().unwrap() }
    }

    pub fn get(&self, user: &str, path: &str) -> Reply {
        self.send("GET", path, &signed(user), "")
    }

    pub fn scrape(&self) -> Reply {
        self.send("GET", "/metrics", &[("Authorization", "Bearer of prometheus")], "")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
