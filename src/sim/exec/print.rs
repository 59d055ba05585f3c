//! `printf`, and the strings that it and `assert` pass.

use fish_printf::Arg;

use super::MAX_OUTPUT_BYTES;
use super::core::Core;
use super::step::{Step, Stop};
use crate::sim::finding::{Finding, FindingKind};
use crate::sim::lanes_of;
use crate::sim::memory::{LOCAL_SLOT, start_of};
use crate::sim::program::Op;
use crate::sim::sanitizer::{Kind, Value};

const MAX_STRING_BYTES: u64 = 4096;
/// Digits in a width or precision.
const MAX_DIGITS: usize = 3;

#[derive(Default)]
pub struct Printer(String);

impl Printer {
    pub fn into_text(self) -> String {
        self.0
    }

    pub fn print(&mut self, core: &mut Core<'_>, step: Step<'_>) {
        for lane in lanes_of(step.lanes) {
            let mut printed = 0;
            if self.0.len() < MAX_OUTPUT_BYTES {
                let (format, arguments) =
                    (call_argument(core, step, lane, 1), call_argument(core, step, lane, 2));
                let format = string_at(core, step, lane, format);
                printed = self.print_one(core, step, lane, &format, arguments);
            }
            let result = call_slot(core, step, 0);
            core.write(step, lane, result, 4, Value::defined(printed), Kind::Write);
        }
    }

    /// Returns how many arguments it took, as CUDA's `printf` does.
    fn print_one(
        &mut self,
        core: &mut Core<'_>,
        step: Step<'_>,
        lane: usize,
        mut format: &str,
        mut next_argument: u64,
    ) -> u128 {
        let mut taken = 0;
        while let Some((text, rest)) = format.split_once('%') {
            self.0 += text;
            let (flags, rest) =
                rest.split_at(rest.find(|c| !"-+ #.0123456789".contains(c)).unwrap_or(rest.len()));
            let (length, rest) =
                rest.split_at(rest.find(|c| !"hlzjt".contains(c)).unwrap_or(rest.len()));
            let mut letters = rest.chars();
            let conversion = letters.next().unwrap_or('%');
            format = letters.as_str();
            if !"diuoxXcspeEfFgGaA".contains(conversion)
                || flags
                    .split('.')
                    .any(|number| number.matches(char::is_numeric).count() > MAX_DIGITS)
            {
                self.0 += if conversion == '%' { "%" } else { "%?" };
                continue;
            }

            let narrow = "diuoxXc".contains(conversion) && !length.contains(['l', 'z', 'j', 't']);
            let bytes = if narrow { 4 } else { 8 };
            next_argument = next_argument.checked_next_multiple_of(bytes).unwrap_or(0);
            let bits = core.read(step, lane, next_argument, bytes as usize, Kind::Read).bits as u64;
            (next_argument, taken) = (next_argument.wrapping_add(bytes), taken + 1);
            let argument = match conversion {
                'd' | 'i' => Arg::SInt(if narrow { (bits as i32).into() } else { bits as i64 }, 64),
                'u' | 'o' | 'x' | 'X' | 'p' => Arg::UInt(bits),
                'c' => Arg::UInt(bits & 0xff),
                's' => Arg::String(string_at(core, step, lane, bits)),
                _ => Arg::Float(f64::from_bits(bits)),
            };
            let specifier = format!("%{flags}{conversion}");
            if fish_printf::printf_c_locale(&mut self.0, specifier.as_str(), &mut [argument])
                .is_err()
            {
                self.0 += "%?";
            }
        }
        self.0 += format;
        taken
    }
}

fn call_slot(core: &Core<'_>, step: Step<'_>, index: usize) -> u64 {
    start_of(LOCAL_SLOT) + core.warps[step.warp].registers.row(step.instruction.sources[index])[0]
}

/// A pointer that was passed to `vprintf` or `__assertfail`.
fn call_argument(core: &mut Core<'_>, step: Step<'_>, lane: usize, index: usize) -> u64 {
    core.read(step, lane, call_slot(core, step, index), 8, Kind::Read).bits as u64
}

fn string_at(core: &mut Core<'_>, step: Step<'_>, lane: usize, address: u64) -> String {
    let address = core.grid.memory.translate(address);
    let bytes = (0..MAX_STRING_BYTES)
        .map(|index| core.read(step, lane, address.wrapping_add(index), 1, Kind::Read).bits as u8);
    String::from_utf8_lossy(&bytes.take_while(|&byte| byte != 0).collect::<Vec<_>>()).into_owned()
}

pub fn report_assert(core: &mut Core<'_>, step: Step<'_>) -> Stop {
    let lane = step.lanes.trailing_zeros() as usize;
    let message = match step.instruction.op {
        Op::AssertFailed => {
            let text = call_argument(core, step, lane, 0);
            format!("assertion `{}` failed", string_at(core, step, lane, text))
        }
        _ => Finding::TRAP.to_owned(),
    };
    let help = "the kernel aborted itself, so find out why the condition fails for this thread";
    core.reporter.stop(step, FindingKind::Assert, message, help)
}
