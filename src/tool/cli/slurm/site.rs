//! The flags that describe a cluster.

use std::num::NonZeroU32;
use std::path::PathBuf;

use crate::Result;
use crate::tool::slurm::{Site, options};

#[derive(Clone, clap::Args)]
pub struct SiteArgs {
    /// A file of these settings, or a built-in site (class or quest). Flags override it
    #[arg(long = "site", value_name = "FILE|NAME", env = "GEMMLAB_SITE")]
    site_file: Option<PathBuf>,
    /// The partition; `sinfo -o '%P %G'` lists them with their GPUs
    #[arg(long, short)]
    partition: Option<String>,
    /// The account to charge
    #[arg(long, short = 'A')]
    account: Option<String>,
    /// GPU types as Slurm names them, such as a100,h100; or any; or none, to pass no --gres [default: any]
    #[arg(long = "gpu-type", value_name = "TYPES", value_delimiter = ',')]
    gpu_types: Vec<String>,
    /// The time limit of each task, such as 00:30:00
    #[arg(long, short)]
    time: Option<String>,
    /// The memory of each task, such as 16G
    #[arg(long)]
    mem: Option<String>,
    /// The CPUs of each task
    #[arg(long, short, alias = "cpus-per-task")]
    cpus: Option<u16>,
    /// The most tasks that may run at once on each type of GPU [default: no limit]
    #[arg(long, value_name = "TASKS")]
    max_running: Option<NonZeroU32>,
    /// Modules to load first, such as cuda/12.2
    #[arg(long = "module", value_name = "MODULES", value_delimiter = ',')]
    modules: Vec<String>,
    /// Any other option for sbatch, as in --sbatch=--qos=debug
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

impl SiteArgs {
    /// The site file's settings, overridden by the flags.
    pub fn into_site(self) -> Result<Site> {
        let mut site = self.site_file.as_deref().map(Site::named).transpose()?.unwrap_or_default();
        // The file's own options come last in the script, where they would override a flag.
        let flags = [
            ("partition", self.partition.is_some()),
            ("account", self.account.is_some()),
            ("time", self.time.is_some()),
            ("mem", self.mem.is_some()),
            ("cpus-per-task", self.cpus.is_some()),
        ];
        site.sbatch.retain(|option| {
            !flags.iter().any(|&(name, given)| given && options::is(option, name))
        });
        if self.partition.is_some() {
            (site.partition, site.cpu_partition) = (self.partition, None);
        }
        site.account = self.account.or(site.account);
        site.time = self.time.or(site.time);
        site.mem = self.mem.or(site.mem);
        site.cpus = self.cpus.or(site.cpus);
        site.max_running = self.max_running.or(site.max_running);
        if !self.gpu_types.is_empty() {
            site.gpu_types = self.gpu_types;
        }
        if !self.modules.is_empty() {
            site.modules = self.modules;
        }
        site.sbatch.extend(self.sbatch);
        Ok(site)
    }
}
