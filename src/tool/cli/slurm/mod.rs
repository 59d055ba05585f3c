//! `gemmlab slurm`

mod collect;
mod divide;
mod site;

use std::path::PathBuf;

use self::collect::{collect, follow};
use self::divide::Divided;
use self::site::SiteArgs;
use super::{Verdict, output};
use crate::tool::report;
use crate::tool::slurm::{Job, Plan, Work, script, variables_set};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(after_help = "COMMAND may also be lab, bench, check or grade, with its own flags, as in:
  gemmlab slurm --partition gpu --submit lab --report lab.html
  gemmlab slurm --site quest --account NAME --gpu-type a100,h100 --submit bench --sizes 1024,4096")]
pub struct Args {
    #[command(flatten)]
    site: SiteArgs,
    /// Submit the script, follow the job and collect its results. Without this, print the script
    #[arg(long)]
    submit: bool,
    /// A new folder for the script, the logs and the results [default: gemmlab-COMMAND-XXXX]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// The number of tasks among which `grade` divides the class
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=1000))]
    parts: u16,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Merge a job's finished results, and list its unfinished tasks
    Collect {
        /// The job's folder, or its script
        job: PathBuf,
        /// First wait until none of its tasks is in the queue
        #[arg(long)]
        wait: bool,
    },
    /// Submit a job's failed tasks again, follow them, and collect
    Rerun {
        /// The job's folder, or its script
        job: PathBuf,
        /// The numbers of the tasks to rerun [default: all that failed]
        tasks: Vec<usize>,
    },
    #[command(external_subcommand)]
    Other(Vec<String>),
}

pub fn run(args: &Args, json: bool) -> Result<Verdict> {
    match &args.command {
        Command::Collect { job, wait } => {
            let job = Job::open(job)?;
            let without_slurm = |error| {
                output::note(&report::problem("warning: a task may still be running", &error));
                job.states_on_disk()
            };
            let states =
                if *wait { follow(&job)? } else { job.states().unwrap_or_else(without_slurm) };
            collect(&job, states, json)
        }
        Command::Rerun { job, tasks } => {
            let job = Job::open(job)?;
            job.rerun(tasks, &output::note)?;
            collect(&job, follow(&job)?, json)
        }
        Command::Other(words) => start(args, words, json),
    }
}

fn start(args: &Args, words: &[String], json: bool) -> Result<Verdict> {
    let site = args.site.clone().into_site()?;
    let divided = Divided::new(words, site, args.parts.into(), json && args.submit)?;
    let Divided { site, work, tasks, gather, copies, json: inner_json } = divided;

    let text = if work == Work::Single && !args.submit {
        script::plain(&site, tasks[0].gres.as_deref(), &tasks[0].arguments)?
    } else {
        site.check_for_array(args.submit)?;
        let plan = Plan::new(work, tasks, args.dir.as_deref(), &copies, site.max_running)?;
        let text = script::array(&site, &plan, &gather)?;
        if args.submit {
            let job = Job::start(plan, &text, &output::note)?;
            return collect(&job, follow(&job)?, inner_json);
        }
        text
    };
    warn_of_variables();
    output::print(&if json { report::to_json(&report::script_json(&text)) } else { text })?;
    Ok(None)
}

/// gemmlab cannot protect a script that the user submits.
fn warn_of_variables() {
    let names = variables_set().join(", ");
    if !names.is_empty() {
        let message = format!(
            "sbatch lets the environment override a script's #SBATCH lines, and yours sets {names}"
        );
        let warning = Error::usage(message).with_help(
            "unset any that conflict with the script before you run sbatch, or pass --submit",
        );
        output::note(&report::problem("warning", &warning));
    }
}
