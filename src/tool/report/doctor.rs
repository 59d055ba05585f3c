//! The screen of `doctor`.

use serde_json::{Value, json};

use super::layout::{paragraph, plural, printable, table};
use crate::tool::lab::doctor::{Examination, Problem};

pub fn doctor(found: &Examination, problems: &[Problem]) -> String {
    let Examination { machine, survey, .. } = found;
    let mut lines = vec![
        ("gemmlab".to_owned(), format!("{} on {}", env!("CARGO_PKG_VERSION"), found.os)),
        (
            "CPU".to_owned(),
            format!("{}; {} available", machine.cpu, plural(machine.cpus as u64, "CPU")),
        ),
    ];
    for (index, gpu) in survey.gpus.iter().enumerate() {
        let chosen = survey.gpus.len() > 1 && survey.gpu_index == Some(index);
        let gigabytes = gpu.memory_bytes as f64 / f64::from(1 << 30);
        let (major, minor, mark) =
            (gpu.sm / 10, gpu.sm % 10, if chosen { " (chosen)" } else { "" });
        let facts = format!("compute capability {major}.{minor}, {gigabytes:.0} GB{mark}");
        lines.push((format!("GPU {index}"), format!("{}, {facts}", gpu.name)));
    }
    let none = || "none".to_owned();
    lines.push(survey.gpus.first().map_or(("GPU".to_owned(), none()), |gpu| {
        let version = gpu.driver.as_ref().map_or(String::new(), |version| format!("{version}, "));
        ("driver".to_owned(), format!("{version}for CUDA {}", gpu.driver_cuda))
    }));
    let nvcc = found.nvcc.as_ref().map_or_else(none, |nvcc| {
        format!("{}.{}, at {}", nvcc.release.0, nvcc.release.1, nvcc.path)
    });
    let cublas = survey.cublas.as_ref().map_or_else(none, |cublas| {
        let version = cublas.version.as_deref().unwrap_or("version unknown without a GPU");
        format!("{version}, from {}", cublas.file)
    });
    let rest = [("nvcc", nvcc), ("cuBLAS", cublas), ("Slurm", slurm(found))];
    lines.extend(rest.map(|(name, text)| (name.to_owned(), text)));

    let mut text: String = lines.iter().map(|(name, text)| format!("{name:9}{text}\n")).collect();
    if survey.gpus.len() > 1 {
        text += "\nChoose a GPU with --gpu-index N, after any command.\n";
    }
    text += &format!("\n{}", rungs(found));
    for Problem { message, fix, .. } in problems {
        text += &format!("\nproblem: {message}\n    fix: {fix}\n");
    }
    if problems.is_empty() {
        text += "\nNo problems found.\n";
    }
    printable(&text)
}

pub fn doctor_json(found: &Examination, problems: &[Problem]) -> Value {
    let mut all = json!(found);
    all["problems"] = json!(problems);
    all
}

fn slurm(found: &Examination) -> String {
    let Some(job) = &found.allocation else {
        return if found.has_sbatch { "installed; not in a job" } else { "none" }.to_owned();
    };
    let facts = [
        ("partition", &job.partition),
        ("nodes", &job.nodes),
        ("MB", &job.memory_mb),
        ("GPUs", &job.gpus),
    ];
    let known =
        facts.iter().filter_map(|(name, value)| Some(format!("; {name}: {}", value.as_ref()?)));
    format!("job {}{}", job.job, known.collect::<String>())
}

fn rungs(found: &Examination) -> String {
    let rungs = &found.survey.rungs;
    if found.machine.gpu.is_none() {
        return paragraph(&format!(
            "All {} rungs run here in the simulator, which reports counts, not times. The CPU \
             ladder is timed.",
            rungs.len()
        ));
    }
    let rows = rungs.iter().map(|rung| {
        let place = match &rung.not_on_gpu {
            None => "on the GPU".to_owned(),
            Some(why) => format!("only in the simulator: {why}"),
        };
        vec![rung.name.clone(), place]
    });
    table(&["rung", "runs"], rows)
}
