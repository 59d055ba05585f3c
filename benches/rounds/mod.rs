//! For a benchmark that prints ratios, and does not use criterion.

const ROUNDS: usize = 5;

/// Cargo passes --bench, and any filter, to every benchmark.
pub fn is_wanted(name: &str) -> bool {
    let mut filters = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    std::env::args().any(|word| word == "--bench")
        && (filters.peek().is_none() || filters.any(|filter| name.contains(&filter)))
}

/// `round` gives one ratio for each of `meanings`.
pub fn print<const N: usize>(title: &str, meanings: [&str; N], round: impl Fn() -> [f64; N]) {
    println!("{title}: median (least to most) of {ROUNDS} rounds");
    let rounds = [(); ROUNDS].map(|()| round());
    for (index, meaning) in meanings.into_iter().enumerate() {
        let mut ratios = rounds.map(|round| round[index]);
        ratios.sort_by(f64::total_cmp);
        let [least, .., most] = ratios;
        println!("{:8.2}× ({least:.2} to {most:.2}) {meaning}", ratios[ROUNDS / 2]);
    }
}
