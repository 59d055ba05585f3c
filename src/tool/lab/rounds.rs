//! Verifies contenders on the same problems, and times them in turns.
//!
//! A clock drifts with temperature and power, so contenders that ran one after another would meet
//! different ones. Here each runs once in a round, and ratios are taken within a round.

use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::results::Measured;
use crate::Result;
use crate::device::Reading;
use crate::verify::Trial;
use crate::workload::timing::{MAX_WARM_UP_RUNS, WARM_UP, median};
use crate::workload::{Contender, Timing};

const USUAL_RUNS: u32 = 10;
/// A spread above this gets a warning.
const LARGE_SPREAD: f64 = 0.3;

/// Where contenders run, all at one shape and with A and B stored in one type.
pub trait Track {
    const PACE: Pace;

    fn verify(&mut self, contender: Contender, trial: Trial) -> Result<Measured>;
    fn time(&mut self, contender: Contender) -> Result<Run>;
}

pub struct Pace {
    pub warms_up: bool,
    /// A slow contender stops once its runs add up to this.
    pub budget: Duration,
    /// Unless the user chooses a number, a fast one goes on until they add up to this, or until it
    /// has had `most_runs`.
    pub least_time: Duration,
    pub most_runs: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Run {
    pub time: Duration,
    pub reading: Reading,
    pub warning: Option<String>,
}

struct Entrant {
    contender: Contender,
    outcome: Result<Measured>,
    /// One for each round, from the first, until it has had enough.
    runs: Vec<Run>,
    spent: Duration,
}

/// A failure affects only its own contender.
pub fn compete<T: Track>(
    track: &mut T,
    contenders: &[Contender],
    iterations: Option<u32>,
) -> Vec<Result<Measured>> {
    let enter = |&contender: &Contender| Entrant {
        contender,
        outcome: Ok(Measured::default()),
        runs: Vec::new(),
        spent: Duration::ZERO,
    };
    let mut entrants: Vec<_> = contenders.iter().map(enter).collect();
    // The trial is the outer loop, so that a track holds one problem at a time.
    for trial in Trial::ALL {
        for Entrant { contender, outcome, .. } in &mut entrants {
            let Ok(earlier) = outcome else { continue };
            let warnings = std::mem::take(&mut earlier.warnings);
            *outcome = track.verify(*contender, trial).map(|measured| Measured {
                warnings: [warnings, measured.warnings].concat(),
                ..measured
            });
        }
    }
    // A failure can restart the GPU's process, so the others then begin again.
    while time_in_turns(track, &mut entrants, iterations).is_none() {}
    entrants.into_iter().map(Entrant::summarize).collect()
}

/// `None` if one has failed.
fn time_in_turns<T: Track>(
    track: &mut T,
    entrants: &mut [Entrant],
    iterations: Option<u32>,
) -> Option<()> {
    let mut left: Vec<_> = entrants.iter_mut().filter(|own| own.outcome.is_ok()).collect();
    let mut run = |entrant: &mut Entrant| {
        track.time(entrant.contender).map_err(|error| entrant.outcome = Err(error)).ok()
    };

    let (mut spent, mut count) = (Duration::ZERO, 0);
    while T::PACE.warms_up && !left.is_empty() && spent < WARM_UP && count < MAX_WARM_UP_RUNS {
        for entrant in &mut left {
            (spent, count) = (spent + run(entrant)?.time, count + 1);
        }
    }

    left.iter_mut().for_each(|own| (own.runs, own.spent) = Default::default());
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    while !left.is_empty() {
        // So that none always follows the same neighbour, which may have heated the card.
        left.shuffle(&mut random);
        for entrant in &mut left {
            let run = run(entrant)?;
            entrant.spent += run.time;
            entrant.runs.push(run);
        }
        left.retain(|entrant| entrant.needs_more(&T::PACE, iterations));
    }
    Some(())
}

impl Entrant {
    fn needs_more(&self, pace: &Pace, iterations: Option<u32>) -> bool {
        let usual = if self.spent < pace.least_time { pace.most_runs } else { USUAL_RUNS };
        self.spent < pace.budget && self.runs.len() < iterations.unwrap_or(usual) as usize
    }

    fn summarize(self) -> Result<Measured> {
        let Self { outcome, runs, .. } = self;
        let mut measured = outcome?;
        let times: Vec<_> = runs.iter().map(|run| run.time).collect();
        let timing = Timing::of(&times);
        measured.warnings.extend(runs.iter().find_map(|run| run.warning.clone()));
        if timing.spread() > LARGE_SPREAD {
            measured.warnings.push(format!(
                "the times have a spread of over {:.0}%, so the machine may be busy or throttling; \
                 measure again before comparing them",
                100.0 * LARGE_SPREAD
            ));
        }
        let typical = |part: fn(&Reading) -> Option<f64>| {
            median(runs.iter().filter_map(|run| part(&run.reading)).collect())
        };
        Ok(Measured {
            timing: Some(timing),
            clock_mhz: typical(|reading| reading.clock_mhz),
            power_w: typical(|reading| reading.power_w),
            times,
            ..measured
        })
    }
}
