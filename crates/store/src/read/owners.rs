//! Whose work a launch, a call or a block of memory is.

use std::sync::Arc;

use foldhash::HashMap;
use rusqlite::OptionalExtension;
use warplens_names::ModulePattern;

use super::excerpt::Ids;
use super::kinds::RowRule;
use super::selection::no_such_name;
use super::{Detail, Result, Selection};
use crate::Profile;

/// The memory for sites. Past it, a new one keeps only its phase.
const SITE_BYTES: usize = 32 << 20;
/// The memory for owners. Past it, they are forgotten and read again.
const OWNER_BYTES: usize = 8 << 20;
/// What either takes beside its texts.
const ENTRY_BYTES: usize = 256;
/// The ids of sites that are remembered. Each process of a job has its own.
const SITE_IDS: usize = 200_000;

/// This bit is set in the ids of owners that were read from a framework's NVTX ranges.
pub(crate) const FROM_RANGES: i64 = 1 << 31;

/// Whether an `owner_id` was read from NVTX ranges, which say less than the agent sees in a burst.
pub fn is_from_ranges(owner: i64) -> bool {
    owner & FROM_RANGES != 0
}

/// An operator at one place of the program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "they are columns of `owners`")]
pub struct Site {
    pub operator: Option<String>,
    pub outer_operator: Option<String>,
    pub module: Option<String>,
    pub module_type: Option<String>,
    pub phase: Option<String>,
    pub file: Option<String>,
    pub line: Option<i64>,
    pub function: Option<String>,
    pub source: Option<String>,
}

/// A site with the inputs that it was given.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the others are columns of `owners`")]
pub struct Owner {
    pub site: Arc<Site>,
    /// The place of that in [`Owners::sites`].
    pub site_index: usize,
    pub input_shapes: Option<Arc<str>>,
    pub input_types: Option<Arc<str>>,
    pub starts_call: bool,
    pub flops: Option<f64>,
}

impl Site {
    /// The file's own name and the line, as in `train.py:64`.
    pub fn place(&self) -> Option<String> {
        let name = self.file.as_deref()?.rsplit(['/', '\\']).next()?;
        Some(self.line.map_or_else(|| name.to_owned(), |line| format!("{name}:{line}")))
    }

    /// As in `aten::mm in head at train.py:64`, with the parts that are known.
    pub fn describe(&self) -> Option<String> {
        // The layers of a bare `nn.Sequential` have only numbers, which say nothing in a sentence.
        let module = self.module.as_ref().map(|name| match &self.module_type {
            Some(kind) if !name.contains(char::is_alphabetic) => format!("{name}({kind})"),
            _ => name.clone(),
        });
        let parts = [("", self.operator.clone()), (" in ", module), (" at ", self.place())];
        let mut parts = parts.into_iter().filter_map(|(word, part)| Some((word, part?)));
        let (_, first) = parts.next()?;
        Some(parts.fold(first, |text, (word, part)| text + word + &part))
    }

    fn bytes(&self) -> usize {
        let Self { operator, outer_operator, module, module_type, phase, file, .. } = self;
        let texts = [operator, outer_operator, module, module_type, phase, file];
        let texts = texts.into_iter().chain([&self.function, &self.source]).flatten();
        ENTRY_BYTES + texts.map(String::len).sum::<usize>()
    }
}

/// Looks owners up in bounded memory. Changing shapes can make millions of them, but few sites.
pub struct Owners<'a> {
    profile: &'a Profile,
    sites: Vec<Arc<Site>>,
    indexes: HashMap<Arc<Site>, usize>,
    site_bytes: usize,
    /// From an id of `_sites` to an index of `sites`.
    recent_sites: HashMap<i64, usize>,
    recent: HashMap<i64, Option<Owner>>,
    recent_bytes: usize,
}

