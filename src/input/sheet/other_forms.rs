//! Recognises files that are often given in place of a table.

use crate::input::BinaryForm;

/// Names the form of a text in which no header was found.
pub fn name_of(text: &str) -> Option<&'static str> {
    let first_signs: String = text.chars().filter(|sign| !sign.is_whitespace()).take(5).collect();
    let begins = |starts: &[&str]| starts.iter().any(|start| first_signs.starts_with(start));
    if let Some(form) = BinaryForm::of(text.trim_start().as_bytes()) {
        Some(form.name)
    } else if begins(&["{\"", "[{"]) {
        Some("JSON")
    } else if begins(&["<"]) {
        Some("HTML or XML")
    } else if text.lines().any(|line| line.starts_with("[[")) {
        Some("TOML")
    } else {
        None
    }
}
