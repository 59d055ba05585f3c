//! When work would run: as soon as its stream lets it, and its engine has room.

use std::collections::BTreeMap;
use std::ops::Range;

use super::durations::Duration;

/// An engine's room, in units small enough for one SM's share.
const CAPACITY: u32 = 1 << 16;

/// For each engine, how much of it is taken from each time until the next.
#[derive(Default)]
pub struct Schedule([BTreeMap<u64, u32>; 4]);

impl Schedule {
    /// Times are in nanoseconds. No later work will be ready before `now`.
    pub fn reserve(&mut self, now: u64, ready: u64, duration: Duration) -> Range<u64> {
        let loads = &mut self.0[duration.engine as usize];
        let load_at = |loads: &BTreeMap<u64, u32>, time| {
            loads.range(..=time).next_back().map_or(0, |(_, &load)| load)
        };
        while loads.keys().nth(1).is_some_and(|&second| second <= now) {
            loads.pop_first();
        }
        let length = ((duration.ms * 1e6).round() as u64).max(1);
        let needed = (duration.share * f64::from(CAPACITY)) as u32;

        let (mut start, mut is_full) = (ready, load_at(loads, ready) + needed > CAPACITY);
        for (&time, &load) in loads.range(ready + 1..) {
            if is_full {
                start = time;
            } else if time >= start + length {
                break;
            }
            is_full = load + needed > CAPACITY;
        }

        let end = start + length;
        for time in [start, end] {
            loads.insert(time, load_at(loads, time));
        }
        loads.range_mut(start..end).for_each(|(_, load)| *load += needed);
        // Work that runs back to back then takes one entry.
        for time in [start, end].into_iter().filter(|&time| time > 0) {
            if load_at(loads, time - 1) == loads[&time] {
                loads.remove(&time);
            }
        }
        start..end
    }
}

#[test]
fn work_takes_the_first_gap_that_has_room_for_it() {
    use rand::{RngExt, SeedableRng};

    let mut random = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..200 {
        let (mut schedule, mut quarters_taken, mut now) = (Schedule::default(), [0; 1000], 0);
        for _ in 0..30 {
            now += random.random_range(0..5);
            let [ready, length, quarters] =
                [now..now + 40, 1..20, 1..5].map(|range| random.random_range::<usize, _>(range));
            let fits = |&start: &usize| {
                quarters_taken[start..][..length].iter().all(|taken| taken + quarters <= 4)
            };
            let start = (ready..).find(fits).unwrap();
            quarters_taken[start..][..length].iter_mut().for_each(|taken| *taken += quarters);

            let (ms, share) = (length as f64 / 1e6, quarters as f64 / 4.0);
            let duration = Duration { ms, engine: super::durations::Engine::Compute, share };
            let during = schedule.reserve(now as u64, ready as u64, duration);
            assert_eq!(during, start as u64..(start + length) as u64);
        }
    }
}
