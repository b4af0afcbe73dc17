//! Advice on the long gaps in which the host does other work.

use rusqlite::OptionalExtension;
use warplens_store::read::Result;

use super::Stretch;
use super::rules::{MIN_SHARE, Scene};
use crate::advice::idle::{Causes, Site, Tally};
use crate::advice::{Item, Rule, duration, percentage};
use crate::output::text::{Unit, count, quantity};

/// A stall this long is worth a mention even if it comes once.
const LONG_STALL_NS: f64 = 250e6;
/// A gap of this many times the median is a stall.
const STALL_FACTOR: f64 = 5.0;
/// When waits account for this much of the long gaps, they alone are blamed.
const WAITS_EXPLAIN_HOST: f64 = 0.9;

impl Scene<'_> {
    /// Gaps count only where they take `least_ns` on average, and a lone one only from `own_stall_ns`.
    pub fn host_gaps(&self, least_ns: f64, own_stall_ns: f64) -> Result<Option<Item>> {
        let Causes { host, hidden_host, sites, .. } = &self.causes;
        let Stretch { repeating, kernel_span, .. } = self.stretch;
        // With no loop, a gap before something new may be set-up, which is not ours to judge.
        let counts = |site: &&Site<'_>| {
            repeating.is_some() || site.gaps.count > 1 && kernel_span.contains(&site.longest.start)
        };
        let sites = || sites.values().filter(counts).filter(|site| site.gaps.mean() >= least_ns);
        let Some(site) = sites().max_by(|a, b| a.gaps.total.total_cmp(&b.gaps.total)) else {
            return Ok(None);
        };
        let gaps: Tally = sites().map(|site| site.gaps).sum();
        let has_stall = gaps.longest >= LONG_STALL_NS.max(own_stall_ns) && repeating.is_some();
        if hidden_host.total >= host.total * WAITS_EXPLAIN_HOST
            || !(self.recurs(gaps, MIN_SHARE) || has_stall && self.matters(gaps.total, MIN_SHARE))
        {
            return Ok(None);
        }
        let range = self.range_around(site)?;
        let (has_range, place) = (range.is_some(), self.place(site));
        // A kernel has a site for each of its launch shapes, which the reader cannot tell apart.
        let alike = sites()
            .filter(|it| it.after.function == site.after.function && self.place(it) == place);
        let evidence = [
            describe_gaps(sites().flat_map(|site| &site.times).map(|&time| time as f64).collect()),
            format!(
                "{} of the time in gaps is {place}. The longest there took {} at {}{}.",
                percentage(alike.map(|it| it.gaps.total).sum::<f64>() / gaps.total),
                duration(site.gaps.longest),
                quantity(site.longest.start as f64, Unit::Time),
                range.map_or_else(String::new, |name| format!(", in the NVTX range \"{name}\"")),
            ),
        ];
        let feeds_gpu = self.activity.is_copy(site.after, "host_to_device");
        let item = Item::new(
            Rule::HostGaps,
            "The GPU waits while the host does other work",
            "Move that work off the launching thread, or do it ahead while the GPU is busy.",
        )
        .hint(
            feeds_gpu && self.program.uses_pytorch,
            "If it is a `DataLoader`, raise `num_workers`.",
        )
        .hint(
            !has_range,
            "`--view gaps` names the function, if the run sampled the host, as it does by default.",
        );
        let item = Item { place: Some(site.longest.clone()), ..item };
        Ok(Some(self.priced(item.seen(evidence), gaps.total)))
    }

    fn place(&self, site: &Site<'_>) -> String {
        let after = self.name(site.after);
        match site.before.map(|op| self.name(op)) {
            Some(before) if before == after && site.after.function.is_some() => {
                format!("between launches of {after}")
            }
            Some(before) => format!("after {before} and before {after}"),
            None => format!("before {after}"),
        }
    }

    /// The shortest NVTX range that covers most of a site's longest gap.
    fn range_around(&self, site: &Site<'_>) -> Result<Option<String>> {
        let sql = "SELECT name FROM ranges WHERE start_ns < ?3 AND end_ns > ?2 AND process_id = ?1
            AND 2 * (min(end_ns, ?3) - max(start_ns, ?2)) > ?3 - ?2 ORDER BY end_ns - start_ns";
        let gap = [site.after.process, site.longest.start, site.longest.end];
        Ok(self
            .activity
            .selection
            .profile
            .sql()
            .query_row(sql, gap, |row| row.get(0))
            .optional()?)
    }
}

/// Where a few stalls hold most of the time, a mean would describe none of the gaps.
fn describe_gaps(mut times: Vec<f64>) -> String {
    times.sort_by(f64::total_cmp);
    let phrase = |times: &[f64], noun: &str| match times {
        [only] => format!("1 {noun} of {}", duration(*only)),
        _ => {
            let mean = duration(times.iter().sum::<f64>() / times.len() as f64);
            format!("{} {noun}s of {mean} on average", count(times.len() as i64))
        }
    };
    let median = times.get(times.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
    let (usual, stalls) = times.split_at(times.partition_point(|&it| it <= median * STALL_FACTOR));
    let share = stalls.iter().sum::<f64>() / times.iter().sum::<f64>();
    let gaps = if share > 0.5 {
        let (stalls, usual) = (phrase(stalls, "stall"), phrase(usual, "shorter gap"));
        format!("{stalls} ({} of the time in gaps) and {usual}", percentage(share))
    } else {
        phrase(&times, "gap")
    };
    format!("In {gaps}, the host made no traced CUDA call.")
}
