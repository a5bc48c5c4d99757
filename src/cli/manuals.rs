//! Man pages and shell completions, made from the options and the policy's schema so that they cannot drift.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, italic, roman};
use serde_json::Value;

use super::{Answer, Cli, GlobalOptions, Outcome};

const SOURCE: &str = concat!("bursar ", env!("CARGO_PKG_VERSION"));

#[derive(clap::Args)]
pub struct Args {
    /// Laid out as /usr/share is
    folder: PathBuf,
}

fn write(folder: &Path, name: &str, content: &[u8]) -> anyhow::Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| fs::write(&path, content))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn write_page(folder: &Path, command: clap::Command) -> anyhow::Result<()> {
    let (page, mut text) = (Man::new(command).source(SOURCE), Vec::new());
    page.render(&mut text)?;
    write(folder, &format!("man/man1/{}", page.get_filename()), &text)
}

struct Schema(Value);

impl Schema {
    /// Past references, and the alternative of leaving a key out.
    fn resolved<'a>(&'a self, node: &'a Value) -> &'a Value {
        let target = node["$ref"].as_str().and_then(|reference| self.0.pointer(&reference[1..]));
        target.or(node["anyOf"].get(0)).map_or(node, |next| self.resolved(next))
    }

    /// How the table is headed, and its keys, if `name` is a table.
    fn table<'a>(&'a self, name: &str, node: &'a Value) -> Option<(String, &'a Value)> {
        let node = self.resolved(node);
        let forms = [
            (format!("[{name}]"), node),
            (format!("[[{name}]]"), self.resolved(&node["items"])),
            (format!("[{name}.NAME]"), self.resolved(&node["additionalProperties"])),
        ];
        forms.into_iter().find(|(_, table)| table["properties"].is_object())
    }

    fn kind(&self, node: &Value) -> String {
        let (name, node) = (node["$ref"].as_str().or(node["anyOf"][0]["$ref"].as_str()), self.resolved(node));
        let choices = node["oneOf"].as_array().map_or(vec![node], |choices| choices.iter().collect());
        let words = choices
            .iter()
            .flat_map(|choice| choice["enum"].as_array().into_iter().flatten().chain(choice.get("const")));
        let words: Vec<String> = words.map(Value::to_string).collect();
        match (name.and_then(|name| name.rsplit('/').next()), node["type"].as_str().or(node["type"][0].as_str())) {
            _ if !words.is_empty() => words.join(" | "),
            (Some("Day"), _) => "date".into(),
            (Some("Megabytes"), _) => "size".into(),
            (Some("Seconds"), _) => "time".into(),
            (Some("Formula"), _) => "expression".into(),
            (_, Some("array")) => format!("[{}, ...]", self.kind(&node["items"])),
            (_, Some("object")) => format!("{{ NAME = {}, ... }}", self.kind(&node["additionalProperties"])),
            (_, kind) => kind.unwrap_or("value").into(),
        }
    }

    fn describe(&self, page: &mut Roff, node: &Value) {
        let meant = self.resolved(node);
        let texts = [node, meant].into_iter().take(if std::ptr::eq(node, meant) { 1 } else { 2 });
        texts.filter_map(|node| node["description"].as_str()).for_each(|text| _ = page.text([roman(text)]));
        for choice in meant["oneOf"].as_array().into_iter().flatten() {
            if let Some(text) = choice["description"].as_str() {
                page.control("br", []).text([bold(choice["const"].to_string()), roman(format!(": {text}"))]);
            }
        }
    }

    /// Its plain keys, then a section for each table within it.
    fn list(&self, page: &mut Roff, path: &str, table: &Value) {
        let keys = || table["properties"].as_object().into_iter().flatten();
        for (key, node) in keys().filter(|(key, node)| self.table(key, node).is_none()) {
            let is_required =
                table["required"].as_array().is_some_and(|required| required.contains(&key.as_str().into()));
            let heading =
                [bold(key), roman(" = "), italic(self.kind(node)), roman(if is_required { " (required)" } else { "" })];
            self.describe(page.control("TP", []).text(heading), node);
        }
        for (key, node) in keys() {
            let Some((heading, inner)) = self.table(&format!("{path}{key}"), node) else { continue };
            self.describe(page.control("SS", [heading.as_str()]), node);
            if !std::ptr::eq(inner, self.resolved(node)) {
                self.describe(page, inner);
            }
            self.list(page, &format!("{}.", heading.trim_matches(['[', ']'])), inner);
        }
    }
}

fn policy_page() -> String {
    let (schema, mut page) = (Schema(crate::policy::schema()), Roff::new());
    page.control("TH", ["bursar.toml", "5", "\"\"", SOURCE]).control("SH", ["NAME"]);
    page.text([roman("bursar.toml - the tariffs, grants and rules of a Slurm cluster")]).control("SH", ["DESCRIPTION"]);
    page.text([roman(
        "The policy is a TOML file beside slurm.conf. The controller reads it again when it changes, and keeps the last \
         good one while it has a mistake; bursar check lists the mistakes. A relative path starts at the file that holds \
         it. Dates are written as 2026-12-31, sizes as \"256G\" and times as \"15m\".",
    )]);
    schema.list(page.control("SH", ["KEYS"]), "", &schema.0);
    page.control("SH", ["SEE ALSO"]).text([bold("bursar"), roman("(1), "), bold("slurm.conf"), roman("(5)")]).render()
}

pub fn run(_: &GlobalOptions, Args { folder }: &Args) -> Outcome {
    let mut bursar = Cli::command().disable_help_subcommand(true);
    let saldo = bursar.find_subcommand("saldo").context("there is no saldo")?.clone();
    let saldo = saldo.args(bursar.get_arguments().filter(|option| option.is_global_set()).cloned());
    bursar.build();
    for command in bursar.get_subcommands().filter(|command| !command.is_hide_set()) {
        write_page(folder, command.clone())?;
    }
    write(folder, "man/man5/bursar.toml.5", policy_page().as_bytes())?;
    write(folder, "bursar/bursar.schema.json", &serde_json::to_vec_pretty(&crate::policy::schema())?)?;
    for mut command in [bursar, saldo] {
        write_page(folder, command.clone())?;
        let name = command.get_name().to_owned();
        for (shell, file) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (Shell::Zsh, format!("zsh/site-functions/_{name}")),
            (Shell::Fish, format!("fish/vendor_completions.d/{name}.fish")),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, &name, &mut script);
            write(folder, &file, &script)?;
        }
    }
    Ok(Answer::Yes)
}
