//! Kernel launches.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rusqlite::types::Value;

use super::timeline::Emit;
use super::{Category, Detail, Execution, GpuWork, Owners, Records, Result, Selection};
use crate::Profile;

const CATEGORY: Category = Category { name: "kernel", pytorch: "kernel", plural: "launches" };

const DESCRIBED: &str = "
    SELECT 'argument ' || position, coalesce(type || ' = ', '') || value
    FROM arguments WHERE kernel_id = ?1
    UNION ALL SELECT 'shape', s.op || coalesce(' ' || s.dtype, '') || coalesce(' ' || s.sizes, '')
    FROM _described d CROSS JOIN _shapes s ON s.id = d.shape WHERE kernel_id = ?1
    UNION ALL SELECT 'called from', file || coalesce(':' || line, '')
    FROM stacks WHERE kernel_id = ?1 AND is_caller";
const COUNTED: &str = "SELECT metric, value FROM counters WHERE kernel_id = ? AND scope = 'kernel'";

/// One run of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Its `kernels.id`.
    pub id: i64,
    /// Where and when it ran.
    pub run: Execution<'a>,
    /// An index of [`Selection::functions`].
    pub function: usize,
    /// A key of [`Profile::launch_configs`], which launches of one function and shape share.
    pub config: i64,
}

/// A kernel's code.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "they are columns of `kernels`")]
pub struct Function {
    pub name: String,
    pub demangled: String,
    pub mangled: String,
}

/// The shape and resources of a launch. An imported trace can lack any of them.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "they are columns of `kernels`")]
pub struct LaunchConfig {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
    pub registers: Option<u32>,
    pub static_shared: Option<u32>,
    pub dynamic_shared: Option<u32>,
    pub shared_bytes: Option<i64>,
    pub local_per_thread: Option<u32>,
}

impl Function {
    /// Its bare, demangled and mangled names, as patterns take them.
    pub fn names(&self) -> [&str; 3] {
        [&self.name, &self.demangled, &self.mangled]
    }
}

impl Profile {
    /// Every kernel, in order of mangled name, and its index for each [`Launch::config`].
    pub fn functions(&self) -> rusqlite::Result<(Vec<Function>, HashMap<i64, usize>)> {
        let (mut functions, mut owners) = (Vec::<Function>::new(), HashMap::default());
        let sql = "SELECT f.name, coalesce(f.demangled, n.text), n.text, c.ids
            FROM (SELECT function, group_concat(id) AS ids FROM _configs GROUP BY function) c
            JOIN _functions f ON f.id = c.function JOIN _names n ON n.id = c.function ORDER BY 3";
        self.each(sql, |row| -> rusqlite::Result<()> {
            let (name, demangled, mangled, ids): (_, _, _, String) = row.try_into()?;
            if functions.last().is_none_or(|last| last.mangled != mangled) {
                functions.push(Function { name, demangled, mangled });
            }
            let ids = ids.split(',').filter_map(|id| id.parse::<i64>().ok());
            owners.extend(ids.map(|id| (id, functions.len() - 1)));
            Ok(())
        })?;
        Ok((functions, owners))
    }

    /// Every launch configuration, by [`Launch::config`].
    pub fn launch_configs(&self) -> rusqlite::Result<HashMap<i64, LaunchConfig>> {
        let sql = "SELECT id, grid_x, grid_y, grid_z, block_x, block_y, block_z, cluster_x,
            cluster_y, cluster_z, registers, static_shared, dynamic_shared, local_per_thread,
            coalesce(shared, static_shared + dynamic_shared) FROM _configs";
        self.by_id(sql, |row| {
            let sizes = |at: usize| -> rusqlite::Result<_> {
                let [x, y, z]: [Option<_>; 3] = [row.get(at)?, row.get(at + 1)?, row.get(at + 2)?];
                Ok(x.zip(y).zip(z).map(|((x, y), z)| [x, y, z]))
            };
            Ok(LaunchConfig {
                grid: sizes(1)?,
                block: sizes(4)?,
                cluster: sizes(7)?,
                registers: row.get(10)?,
                static_shared: row.get(11)?,
                dynamic_shared: row.get(12)?,
                local_per_thread: row.get(13)?,
                shared_bytes: row.get(14)?,
            })
        })
    }

    /// Whether reading counters disturbed any launch.
    pub fn has_perturbed_launches(&self) -> rusqlite::Result<bool> {
        self.has_rows("_perturbed")
    }

    /// When those started on each GPU, in order. They disturb the rest whatever the filter.
    pub fn perturbed_starts(&self) -> Result<BTreeMap<i64, Vec<i64>>> {
        let sql = "SELECT device, start FROM _perturbed p CROSS JOIN _launches w ON w.id = p.launch
            CROSS JOIN _lanes l ON l.id = w.lane WHERE device NOT NULL ORDER BY start";
        let mut starts = BTreeMap::<_, Vec<_>>::new();
        self.each(sql, |row| -> Result<()> {
            starts.entry(row.get(0)?).or_default().push(row.get(1)?);
            Ok(())
        })?;
        Ok(starts)
    }
}

impl Selection<'_> {
    /// A launch's details are its owner, and what `--args`, `--stacks` and counters know of it.
    pub(super) fn launch_events(&self, emit: &mut Emit<'_>) -> Result<()> {
        let any_described = self.profile.has_rows("_described_launches")?;
        let mut owners = Owners::new(self.profile);
        self.each_with_origin(Records::Launches, |work, origin| {
            let GpuWork::Launch(launch) = work else { return Ok(()) };
            let mut found: Vec<(Option<String>, Value)> = Vec::new();
            for (sql, applies) in [(DESCRIBED, any_described), (COUNTED, launch.run.perturbed)] {
                if applies && emit.with_details {
                    let rows: Vec<_> =
                        self.profile.collect(sql, [launch.id], |row| row.try_into())?;
                    found.extend(rows);
                }
            }
            let details = found.iter().filter_map(|(name, value)| match value {
                Value::Text(text) => Some((name.as_deref()?, Detail::Text(text))),
                Value::Real(real) if real.is_finite() => {
                    Some((name.as_deref()?, Detail::Real(*real)))
                }
                _ => None,
            });
            let name = &self.functions[launch.function].demangled;
            let mut all = owners.details(origin.owner)?;
            all.extend(details);
            emit.gpu_work(work, origin, CATEGORY, name, &all)
        })
    }
}
