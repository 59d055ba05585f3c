//! What `lab` prints without `--verbose`: one table, one chart, the lesson, and what to type next.

use super::basis::speed_chart;
use super::layout::{paragraph, rough, size, table};
use super::results::{choices, machine, problems_and_warnings};
use super::scoreboard::{Entry, Scoreboard};
use super::{recorded, timed};
use crate::ErrorKind;
use crate::workload::Contender;

pub fn first_screen(board: &Scoreboard<'_>) -> String {
    let results = board.results;
    let bar = |entry: &&Entry| Some((entry.contender.to_string(), entry.speed?));
    let bars: Vec<_> = board.highlights().iter().filter_map(bar).collect();
    let speed_ups = || board.speed_ups().iter().map(|sentence| paragraph(sentence)).collect();
    let mut sections = match results.machine.gpu {
        Some(_) => {
            let rows: Vec<_> = results.rows.iter().collect();
            vec![
                machine(&results.machine),
                timed::section(&rows),
                choices(&rows),
                speed_chart(&bars),
                speed_ups(),
            ]
        }
        None if results.recorded.is_empty() => {
            vec![introduction(board), ladder(board), speed_chart(&bars)]
        }
        None => vec![introduction(board), ladder(board), speed_chart(&bars), speed_ups()],
    };
    let lessons = board.tiling_gain().into_iter().chain(board.small_size());
    sections.push(lessons.map(|sentence| paragraph(&sentence)).collect());
    sections.extend(recorded::edits(results).map(|edits| paragraph(&edits)));
    sections.extend([problems_and_warnings(results), next_commands(board)]);
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn introduction(board: &Scoreboard<'_>) -> String {
    let published = match board.results.published.is_empty() {
        true => "",
        false => ", and cuBLAS's is what others have published for large matrices",
    };
    let predicted = |subject: &str| {
        let (card, uncertainty) = (board.card.name, board.uncertainty()?);
        Some(format!(" {subject} is predicted for the {card}{published}. {uncertainty}"))
    };
    let speeds = match recorded::card_and_driver(board.results) {
        Some(place) => format!(
            " The speeds of the kernels and of cuBLAS were recorded in one run on an {place}.{}",
            predicted("A kernel with no record").unwrap_or_default()
        ),
        None => predicted("Its speed").unwrap_or_default(),
    };
    let text = format!(
        "C = A·B at size {}, with no GPU. The CPU was measured, and each GPU kernel was verified in \
         the simulator.{speeds}",
        size(board.shape)
    );
    // A driver that fails is news, which having none is not.
    let broken = board.results.machine.no_gpu.as_ref().filter(|why| why.kind() != ErrorKind::NoGpu);
    paragraph(&text) + &broken.map_or(String::new(), |why| super::errors::problem("warning", why))
}

fn ladder(board: &Scoreboard<'_>) -> String {
    let has_shares = !board.results.recorded.is_empty();
    let cells = |entry: &Entry| {
        let mut cells = vec![
            entry.contender.to_string(),
            entry.contender.precision().to_string(),
            entry.idea(),
            board.loads(entry).map_or(String::new(), rough),
            entry.speed.map_or(String::new(), |(basis, gflops)| basis.show(gflops)),
            board.over_cpu(entry).unwrap_or_default(),
        ];
        cells.extend(
            has_shares.then(|| entry.recorded.map_or(String::new(), recorded::share_of_cublas)),
        );
        cells.push(entry.basis(board.card) + &entry.smaller_size(board.shape));
        cells
    };
    let mut headings = vec!["kernel", "type", "idea", ">loads", ">GFLOP/s", ">vs CPU"];
    headings.extend(has_shares.then_some(">of cuBLAS"));
    headings.push("speed is");
    format!(
        "{}  loads: the bytes that it fetches from global memory, over the size of A and B (simulated{})\n",
        table(&headings, board.entries.iter().map(cells)),
        board.counted_at().map_or(String::new(), |shape| format!(" at {}", size(shape)))
    )
}

fn next_commands(board: &Scoreboard<'_>) -> String {
    let is_file = |own: &&Entry| matches!(own.contender, Contender::File(_)) && own.speed.is_some();
    let mut commands = vec![match board.entries.iter().find(is_file) {
        Some(own) => {
            let name = own.contender.to_string();
            let file = shlex::try_quote(&name).unwrap_or_default();
            (format!("explain {file}"), "what limits your kernel".to_owned())
        }
        None => (
            "explain coalesced shared_tile".to_owned(),
            "why tiling helps, line by line".to_owned(),
        ),
    }];
    commands.push(("lab --verbose".to_owned(), "every count, time and range".to_owned()));
    let absent = board.results.machine.no_gpu.as_ref().filter(|why| why.kind() == ErrorKind::NoGpu);
    commands
        .extend(absent.map(|why| ("doctor".to_owned(), format!("if you expected a GPU: {why}"))));
    let width = commands.iter().map(|(command, _)| command.len()).max().unwrap_or(0);
    let line = |(command, why): &(String, String)| format!("  gemmlab {command:width$}  # {why}\n");
    "Next:\n".to_owned() + &commands.iter().map(line).collect::<String>()
}
