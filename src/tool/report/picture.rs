//! Pictures of the sectors and banks that one warp touches.

use super::figure::cost_in_words;
use crate::sim::Example;

const SECTORS_PER_ROW: usize = 8;

pub const LEGEND: &str = "The pictures show one warp's most expensive request to each array. In global memory, [ ] is \
 a sector, █ is a word that a lane uses, and ~ is a gap between sectors. In shared memory, a \
 row is a group of lanes that are served together, and each digit counts the distinct words \
 that they access in one of the 32 banks. A digit above 1 is a bank conflict.";

pub fn picture(line: u32, example: &Example) -> String {
    let Example { name, store, width, lanes, .. } = example;
    let cost = cost_in_words(example);
    let rows = if example.shared { banks(example) } else { sectors(example) };
    let heading = format!(
        "  line {line}: {} lanes {} {name}, {width} bytes each: {cost}\n",
        lanes.count_ones(),
        if *store { "write" } else { "read" }
    );
    rows.into_iter().fold(heading, |text, row| format!("{text}      {row}\n"))
}

fn sectors(example: &Example) -> Vec<String> {
    let used = example.request().used_bytes();
    let boxes: Vec<_> = used
        .iter()
        .map(|(sector, bytes)| {
            let words: String =
                (0..8).map(|word| if bytes >> (4 * word) & 15 == 0 { '·' } else { '█' }).collect();
            let gap_follows =
                used.range(sector + 1..).next().is_some_and(|(&next, _)| next > sector + 1);
            format!("[{words}]{}", if gap_follows { "~" } else { "" })
        })
        .collect();
    boxes.chunks(SECTORS_PER_ROW).map(<[String]>::concat).collect()
}

fn banks(example: &Example) -> Vec<String> {
    let request = example.request();
    let row = |phase: u32| {
        let symbol = |&words: &u8| {
            if words == 0 { '·' } else { char::from_digit(words.into(), 10).unwrap_or('#') }
        };
        let words = request.words_in_banks(phase);
        let groups: Vec<String> =
            words.chunks(8).map(|banks| banks.iter().map(symbol).collect()).collect();
        let depth = words
            .into_iter()
            .max()
            .filter(|&depth| depth > 1)
            .map_or(String::new(), |depth| format!("  {depth}-way conflict"));
        format!("{}  lanes {}-{}{depth}", groups.join(" "), phase.trailing_zeros(), phase.ilog2())
    };
    request.phases().map(row).collect()
}
