//! Compiles the `[[rule]]` tables.

use super::compiler::Compiler;
use super::file::{File, entries};
use crate::input::suggestion;
use crate::job::{Extra, mail_type};
use crate::policy::document::{Named, RuleTable};
use crate::policy::expr::{self, Expression, Kind, Scope, Target, Template, Variable};
use crate::policy::rules::{Action, Change, Edit, Rule};
use crate::policy::scalars::{At, Formula};

struct RuleCompiler<'a, 'b> {
    file: &'a File,
    compiler: &'a mut Compiler<'b>,
}

impl RuleCompiler<'_, '_> {
    /// Finds the field that `name` means. It is an error if a rule cannot `verb` that field.
    fn field(&mut self, name: &At<String>, verb: &str, can: fn(&Variable) -> bool) -> Option<&'static Variable> {
        let fields = || expr::VARIABLES.iter().filter(|variable| can(variable));
        let found = fields().find(|variable| variable.name == **name);
        if found.is_none() {
            let names: Vec<&str> = fields().map(|variable| variable.name).collect();
            // A known name is not taken as mistyped, so `gpus` is not suggested for `cpus`.
            let is_known = expr::VARIABLES.iter().any(|variable| variable.name == **name);
            let hint = Some(suggestion(name, names.iter().copied())).filter(|hint| !hint.is_empty() && !is_known);
            let hint = hint.unwrap_or_else(|| format!("; it can {verb} {}", names.join(", ")));
            self.compiler.error(self.file, name.span(), format!("a rule cannot {verb} `{}`{hint}", **name));
        }
        let needs = &mut self.compiler.needs;
        needs.extras = needs.extras | found?.needs.extras;
        found
    }

    fn template(&mut self, text: &At<Formula>) -> Option<Template> {
        self.compiler.formula(self.file, text, Scope::Rule, Template::compile).map(|(template, _)| template)
    }

    fn number(&mut self, field: &Variable, value: &At<Formula>) -> Option<Expression> {
        let below_zero = || format!("`{}` cannot be below 0", field.name);
        if field.name != "nice" && self.file.is_negative(value.span()) {
            self.compiler.error(self.file, value.span(), below_zero());
            return None;
        }
        let read = |text: &str, context: &mut expr::Context<'_>| {
            let expression = Expression::setting(text, field.kind, context)?;
            if let Some(cause) = expression.constant().and_then(|number| range_error(field, number)) {
                return Err(expr::Error { offset: 0, cause });
            }
            // This is only a warning, because earlier releases load a negative number that is in quotes.
            if field.name != "nice" && expression.constant().is_some_and(|number| number < 0.0) {
                context.warnings.push(expr::Error { offset: 0, cause: below_zero() });
            }
            Ok(expression)
        };
        self.compiler.formula(self.file, value, Scope::Rule, read).map(|(expression, _)| expression)
    }

    fn value(&mut self, field: &Variable, value: &At<Formula>) -> Option<Change> {
        if field.kind != Kind::Text {
            return self.number(field, value).map(Change::Number);
        }
        let read = |text: &str, context: &mut expr::Context<'_>| {
            let is_literal = !text.contains('{');
            if is_literal && let Some(cause) = spelling_error(field, text) {
                return Err(expr::Error { offset: 0, cause });
            }
            if field.name == "partition" && is_literal && !text.is_empty() {
                for name in text.split(',') {
                    context.warn_if_no_tariff(name, 0);
                }
            }
            Template::compile(text, context)
        };
        self.compiler.formula(self.file, value, Scope::Rule, read).map(|(template, _)| Change::Text(template))
    }

    fn edits<T>(
        &mut self,
        table: &Option<Named<T>>,
        only_if_not_given: bool,
        change: impl Fn(&mut Self, &Variable, &At<T>) -> Option<Change>,
    ) -> Vec<Edit> {
        let edit = |(name, value)| {
            let field = self.field(name, "change", |field| field.target.is_some())?;
            Some(Edit { field, target: field.target?, only_if_not_given, change: change(self, field, value)? })
        };
        table.iter().flatten().filter_map(edit).collect()
    }

    fn error<T>(&mut self, value: &At<T>, cause: String) -> Option<Change> {
        self.compiler.error(self.file, value.span(), cause);
        None
    }
}

/// Why a field cannot be set to this number.
fn range_error(field: &Variable, number: f64) -> Option<String> {
    let range = match field.name {
        "nice" => -Extra::MOST_NICE..=Extra::MOST_NICE,
        "switches" | "gpus_per_node" => 0..=i64::from(i32::MAX),
        "core_spec" => 0..=i64::from(i16::MAX) - 2,
        "cpus_per_gpu" => 1..=i64::from(i16::MAX),
        _ => return None,
    };
    let is_valid = number.fract() == 0.0 && range.contains(&(number as i64));
    (!is_valid).then(|| format!("`{}` takes a whole number from {} to {}", field.name, range.start(), range.end()))
}

/// Why a field cannot be set to this text.
fn spelling_error(field: &Variable, text: &str) -> Option<String> {
    match field.name {
        "account" | "partition" | "qos" | "reservation" | "gpu_type" if text.contains('(') => {
            Some("this is taken as a text; an expression goes in braces".into())
        }
        "gpu_type" if text.contains([':', ',', '=', ' ']) => Some("expected one type alone, such as \"a100\"".into()),
        "mail_type" => {
            let unknown = text.split_terminator(',').find(|word| mail_type::bits(word).is_none())?;
            Some(format!("`{unknown}` is not NONE, ALL or one of the events {}", mail_type::EVENTS.join(", ")))
        }
        _ => None,
    }
}