impl<'a> Owners<'a> {
    /// It reads nothing until it is asked.
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            sites: Vec::new(),
            indexes: HashMap::default(),
            site_bytes: 0,
            recent_sites: HashMap::default(),
            recent: HashMap::default(),
            recent_bytes: 0,
        }
    }

    /// Those of the owners so far. Like sites of several processes are one.
    pub fn sites(&self) -> &[Arc<Site>] {
        &self.sites
    }

    /// Takes an `owner_id`.
    pub fn get(&mut self, id: Option<i64>) -> rusqlite::Result<Option<&Owner>> {
        let Some(id) = id else { return Ok(None) };
        if !self.recent.contains_key(&id) {
            if self.recent_bytes > OWNER_BYTES {
                self.recent.clear();
                self.recent_bytes = 0;
            }
            let owner = self.read(id)?;
            let texts = owner.iter().flat_map(|it| [&it.input_shapes, &it.input_types]).flatten();
            self.recent_bytes += ENTRY_BYTES + texts.map(|text| text.len()).sum::<usize>();
            self.recent.insert(id, owner);
        }
        Ok(self.recent[&id].as_ref())
    }

    /// What a timeline shows of an `owner_id`, by name.
    pub(super) fn details(&mut self, id: Option<i64>) -> Result<Vec<(&str, Detail<'_>)>> {
        let Some(Owner { site, input_shapes, input_types, .. }) = self.get(id)? else {
            return Ok(Vec::new());
        };
        let texts = [
            ("operator", site.operator.as_deref()),
            ("module", site.module.as_deref()),
            ("phase", site.phase.as_deref()),
            ("input shapes", input_shapes.as_deref()),
            ("input types", input_types.as_deref()),
            ("file", site.file.as_deref()),
        ];
        let texts = texts.into_iter().filter_map(|(name, text)| Some((name, Detail::Text(text?))));
        Ok(texts.chain(site.line.map(|line| ("line", Detail::Integer(line)))).collect())
    }

    fn read(&mut self, id: i64) -> rusqlite::Result<Option<Owner>> {
        let sql = "SELECT site, input_shapes, input_types, starts_call IS TRUE, flops
            FROM _owners WHERE id = ? AND site IN (SELECT id FROM _sites)";
        let row = self.profile.sql().prepare_cached(sql)?.query_row([id], |row| row.try_into());
        let Some((site, input_shapes, input_types, starts_call, flops)) = row.optional()? else {
            return Ok(None);
        };
        let site_index = self.site_index(site)?;
        let site = self.sites[site_index].clone();
        Ok(Some(Owner { site, site_index, input_shapes, input_types, starts_call, flops }))
    }

    fn site_index(&mut self, id: i64) -> rusqlite::Result<usize> {
        if let Some(&index) = self.recent_sites.get(&id) {
            return Ok(index);
        }
        let sql = "SELECT operator, outer_operator, module, module_type, phase, file, line,
            function, source FROM _sites WHERE id = ?";
        let mut site = self.profile.sql().prepare_cached(sql)?.query_row([id], |row| {
            Ok(Site {
                operator: row.get(0)?,
                outer_operator: row.get(1)?,
                module: row.get(2)?,
                module_type: row.get(3)?,
                phase: row.get(4)?,
                file: row.get(5)?,
                line: row.get(6)?,
                function: row.get(7)?,
                source: row.get(8)?,
            })
        })?;
        if self.site_bytes > SITE_BYTES && !self.indexes.contains_key(&site) {
            site = Site { phase: site.phase, ..Site::default() };
        }
        let site = Arc::new(site);
        let index = *self.indexes.entry(site.clone()).or_insert(self.sites.len());
        if index == self.sites.len() {
            self.site_bytes += site.bytes();
            self.sites.push(site);
        }
        if self.recent_sites.len() == SITE_IDS {
            self.recent_sites.clear();
        }
        self.recent_sites.insert(id, index);
        Ok(index)
    }
}

impl Profile {
    /// Whether anything has an owner.
    pub fn has_owners(&self) -> rusqlite::Result<bool> {
        self.has_rows("_owners")
    }

    /// The `owner_id` of a call.
    pub fn owner_of_call(&self, process: i64, correlation: i64) -> rusqlite::Result<Option<i64>> {
        let sql = "SELECT (SELECT owner FROM _owned_calls WHERE process = ? AND correlation = ?)";
        self.sql().prepare_cached(sql)?.query_row([process, correlation], |row| row.get(0))
    }

    /// The owners that `--module` keeps, if it was given.
    pub(super) fn owners_in(&self, patterns: &[ModulePattern]) -> Result<Option<Ids>> {
        if patterns.is_empty() {
            return Ok(None);
        }
        let (mut sites, mut owners) = (Ids::default(), Ids::default());
        self.each("SELECT id, module FROM _sites WHERE module NOT NULL", |row| -> Result<()> {
            let (id, module): (_, String) = row.try_into()?;
            if patterns.iter().any(|pattern| pattern.matches(&module)) {
                sites.insert(id);
            }
            Ok(())
        })?;
        if sites.is_empty() {
            let sql = "SELECT DISTINCT module FROM _sites WHERE module NOT NULL";
            let known: Vec<String> = self.collect(sql, [], |row| row.get(0))?;
            return Err(no_such_name("module", "--module", patterns, known.into_iter()));
        }
        self.each("SELECT id, site FROM _owners WHERE site NOT NULL", |row| -> Result<()> {
            if sites.contains(row.get(1)?) {
                owners.insert(row.get(0)?);
            }
            Ok(())
        })?;
        Ok(Some(owners))
    }
}

impl Selection<'_> {
    /// The rule for an `owner_id`. With `--module`, what has no owner is left out.
    pub fn has_owner(&self, owner: Option<i64>) -> bool {
        self.chosen.owners.as_ref().is_none_or(|kept| owner.is_some_and(|id| kept.contains(id)))
    }

    pub(super) fn owner_rule(&self) -> RowRule<'_> {
        Box::new(|_, row| Ok(self.has_owner(row.get("owner_id")?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_that_has_only_a_number_is_described_with_its_type() {
        for (module, expected) in [("2", "2(Linear)"), ("*", "*(Linear)"), ("mlp.2", "mlp.2")] {
            let site = Site {
                operator: Some("aten::mm".into()),
                module: Some(module.into()),
                module_type: Some("Linear".into()),
                ..Site::default()
            };
            assert_eq!(site.describe(), Some(format!("aten::mm in {expected}")));
        }
    }
}
