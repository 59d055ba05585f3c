//! Lets a caller stop a long operation between two of its steps.

use std::cell::Cell;

use crate::{Error, ErrorKind, Result};

type ShouldStop = Box<dyn FnMut() -> bool>;

thread_local!(static SHOULD_STOP: Cell<Option<ShouldStop>> = const { Cell::new(None) });

/// Runs `work`, whose operations ask `should_stop` between their steps, on this thread. Once it
/// says yes they fail with [`ErrorKind::Interrupted`].
pub fn interruptible<T>(
    should_stop: impl FnMut() -> bool + 'static,
    work: impl FnOnce() -> T,
) -> T {
    let outer = SHOULD_STOP.replace(Some(Box::new(should_stop)));
    let result = work();
    SHOULD_STOP.set(outer);
    result
}

pub fn check_interrupt() -> Result<()> {
    let Some(mut should_stop) = SHOULD_STOP.take() else { return Ok(()) };
    let stops = should_stop();
    SHOULD_STOP.set(Some(should_stop));
    if stops { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
}
