//! Names the module and the line behind what advice is about.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use warplens_store::read::{GpuWork, Owner, Owners, Records, Result, Selection, Site};

use super::percentage;
use super::trace::Call;
use crate::output::text::{QUOTE_WIDTH, clip};
use crate::owners::{folded, heaviest, sums_by_key};

/// With less than this share, the largest owner is said to be only a part.
const NEARLY_ALL: f64 = 0.9;
/// A second line is named if it has this share.
const SECOND_SHARE: f64 = 0.2;
/// Methods of a tensor that wait or copy, and the operator that each calls.
const METHODS: [(&str, &str); 9] = [
    (".item(", "aten::item"),
    (".cpu(", "aten::to"),
    (".cuda(", "aten::to"),
    (".to(", "aten::to"),
    (".tolist(", "aten::to"),
    (".copy_(", "aten::copy_"),
    (".nonzero(", "aten::nonzero"),
    (".synchronize(", ""),
    (".empty_cache(", ""),
];

/// The owners of some launch shapes. Each site has its time, and the owner of its longest launch.
#[derive(Default)]
pub(super) struct KernelOwners(HashMap<(i64, usize), (f64, i64, Owner)>);

impl KernelOwners {
    pub fn read(selection: &Selection<'_>, shapes: &HashSet<i64>) -> Result<Self> {
        let (mut found, mut owners) = (Self::default(), Owners::new(selection.profile));
        if shapes.is_empty() || !selection.profile.has_owners()? {
            return Ok(found);
        }
        selection.each_with_origin(Records::Launches, |work, origin| {
            if let GpuWork::Launch(launch) = work
                && shapes.contains(&launch.config)
                && let Some(owner) = owners.get(origin.owner)?
            {
                let time = launch.run.shown_span().duration();
                let key = (launch.config, owner.site_index);
                let sum = found.0.entry(key).or_insert_with(|| (0.0, time, owner.clone()));
                sum.0 += time as f64;
                if time > sum.1 {
                    (sum.1, sum.2) = (time, owner.clone());
                }
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Those of these shapes, each with its time, and the most first.
    pub fn of(&self, shapes: &HashSet<i64>) -> Vec<(&Owner, f64)> {
        let chosen = self.0.iter().filter(|((shape, _), _)| shapes.contains(shape));
        let mut all: Vec<_> = chosen.map(|(_, (time, _, owner))| (owner, *time)).collect();
        all.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.site_index.cmp(&b.0.site_index)));
        all
    }

    /// A sentence on where they come from.
    pub fn describe(&self, shapes: &HashSet<i64>) -> Option<String> {
        let all = self.of(shapes);
        let key = |site: &Site| (site.module.as_deref().map(folded), site.place());
        let (top, time) = heaviest(all.iter().map(|(owner, time)| (key(&owner.site), *time)))?;
        let sites: Vec<_> = all.iter().map(|it| &*it.0.site).filter(|it| key(it) == top).collect();
        let is_one_module = sites.iter().all(|site| site.module == sites[0].module);
        let module = if is_one_module { sites[0].module.clone() } else { top.0 };
        let whose = Site { module, ..sites[0].clone() }.describe()?;
        let share = time / all.iter().map(|it| it.1).sum::<f64>();
        Some(if share < NEARLY_ALL {
            format!("The largest part of that, {}, is from {whose}.", percentage(share))
        } else {
            format!("That is from {whose}.")
        })
    }
}

/// A sentence on the lines that spent the most time in these calls, as far as they were observed.
pub(super) fn describe_calls<'a>(
    selection: &Selection<'_>,
    noun: &str,
    calls: impl IntoIterator<Item = &'a Call>,
) -> Result<Option<String>> {
    let timed = calls.into_iter().map(|call| (call, (call.end - call.start) as f64));
    Ok(match &lines_of_calls(selection, timed)?[..] {
        [] => None,
        [(first, share), ..] if *share >= NEARLY_ALL => {
            Some(format!("The {noun} come from {first}."))
        }
        [(first, _), (second, share), ..] if *share >= SECOND_SHARE => {
            Some(format!("The {noun} come mainly from {first} and {second}."))
        }
        [(first, _), ..] => Some(format!("The {noun} come mainly from {first}.")),
    })
}

/// The lines of some calls, quoted, each with its share of the observed calls' times. The most first.
pub(super) fn lines_of_calls<'a>(
    selection: &Selection<'_>,
    calls: impl IntoIterator<Item = (&'a Call, f64)>,
) -> Result<Vec<(String, f64)>> {
    if !selection.profile.has_owners()? {
        return Ok(Vec::new());
    }
    let (mut owners, mut by_site) = (Owners::new(selection.profile), BTreeMap::new());
    for (call, time) in calls {
        if let Some(owner) =
            owners.get(selection.profile.owner_of_call(call.process, call.correlation)?)?
        {
            *by_site.entry(owner.site_index).or_insert(0.0) += time;
        }
    }
    let all = by_site.values().sum::<f64>().max(1.0);
    let share = |(site, time): (usize, f64)| Some((quote(&owners.sites()[site])?, time / all));
    let mut lines = Vec::from_iter(sums_by_key(by_site.into_iter().filter_map(share)));
    lines.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(lines)
}

/// As in "`loss.item()` at train.py:64".
fn quote(site: &Site) -> Option<String> {
    let (Some(place), Some(source)) = (site.place(), &site.source) else { return site.describe() };
    let code = source.split("  #").next().unwrap_or_default().trim();
    let operator = site.outer_operator.as_deref().unwrap_or_default();
    let methods = METHODS.iter().filter(|it| it.1 == operator);
    let calls: Vec<_> = methods.flat_map(|it| code.match_indices(it.0)).collect();
    let call = match calls[..] {
        [(at, _)] => method_call(code, at),
        _ => None,
    };
    Some(format!("`{}` at {place}", clip(call.unwrap_or(code), QUOTE_WIDTH).replace('`', "'")))
}

/// The expression that ends with the method whose dot is at `dot`, if all of it is in this line.
fn method_call(code: &str, dot: usize) -> Option<&str> {
    let step = |it: char| i32::from("([".contains(it)) - i32::from(")]".contains(it));
    let mut depth = 0;
    let ends = |it: char| {
        depth += step(it);
        depth == 0 && it == ')'
    };
    let end = dot + code[dot..].find(ends)? + 1;
    let mut depth = 0;
    let is_inside = |it: char| {
        depth -= step(it);
        depth > 0 || depth == 0 && (it.is_alphanumeric() || "._([".contains(it))
    };
    let start = code[..dot].trim_end_matches(is_inside).len();
    (start < dot).then(|| &code[start..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_down_to_the_call_that_waits() {
        for (operator, source, expected) in [
            ("aten::item", "  log.append(loss.item() if a else 0)  # note", "loss.item()"),
            (
                "aten::item",
                "n += (out.argmax(1) == y).sum().item()",
                "(out.argmax(1) == y).sum().item()",
            ),
            (
                "aten::to",
                "x = batch['x'].to(device(0), copy=True) / 2",
                "batch['x'].to(device(0), copy=True)",
            ),
            ("aten::item", "a.item() + b.item()", "a.item() + b.item()"),
            ("aten::is_nonzero", "    if loss > 3:", "if loss > 3:"),
            ("aten::to", "x = y.to(", "x = y.to("),
            ("", "torch.cuda.synchronize()", "torch.cuda.synchronize()"),
        ] {
            let site = Site {
                outer_operator: Some(operator.into()),
                source: Some(source.into()),
                file: Some("/src/train.py".into()),
                line: Some(64),
                ..Site::default()
            };
            assert_eq!(quote(&site), Some(format!("`{expected}` at train.py:64")));
        }
    }
}
