//! The manual's links resolve, its flags exist, and its `console` blocks show what their commands
//! print for the real recordings that they name. `UPDATE_DOCS=1` rewrites that output.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use regex::{Captures, Regex};
use tempfile::TempDir;
use warplens_test_support::recorded;

const WARPLENS: &str = env!("CARGO_BIN_EXE_warplens");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const UPDATE: &str = "UPDATE_DOCS=1 cargo test -p warplens --test manual";
/// The archives of recordings that a page may name.
const ARCHIVES: [&str; 3] = ["tutorials", "cases", "owners"];
/// As the last line of an output, this stands for the paragraphs that are not shown.
const MORE: &str = "…\n";
/// These take other tools' flags, which `crates/fronts` documents and checks.
const FRONT_ENDS: [&str; 3] = ["ncu", "nvprof", "nsys"];

/// The path and text of each page.
fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["", "docs", "docs/contributing", "docs/tutorials", "skills/warplens"];
    let entries = folders.iter().flat_map(|name| fs::read_dir(Path::new(ROOT).join(name)).unwrap());
    entries
        .map(|entry| entry.unwrap().path().canonicalize().unwrap())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// Captures the body of each fenced block whose language matches.
fn blocks(language: &str) -> Regex {
    Regex::new(&format!(r"(?ms)^```{language}\n(.*?)^```$")).unwrap()
}

/// Runs a shell command in a folder that holds the recordings which it names.
fn output_of(command: &str) -> String {
    let folder = TempDir::new().unwrap();
    for name in command.split(' ').filter_map(|word| word.strip_suffix(".wlens")) {
        let mut paths = ARCHIVES.iter().map(|archive| recorded::path(archive, name));
        let path = paths.find(|path| path.exists()).unwrap_or_else(|| panic!("no {name}.wlens"));
        fs::copy(&path, folder.path().join(path.file_name().unwrap())).unwrap();
    }
    let script = format!("exec 2>&1; warplens() {{ \"$0\" \"$@\"; }}; {command}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, WARPLENS]).current_dir(&folder);
    let output = shell.env("COLUMNS", "100").env("NO_COLOR", "1").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && !text.is_empty(), "{command}\n{text}");
    text
}

/// All of `output`, or as many paragraphs of it as `shown` has before [`MORE`].
fn excerpt(output: &str, shown: &str) -> String {
    let Some(shown) = shown.strip_suffix(MORE) else { return output.to_owned() };
    let count = shown.trim_end().split("\n\n").count();
    let paragraphs: Vec<_> = output.trim_end().split("\n\n").take(count).collect();
    format!("{}\n{MORE}", paragraphs.join("\n\n"))
}

/// A `console` block, with each command followed by what it prints now.
fn rerun(body: &str) -> String {
    let mut block = String::from("```console\n");
    for entry in Regex::new(r"(?m)^\$ ").unwrap().split(body).skip(1) {
        let (command, shown) = entry.split_once('\n').unwrap();
        block += &format!("$ {command}\n{}", excerpt(&output_of(command), shown));
    }
    block + "```"
}

#[test]
fn console_blocks_show_what_their_commands_print() {
    let console = blocks("console");
    let mut stale = String::new();
    for (path, text) in pages() {
        let current = console.replace_all(&text, |block: &Captures| {
            let current = rerun(&block[1]);
            if current != block[0] {
                stale += &format!("{} should have:\n{current}\n", path.display());
            }
            current
        });
        if current != text && env::var_os("UPDATE_DOCS").is_some() {
            fs::write(path, &*current).unwrap();
            stale.clear();
        }
    }
    assert!(stale.is_empty(), "{stale}Run `{UPDATE}`, and check the prose beside what changes.");
}

/// The help of a command, or `None` if the word is a program to profile.
fn help_of(word: &str) -> Option<String> {
    let output = Command::new(WARPLENS).args(["help", word]).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

#[test]
fn commands_that_need_a_gpu_or_your_files_use_flags_that_exist() {
    // A command and its own words, which end at a comment, a pipe, a quote or the line's end.
    let command = Regex::new(r#"(?m)(?:^|[ /])warplens (\w+)([^#|"\n]*)"#).unwrap();
    let (shell, mut helps, mut unknown) = (blocks("sh"), HashMap::new(), Vec::new());
    for (path, text) in pages() {
        let scripts: String = shell.captures_iter(&text).map(|block| block[1].to_owned()).collect();
        for (line, [name, rest]) in command.captures_iter(&scripts).map(|found| found.extract()) {
            if FRONT_ENDS.contains(&name) {
                continue;
            }
            let Some(help) = helps.entry(name.to_owned()).or_insert_with(|| help_of(name)) else {
                continue;
            };
            let known: HashSet<_> = help.split([' ', ',', '[', '\n']).collect();
            let words = rest.split_whitespace().take_while(|word| *word != "--");
            let flags = words.filter(|word| word.starts_with('-'));
            for flag in flags.map(|flag| flag.split('=').next().unwrap()) {
                if !known.contains(flag) {
                    unknown.push(format!("{}: {flag} in {line}", path.display()));
                }
            }
        }
    }
    assert!(unknown.is_empty(), "{unknown:#?}");
}

/// The anchors that a page's headings get on GitHub.
fn anchors(text: &str) -> HashSet<String> {
    let prose = blocks(r"\w*").replace_all(text, "");
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings
        .map(|line| line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-"))
        .map(|heading| heading.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""))
        .collect()
}

#[test]
fn links_lead_to_a_file_and_a_heading() {
    let pages = pages();
    let anchors: HashMap<_, _> = pages.iter().map(|(path, text)| (path, anchors(text))).collect();
    // A link with a colon leaves the repository.
    let link = Regex::new(r"\]\(([^\s:#)]*)#?([^\s:)]*)\)").unwrap();
    let mut broken = Vec::new();
    for (path, text) in &pages {
        let prose = blocks(r"\w*").replace_all(text, "");
        for (whole, [file, anchor]) in link.captures_iter(&prose).map(|found| found.extract()) {
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let resolves = target.canonicalize().is_ok_and(|target| {
                anchor.is_empty() || anchors.get(&target).is_some_and(|all| all.contains(anchor))
            });
            if !resolves {
                broken.push(format!("{}: {whole}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(ROOT).join("docs").canonicalize().unwrap();
    let index = fs::read_to_string(docs.join("README.md")).unwrap();
    for (path, _) in pages() {
        if let Some(name) = path.strip_prefix(&docs).ok().and_then(Path::to_str) {
            assert!(name == "README.md" || index.contains(&format!("({name})")), "add {name}");
        }
    }
}
