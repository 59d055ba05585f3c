//! `printf`, and the strings that it and `assert` pass.

use fish_printf::Arg;

use super::MAX_OUTPUT_BYTES;
use super::block::{Block, Step};
use crate::sim::lanes_of;
use crate::sim::memory::{LOCAL_SLOT, start_of};
use crate::sim::sanitizer::{Kind, Value};

const MAX_STRING_BYTES: u64 = 4096;
/// Digits in a width or precision.
const MAX_DIGITS: usize = 3;

impl Block<'_> {
    pub fn print(&mut self, step: Step<'_>) {
        for lane in lanes_of(step.lanes) {
            let mut printed = 0;
            if self.output.len() < MAX_OUTPUT_BYTES {
                let (format, arguments) =
                    (self.call_argument(step, lane, 1), self.call_argument(step, lane, 2));
                let format = self.string_at(step, lane, format);
                printed = self.print_one(step, lane, &format, arguments);
            }
            self.write(
                step,
                lane,
                self.call_slot(step, 0),
                4,
                Value::defined(printed),
                Kind::Write,
            );
        }
    }

    /// Returns how many arguments it took, as CUDA's `printf` does.
    fn print_one(
        &mut self,
        step: Step<'_>,
        lane: usize,
        mut format: &str,
        mut next_argument: u64,
    ) -> u128 {
        let mut taken = 0;
        while let Some((text, rest)) = format.split_once('%') {
            self.output += text;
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
                self.output += if conversion == '%' { "%" } else { "%?" };
                continue;
            }

            let narrow = "diuoxXc".contains(conversion) && !length.contains(['l', 'z', 'j', 't']);
            let bytes = if narrow { 4 } else { 8 };
            next_argument = next_argument.checked_next_multiple_of(bytes).unwrap_or(0);
            let bits = self.read(step, lane, next_argument, bytes as usize, Kind::Read).bits as u64;
            (next_argument, taken) = (next_argument.wrapping_add(bytes), taken + 1);
            let argument = match conversion {
                'd' | 'i' => Arg::SInt(if narrow { (bits as i32).into() } else { bits as i64 }, 64),
                'u' | 'o' | 'x' | 'X' | 'p' => Arg::UInt(bits),
                'c' => Arg::UInt(bits & 0xff),
                's' => Arg::String(self.string_at(step, lane, bits)),
                _ => Arg::Float(f64::from_bits(bits)),
            };
            if fish_printf::printf_c_locale(
                &mut self.output,
                format!("%{flags}{conversion}").as_str(),
                &mut [argument],
            )
            .is_err()
            {
                self.output += "%?";
            }
        }
        self.output += format;
        taken
    }

    fn call_slot(&self, step: Step<'_>, index: usize) -> u64 {
        start_of(LOCAL_SLOT)
            + self.warps[step.warp].registers.row(step.instruction.sources[index])[0]
    }

    /// A pointer that was passed to `vprintf` or `__assertfail`.
    pub fn call_argument(&mut self, step: Step<'_>, lane: usize, index: usize) -> u64 {
        self.read(step, lane, self.call_slot(step, index), 8, Kind::Read).bits as u64
    }

    pub fn string_at(&mut self, step: Step<'_>, lane: usize, address: u64) -> String {
        let address = self.grid.memory.translate(address);
        let bytes = (0..MAX_STRING_BYTES).map(|index| {
            self.read(step, lane, address.wrapping_add(index), 1, Kind::Read).bits as u8
        });
        String::from_utf8_lossy(&bytes.take_while(|&byte| byte != 0).collect::<Vec<_>>())
            .into_owned()
    }
}
