//! From repeated runs to a median and its spread, and from two contenders' runs to their ratio.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Result;

/// An idle GPU runs at a low clock, and needs some work to raise it.
pub const WARM_UP: Duration = Duration::from_millis(100);
pub const MAX_WARM_UP_RUNS: u32 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub median_ms: f64,
    pub min_ms: f64,
    pub max_ms: f64,
    /// Fewer than asked for, if the time budget ran out.
    pub iterations: u32,
}

/// A clock that did not move would make every rate infinite.
fn ms(time: &Duration) -> f64 {
    time.as_nanos().max(1) as f64 / 1e6
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

impl Timing {
    /// There must be at least one.
    pub fn of(times: &[Duration]) -> Self {
        let all = || times.iter().map(ms);
        Self {
            median_ms: median(all().collect()).expect("there is a time"),
            min_ms: all().fold(f64::MAX, f64::min),
            max_ms: all().fold(0.0, f64::max),
            iterations: times.len() as u32,
        }
    }

    /// Calls `run` `iterations` times, or until its times add up to `budget`, but at least once.
    pub fn measure(
        iterations: u32,
        budget: Duration,
        mut run: impl FnMut() -> Result<Duration>,
    ) -> Result<Self> {
        let mut times = vec![run()?];
        while times.len() < iterations as usize && times.iter().sum::<Duration>() < budget {
            times.push(run()?);
        }
        Ok(Self::of(&times))
    }

    /// The slowest time less the fastest, as a share of the median.
    pub fn spread(self) -> f64 {
        (self.max_ms - self.min_ms) / self.median_ms
    }
}

/// How many times as fast one contender is as its peer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ratio {
    /// Of the ratios in the rounds that both ran in.
    pub median: f64,
    /// The median's 95% confidence interval. Five rounds or fewer are too few for one.
    pub range: Option<[f64; 2]>,
}

impl Ratio {
    /// Each has a time for each round.
    pub fn of(own: &[Duration], peer: &[Duration]) -> Option<Self> {
        let mut ratios: Vec<_> =
            own.iter().zip(peer).map(|(own, peer)| ms(peer) / ms(own)).collect();
        ratios.sort_by(f64::total_cmp);
        // Each ratio is as likely above the true median as below, whatever the noise is like. This
        // is the normal approximation to that binomial count, with a continuity correction.
        let count = ratios.len();
        let rank = ((count as f64 + 1.0 - 1.96 * (count as f64).sqrt()) / 2.0) as usize;
        let range = (count > 5).then(|| [ratios[rank - 1], ratios[count - rank]]);
        Some(Self { median: median(ratios)?, range })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn measure(iterations: u32, budget_ms: u64, times_ms: &[u64]) -> Timing {
        let mut times = times_ms.iter().map(|&ms| Duration::from_millis(ms));
        Timing::measure(iterations, Duration::from_millis(budget_ms), || Ok(times.next().unwrap()))
            .unwrap()
    }

    #[test]
    fn an_outlier_moves_the_spread_but_not_the_median() {
        assert_eq!(
            measure(4, 1000, &[3, 90, 1, 2]),
            Timing { median_ms: 2.5, min_ms: 1.0, max_ms: 90.0, iterations: 4 }
        );
        assert_eq!(measure(3, 1000, &[3, 90, 1]).median_ms, 3.0);
    }

    #[test]
    fn the_budget_cuts_a_slow_row_short_but_never_to_nothing() {
        assert_eq!(measure(10, 100, &[40; 10]).iterations, 3);
        assert_eq!(measure(10, 100, &[500; 10]).iterations, 1);
    }

    #[test]
    fn the_interval_holds_the_true_ratio_and_resolves_two_percent_under_drift_and_outliers() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(25);
        let mut experiment = |rounds: u32| {
            // The clock falls by a fifth, each run varies by 3%, and one in twenty is disturbed.
            let mut times = |seconds: f64| -> Vec<_> {
                let time = |round| {
                    let drift = 1.0 + 0.25 * f64::from(round) / f64::from(rounds);
                    let disturbance = if random.random_bool(0.05) { 5.0 } else { 1.0 };
                    let noise = random.random_range(0.97..1.03);
                    Duration::from_secs_f64(seconds * drift * disturbance * noise)
                };
                (0..rounds).map(time).collect()
            };
            Ratio::of(&times(1.0), &times(1.02)).unwrap().range
        };
        assert_eq!(experiment(5), None);
        for rounds in [6, 10, 31, 100] {
            let ranges: Vec<_> = (0..1000).map(|_| experiment(rounds).unwrap()).collect();
            let holding = ranges.iter().filter(|[low, high]| (low..=high).contains(&&1.02)).count();
            let resolving = ranges.iter().filter(|[low, _]| *low > 1.0).count();
            assert!(holding >= 940 && (rounds < 100 || resolving > 990), "{holding} {resolving}");
        }
    }
}