pub fn compile(files: &[File], compiler: &mut Compiler<'_>) -> Vec<Rule> {
    let tables = || entries(files, |document| &document.rule);
    let stops_every_job =
        |table: &RuleTable| table.when.is_none() && (table.stop == Some(true) || always_refuses(table));
    if let Some((file, table)) = tables().skip_while(|(_, table)| !stops_every_job(table)).nth(1) {
        compiler.warn(file, table.span(), "no job gets this far: the rule before this one has no `when`");
    }
    tables().enumerate().map(|(index, (file, table))| rule(file, table, index, compiler)).collect()
}

fn always_refuses(table: &RuleTable) -> bool {
    table.reject.is_some() && !may_refuse(table)
}

/// Whether the rule has an action that refuses only some jobs.
fn may_refuse(table: &RuleTable) -> bool {
    table.freeze.is_some() || table.drop.is_some() || table.prune.is_some()
}

fn rule(file: &File, table: &At<RuleTable>, index: usize, compiler: &mut Compiler<'_>) -> Rule {
    let when = table.when.as_ref().and_then(|when| compiler.formula(file, when, Scope::Rule, Expression::condition));
    let has_changes = table.set.is_some() || table.default.is_some() || table.append.is_some() || table.clamp.is_some();
    if !has_changes && table.warn.is_none() && table.reject.is_none() && !may_refuse(table) && table.stop != Some(true)
    {
        compiler.error(
            file,
            table.span(),
            "this rule does nothing: give it set, default, append, clamp, drop, prune, warn, reject, freeze or stop",
        );
    }
    if table.code.is_some() && table.reject.is_none() && table.freeze.is_none() && table.drop.is_none() {
        compiler.warn(
            file,
            table.span(),
            "`code` is that of a refusal, and this rule has no `reject`, `freeze` or `drop`",
        );
    } else if always_refuses(table) && (has_changes || table.warn.is_some()) {
        compiler.warn(file, table.span(), "this rule rejects a job, so its changes and its warning have no effect");
    }
    if table.freeze.as_ref().is_some_and(Vec::is_empty) {
        compiler.error(file, table.span(), "`freeze` needs at least one field");
    }
    if let Some(empty) = table.prune.as_ref().filter(|lists| lists.is_empty()) {
        compiler.error(file, empty.span(), "`prune` needs \"partition\", \"qos\" or both");
    }
    if table.drop.is_some() && table.when.is_none() {
        compiler.error(file, table.span(), "`drop` needs a `when` that is true for the entries to drop");
    } else if table.drop.is_some() && has_changes {
        compiler.error(file, table.span(), "`drop` needs a rule of its own, without set, default, append or clamp");
    }
    if let Some(empty) =
        [&table.warn, &table.reject].into_iter().flatten().find(|text| ["", "true", "false"].contains(&text.0.trim()))
    {
        compiler.error(file, empty.span(), "expected a message for the user");
    }
    let mut rule = RuleCompiler { file, compiler };
    let mut edits = rule.edits(&table.default, true, RuleCompiler::value);
    edits.extend(rule.edits(&table.set, false, RuleCompiler::value));
    edits.extend(rule.edits(&table.append, false, |rule, field, item| match field.target {
        Some(Target::List(_, separator)) => Some(Change::Append(rule.template(item)?, separator)),
        _ => rule.error(item, format!("`{}` is not a list, so nothing can be appended to it", field.name)),
    }));
    edits.extend(rule.edits(&table.clamp, false, |rule, field, bounds| match field.kind {
        Kind::Text | Kind::Truth => {
            rule.error(bounds, format!("`{}` is not a quantity, so it cannot be clamped", field.name))
        }
        _ if bounds.min.is_none() && bounds.max.is_none() => rule.error(bounds, "a clamp needs `min` or `max`".into()),
        _ => {
            let [min, max] = [&bounds.min, &bounds.max].map(|bound| rule.number(field, bound.as_ref()?));
            if let [Some(least), Some(most)] = [&min, &max].map(|bound| bound.as_ref()?.constant())
                && least > most
            {
                let cause = format!("`min` is above `max`, so `{}` always becomes `max`", field.name);
                rule.compiler.warn(file, bounds.span(), cause);
            }
            Some(Change::Clamp { min, max })
        }
    }));
    let sets = |name: &str| table.set.iter().flatten().any(|(field, _)| **field == name);
    for (one, other) in [("cpus_per_gpu", "cpus_per_task"), ("gpus", "gpus_per_node")] {
        if sets(one) && sets(other) {
            rule.compiler.error(
                file,
                table.span(),
                format!("`{one}` and `{other}` replace each other, so set only one"),
            );
        }
    }
    // These two apply to the GPUs that the rule's other edits leave.
    edits.sort_by_key(|edit| matches!(edit.target, Target::GpuType | Target::CpusPerGpu));
    let action = Action {
        name: table.name.clone().filter(|name| !name.is_empty()).unwrap_or(format!("rule {}", index + 1)).into(),
        edits,
        warn: table.warn.as_ref().and_then(|text| rule.template(text)),
        reject: table.reject.as_ref().and_then(|text| rule.template(text)),
        code: table.code.unwrap_or_default(),
        drop: table.drop,
        prune: table.prune.as_deref().cloned().unwrap_or_default(),
        frozen: table
            .freeze
            .iter()
            .flatten()
            .filter_map(|name| rule.field(name, "freeze", Variable::can_be_frozen))
            .collect(),
        stop: table.stop.unwrap_or(false),
    };
    Rule { when: when.map(|(when, _)| when), action: Box::new(action) }
}
