//! Timing, and the one way in which a result is printed.

use std::time::Instant;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// The figure is there to explain another.
    None,
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

/// Each pair is our figure and its baseline, taken side by side. Prints the median ratio, its range, and both medians.
pub fn report(work: &str, unit: &str, pairs: &[(f64, f64)], target: Target) {
    let ratios: Vec<f64> = pairs.iter().map(|(ours, baseline)| ours / baseline).collect();
    let (ours, baselines): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
    let [least, ratio, most] = [0.0, 0.5, 1.0].map(|share| quantile(&ratios, share));
    let verdict = match target {
        Target::AtMost(bound) => format!("target at most {bound}: {}", if ratio <= bound { "met" } else { "MISSED" }),
        Target::AtLeast(bound) => format!("target at least {bound}: {}", if ratio >= bound { "met" } else { "MISSED" }),
        Target::None => "no target".into(),
    };
    let (ours, baseline) = (quantile(&ours, 0.5), quantile(&baselines, 0.5));
    println!(
        "{work}\n    {ratio:.2}x ({least:.2} to {most:.2} in {} rounds); {ours:.2} against {baseline:.2} {unit}; {verdict}",
        pairs.len()
    );
}
