//! Reads options for sbatch as sbatch does.

/// The options that ask for GPUs, besides `--gres`.
const GPU_COUNTS: [&str; 4] = ["gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"];
/// The short forms of the options that gemmlab looks for.
const SHORT: [(&str, &str); 4] =
    [("-a", "array"), ("-c", "cpus-per-task"), ("-G", "gpus"), ("-M", "clusters")];

/// Whether `option` is `--name` or an abbreviation of it. sbatch rejects an ambiguous one.
pub fn is(option: &str, name: &str) -> bool {
    let typed = option.strip_prefix("--").and_then(|rest| rest.split('=').next());
    typed.is_some_and(|typed| !typed.is_empty() && name.starts_with(typed))
}

/// The last value given for `--name`, which is the one that sbatch uses.
pub fn value<'a>(options: &'a [String], name: &str) -> Option<&'a str> {
    let option = options.iter().rfind(|option| is(option, name))?;
    Some(option.split_once('=').map_or("", |(_, value)| value))
}

/// The fields of each `gpu[:TYPE][:COUNT]` in a value of `--gres`.
fn gpus_in(gres: &str) -> impl Iterator<Item = Vec<&str>> {
    gres.split(',').map(|entry| entry.split(':').collect::<Vec<_>>()).filter(|all| all[0] == "gpu")
}

pub fn names_a_gpu(gres: &str) -> bool {
    gpus_in(gres).any(|fields| match fields[..] {
        [_] => false,
        [_, type_or_count] => type_or_count.parse::<u32>().is_err(),
        _ => true,
    })
}

/// The option that says how many GPUs the job needs, if there is one.
pub fn gpu_request(options: &[String]) -> Option<&String> {
    let in_gres =
        value(options, "gres").is_some_and(|gres| gres == "none" || gpus_in(gres).next().is_some());
    options.iter().rfind(|option| match is(option, "gres") {
        true => in_gres,
        false => GPU_COUNTS.iter().any(|name| is(option, name)),
    })
}

/// The options in a script's `#SBATCH` lines, which the user may have edited. Each is joined with
/// its value, so that on a command line none can be taken for the name of the script.
pub fn in_script(script: &str) -> Vec<String> {
    let header = script
        .lines()
        .map(str::trim_end)
        .take_while(|line| line.is_empty() || line.trim_start().starts_with('#'));
    let mut options: Vec<String> = Vec::new();
    for word in header.filter_map(|line| line.strip_prefix("#SBATCH")).flat_map(words) {
        if word.starts_with('-') {
            let long = SHORT.iter().find_map(|(short, long)| match word.strip_prefix(short)? {
                "" => Some(format!("--{long}")),
                value => Some(format!("--{long}={value}")),
            });
            options.push(long.unwrap_or(word));
        } else if let Some(last) = options.last_mut().filter(|last| !last.contains('=')) {
            *last += if last.starts_with("--") { "=" } else { "" };
            *last += &word;
        }
        // Any other word belongs to no option, and sbatch reports it when it reads the script.
    }
    options
}

/// Unlike in a shell, `#` starts a comment within a word, and a backslash escapes within any quotes.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (character, quote) {
            ('\\', _) => word.extend(characters.next()),
            ('"' | '\'', None) => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            ('#', None) => break,
            (' ' | '\t', None) => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).collect()
}
