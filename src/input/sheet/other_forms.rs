//! Recognises files that are often given in place of a table.

/// Names the form of a text in which no header was found.
pub fn name_of(text: &str) -> Option<&'static str> {
    let first_signs: String = text.chars().filter(|sign| !sign.is_whitespace()).take(5).collect();
    let begins = |starts: &[&str]| starts.iter().any(|start| first_signs.starts_with(start));
    if text.starts_with("PK\u{3}\u{4}") {
        Some("a workbook, such as .xlsx or .ods")
    } else if begins(&["%PDF"]) {
        Some("a PDF")
    } else if text.contains('\0') {
        Some("a binary file, or UTF-16 without a byte order mark")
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
