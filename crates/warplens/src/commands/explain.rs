//! `warplens explain`: diagnose another tool's log, or describe a cause.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use serde_json::json;
use warplens_causes::{ALL, CUPTI_RESULTS, Cause, CuptiResult};
use warplens_explain::{Explanation, LogError, MAX_LOG_BYTES, explain};
use warplens_report::advice::Rule;

use super::page::{Format, Page};
use crate::terminal;

/// Diagnose another profiler's log, or describe a cause
#[derive(clap::Args)]
pub struct Args {
    /// A log, `-` for standard input (the default), a cause such as counters-in-use, a rule of
    /// advice, or a CUPTI result by name or number
    #[arg(value_name = "FILE|CAUSE")]
    subject: Option<PathBuf>,
    /// List the causes instead
    #[arg(long, conflicts_with = "subject")]
    list: bool,
    /// How to print the answer
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let subject = args.subject.filter(|subject| subject != Path::new("-"));
    let explanation = match &subject {
        _ if args.list => return list(args.format),
        None => from_standard_input()?,
        Some(path) if path.exists() && !path.is_dir() => {
            from_file(path).with_context(|| format!("cannot explain {}", path.display()))?
        }
        Some(name) => return describe(name, args.format),
    };
    let mut page = Page::open("Explaining");
    match args.format {
        Format::Json => page.json(&explanation)?,
        Format::Text => print(&explanation, &mut page)?,
    }
    page.close()?;
    Ok(ExitCode::SUCCESS)
}

fn from_standard_input() -> Result<Explanation, LogError> {
    let typed = io::stdin().is_terminal();
    if typed {
        terminal::say("note", "paste the log, then press Enter and Ctrl-D");
    }
    let _progress = (!typed).then(|| terminal::Progress::new("Reading the log"));
    explain(io::stdin().lock())
}

fn from_file(path: &Path) -> Result<Explanation, LogError> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_LOG_BYTES {
        return Err(LogError::TooLarge);
    }
    let _progress = terminal::Progress::new("Reading the log");
    explain(file)
}

fn print(explanation: &Explanation, page: &mut Page) -> io::Result<()> {
    let facts = explanation.facts.summary();
    if !facts.is_empty() {
        page.text(&format!("The log shows: {}.", facts.join(", ")))?;
        page.gap()?;
    }
    let Some((first, others)) = explanation.findings.split_first() else {
        return page.text("No sign of a profiling failure in this log.");
    };
    page.heading(&first.finding, &format!(" ({})", first.confidence.as_str()))?;
    page.field("seen", &first.finding.evidence)?;
    page.field("why", &first.reasons)?;
    page.field("fix", &first.finding.fix)?;
    page.field("to be sure", first.check)?;
    page.field("or", first.instead)?;
    // The others get what tells them from the first, and their first step.
    for other in others {
        page.gap()?;
        page.heading(&other.finding, &format!(" ({})", other.confidence.as_str()))?;
        let seen = other.finding.evidence.iter();
        page.field("seen", seen.filter(|line| !first.finding.evidence.contains(line)))?;
        page.field("why", other.reasons.iter().filter(|why| !first.reasons.contains(why)))?;
        page.field("fix", other.finding.fix.first())?;
        page.field("to be sure", other.check)?;
    }
    Ok(())
}

fn describe(subject: &Path, format: Format) -> anyhow::Result<ExitCode> {
    let name = subject.to_string_lossy().trim().to_lowercase();
    let result = CuptiResult::named(&name).or_else(|| CuptiResult::with_code(name.parse().ok()?));
    let dashed = name.replace('_', "-");
    if let Some(rule) = Rule::named(&dashed) {
        return describe_rule(rule, format);
    }
    let cause = match (result, Cause::named(&dashed)) {
        (Some(result), _) => result.cause,
        (None, Some(cause)) => Some(cause),
        (None, None) if name == "err_nvgpuctrperm" => Some(&warplens_causes::COUNTERS_DENIED_LINUX),
        (None, None) if subject.is_dir() => {
            bail!("{} is a folder; name the log in it", subject.display())
        }
        (None, None) => bail!(
            "{} is not a file, a cause or a CUPTI result; {}",
            subject.display(),
            nearest(&name)
        ),
    };
    let meaning = result.map(|it| format!("{} ({}): {}", it.name, it.code, it.meaning));
    let finding =
        cause.map(|cause| meaning.iter().fold(cause.finding(), |all, it| all.evidence(it)));
    let mut page = Page::open("Explaining");
    if format == Format::Json {
        let result =
            result.map(|it| json!({"name": it.name, "code": it.code, "meaning": it.meaning}));
        page.json(&json!({"findings": finding.as_slice(), "cupti_result": result}))?;
    } else {
        meaning.iter().try_for_each(|meaning| page.text(meaning))?;
        if let (Some(cause), Some(finding)) = (cause, &finding) {
            meaning.iter().try_for_each(|_| page.gap())?;
            page.heading(finding, if meaning.is_some() { " (the usual cause)" } else { "" })?;
            page.field("fix", cause.fix)?;
            page.field("other tools", cause.other_tools)?;
            page.field("to be sure", cause.check)?;
            page.field("or", cause.instead)?;
            if cause == &warplens_causes::COUNTERS_DENIED_LINUX {
                page.field("elsewhere", ["Containers, WSL, Windows and Jetson each need another fix: `warplens doctor` gives the one for this machine."])?;
            }
        }
    }
    page.close()?;
    Ok(ExitCode::SUCCESS)
}

fn describe_rule(rule: Rule, format: Format) -> anyhow::Result<ExitCode> {
    let (name, meaning) = (rule.name(), rule.meaning());
    let mut page = Page::open("Explaining");
    if format == Format::Json {
        page.json(&json!({"findings": [], "rule": {"name": name, "meaning": meaning}}))?;
    } else {
        page.text(&format!("{name} is a rule of advice. {meaning}"))?;
        page.text(
            "`warplens report FILE --view advice` has the evidence and the fix for a profile.",
        )?;
    }
    page.close()?;
    Ok(ExitCode::SUCCESS)
}

fn nearest(name: &str) -> String {
    let known = ALL.iter().map(|cause| cause.name).chain(CUPTI_RESULTS.iter().map(|it| it.name));
    let scored = known.map(|known| (strsim::jaro_winkler(name, &known.to_lowercase()), known));
    match scored.max_by(|one, other| one.0.total_cmp(&other.0)) {
        Some((0.85.., near)) => format!("try `warplens explain {near}`"),
        _ => "check the path, pipe the text to `warplens explain -`, or see `warplens explain --list`".to_owned(),
    }
}

fn list(format: Format) -> anyhow::Result<ExitCode> {
    let findings: Vec<_> = ALL.iter().map(|cause| cause.finding()).collect();
    let mut page = Page::open("Explaining");
    match format {
        Format::Json => page.json(&json!({ "causes": findings }))?,
        Format::Text => findings.iter().try_for_each(|finding| page.heading(finding, ""))?,
    }
    page.close()?;
    Ok(ExitCode::SUCCESS)
}
