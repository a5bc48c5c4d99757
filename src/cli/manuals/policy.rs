//! Writes the man page of the policy from its JSON Schema.

use clap_mangen::roff::{Roff, bold, italic, roman};
use serde_json::Value;

struct Schema(Value);

impl Schema {
    /// Follows references to the node that describes the value. Of an optional key, it skips the alternative `null`.
    fn resolved<'a>(&'a self, node: &'a Value) -> &'a Value {
        let target = node["$ref"].as_str().and_then(|reference| self.0.pointer(&reference[1..]));
        target.or(node["anyOf"].get(0)).map_or(node, |next| self.resolved(next))
    }

    /// If `name` is a table, this returns its heading and the node that lists its keys.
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
        let target = self.resolved(node);
        if let Some(text) = node["description"].as_str() {
            page.text([roman(text)]);
        }
        if let Some(text) = target["description"].as_str()
            && !std::ptr::eq(node, target)
        {
            page.text([roman(text)]);
        }
        for choice in target["oneOf"].as_array().into_iter().flatten() {
            if let Some(text) = choice["description"].as_str() {
                page.control("br", []).text([bold(choice["const"].to_string()), roman(format!(": {text}"))]);
            }
        }
    }

    /// Writes a table's plain keys, and then a section for each table within it.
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

pub fn page(source: &str) -> String {
    let (schema, mut page) = (Schema(crate::policy::schema()), Roff::new());
    page.control("TH", ["bursar.toml", "5", "\"\"", source]).control("SH", ["NAME"]);
    page.text([roman("bursar.toml - the tariffs, grants and rules of a Slurm cluster")]).control("SH", ["DESCRIPTION"]);
    page.text([roman(
        "The policy is a TOML file beside slurm.conf. The controller reads it again when it changes, and keeps the last \
         good one while it has an error; bursar check lists the errors. A relative path starts at the file that holds \
         it. Dates are written as 2026-12-31, sizes as \"256G\" and times as \"15m\".",
    )]);
    schema.list(page.control("SH", ["KEYS"]), "", &schema.0);
    page.control("SH", ["SEE ALSO"]).text([bold("bursar"), roman("(1), "), bold("slurm.conf"), roman("(5)")]).render()
}
