//! One program serves every target, since each program takes long to link. `FUZZ_TARGET` chooses.
#![no_main]

use std::sync::LazyLock;

use regex::bytes::Regex;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| bursar::fuzzing::target(&std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a target")));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

/// Half of the mutations put an edge value in the place of a number or a date. That leaves JSON, TOML and CSV well formed,
/// which a change of bytes seldom does.
fn with_edge_value(input: &[u8], dice: &mut fastrand::Rng) -> Option<Vec<u8>> {
    static FIGURE: LazyLock<Regex> = LazyLock::new(|| Regex::new("-?[0-9][0-9.e-]*").unwrap());
    let figure = dice.choice(FIGURE.find_iter(input).collect::<Vec<_>>())?;
    let is_date = |text: &[u8]| text.len() > 4 && text[4] == b'-';
    let words = include_str!("words").lines().filter_map(|line| line.strip_prefix('"')?.strip_suffix('"'));
    let fitting = words.map(str::as_bytes).filter(|word| is_date(word) == is_date(figure.as_bytes()));
    Some([&input[..figure.start()], dice.choice(fitting.collect::<Vec<_>>())?, &input[figure.end()..]].concat())
}

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], length: usize, longest: usize, seed: u32| {
    let mut dice = fastrand::Rng::with_seed(seed.into());
    match with_edge_value(&bytes[..length], &mut dice).filter(|new| new.len() <= longest && dice.bool()) {
        Some(new) => {
            bytes[..new.len()].copy_from_slice(&new);
            new.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(bytes, length, longest),
    }
});
