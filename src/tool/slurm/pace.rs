//! When to look at a job again. Every query loads a controller that the whole cluster shares, so
//! the job's files are read often and Slurm is asked rarely.

use std::time::Duration;

const FIRST_QUERY_GAP: Duration = Duration::from_secs(10);
/// Slurm needs a moment to notice that a task has stopped.
const QUERY_GAP_AFTER_STOP: Duration = Duration::from_millis(500);
/// Well within the five minutes for which Slurm, by default, remembers how a task ended.
const LONGEST_QUERY_GAP: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Times are measured from when the following began.
#[derive(Default)]
pub struct Pace {
    next_query: Duration,
    gap: Option<Duration>,
    had_stopped: bool,
}

impl Pace {
    /// `stopped` is whether the files show that no task is still at work. Only Slurm can confirm
    /// that, since it may requeue a task.
    pub fn query_is_due(&mut self, now: Duration, stopped: bool) -> bool {
        if stopped && !self.had_stopped {
            self.next_query = self.next_query.min(now + QUERY_GAP_AFTER_STOP);
            self.gap = Some(QUERY_GAP_AFTER_STOP);
        }
        self.had_stopped = stopped;
        let due = now >= self.next_query;
        if due {
            let gap = self.gap.map_or(FIRST_QUERY_GAP, |gap| (2 * gap).min(LONGEST_QUERY_GAP));
            (self.next_query, self.gap) = (now + gap, Some(gap));
        }
        due
    }

    /// Until the files are read again. They are often on a shared disk.
    pub fn pause(now: Duration) -> Duration {
        (now / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_of_queries(stop: u64, end: u64) -> Vec<u64> {
        let mut pace = Pace::default();
        (0..end).filter(|&now| pace.query_is_due(Duration::from_secs(now), now >= stop)).collect()
    }

    #[test]
    fn slurm_is_asked_rarely_until_the_tasks_stop() {
        assert_eq!(seconds_of_queries(u64::MAX, 200), [0, 10, 30, 70, 130, 190]);
        // A requeued task looks stopped for as long as it waits.
        assert_eq!(seconds_of_queries(15, 200), [0, 10, 16, 17, 19, 23, 31, 47, 79, 139, 199]);
    }
}
