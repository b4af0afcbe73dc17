//! Advice on the matrix products of libraries. It takes a setting or a size, not an edit to a kernel.

use std::collections::BTreeSet;

use rusqlite::OptionalExtension;
use warplens_store::read::{Owner, Result};

use super::kernels::{Kernels, LEADING_SHARE, Launch, MIN_KERNEL_NS, MIN_SHARE, TENSOR_GAIN};
use super::origin::{Alignment, is_library_fp32_product, narrow_alignment};
use super::whose::KernelOwners;
use super::{Item, Rule, duration, percentage};
use crate::launch_shapes::ShapeTiming;
use crate::output::text::{QUOTE_WIDTH, clip, count};
use crate::views::owners::describe_inputs;

/// A program with this many kinds of kernel is a model, even with no module to show it.
const MODEL_KERNELS: usize = 8;
const SIZES_SHOWN: usize = 3;

/// A launch shape with its key.
type Unaligned<'a> = (i64, &'a ShapeTiming, Alignment);

impl<'a> Kernels<'a> {
    /// The FP32 products of libraries, if they are worth advice and the GPU has TF32.
    pub(super) fn fp32_shapes(&self) -> Result<Vec<(i64, &'a ShapeTiming)>> {
        let functions = &self.selection.functions;
        let mut products = self.ranked.clone();
        products.retain(|it| is_library_fp32_product(&functions[it.1.function]));
        let time = self.time_of_all(products.iter().copied());
        let is_worthwhile = self.matters(time, LEADING_SHARE)
            && Launch::read(self.selection, products[0].1.first)?.compute_major >= Some(8);
        Ok(if is_worthwhile { products } else { Vec::new() })
    }

    /// Only a model gets this advice: a lone product is in FP32 on purpose.
    pub(super) fn fp32_products(
        &self,
        products: &[(i64, &ShapeTiming)],
        owners: &KernelOwners,
    ) -> Option<Item> {
        let &(_, top) = products.first()?;
        let (functions, shapes) =
            (&self.selection.functions, products.iter().map(|it| it.0).collect());
        let recurring = self.ranked.iter().filter(|(_, shape)| shape.undisturbed.count > 3);
        let mut kinds: BTreeSet<_> = recurring.map(|(_, shape)| shape.function).collect();
        kinds.retain(|&function| !is_library_fp32_product(&functions[function]));
        let is_in_module = owners.of(&shapes).iter().any(|it| it.0.site.module.is_some());
        if kinds.len() < MODEL_KERNELS && !is_in_module {
            return None;
        }
        let time = self.time_of_all(products.iter().copied());
        let item = Item::new(
            Rule::IdleTensorCores,
            "Matrix products run in FP32, without tensor cores",
            "If lower precision will do, allow TF32 or use BF16.",
        )
        .hint(
            self.program.uses_pytorch,
            "In PyTorch, that is `torch.set_float32_matmul_precision(\"high\")` or `torch.autocast`.",
        );
        let name = clip(&self.names[top.function], QUOTE_WIDTH);
        let evidence = format!("FP32 library kernels such as {name} took {}.", duration(time));
        Some(
            item.seen([evidence])
                .seen(owners.describe(&shapes))
                .saving(time * TENSOR_GAIN, self.whole),
        )
    }

    /// The long products that load few elements at a time, if together they are worth advice.
    pub(super) fn unaligned_shapes(&self) -> Vec<Unaligned<'a>> {
        let unaligned = |&(id, shape): &(i64, &'a ShapeTiming)| {
            let is_long = shape.estimate() as f64 >= shape.undisturbed.count as f64 * MIN_KERNEL_NS;
            let alignment = narrow_alignment(&self.selection.functions[shape.function])?;
            is_long.then_some((id, shape, alignment))
        };
        let products: Vec<_> = self.ranked.iter().filter_map(unaligned).collect();
        if self.matters(self.padding_saves(&products), MIN_SHARE) { products } else { Vec::new() }
    }

    fn time_of_all<'s>(&self, shapes: impl Iterator<Item = (i64, &'s ShapeTiming)>) -> f64 {
        shapes.map(|(id, shape)| self.time_of(id, shape)).sum()
    }

    fn padding_saves(&self, products: &[Unaligned<'_>]) -> f64 {
        products.iter().map(|&(id, shape, it)| self.time_of(id, shape) * (1.0 - it.share())).sum()
    }

    pub(super) fn unaligned_products(
        &self,
        products: &[Unaligned<'_>],
        owners: &KernelOwners,
    ) -> Result<Option<Item>> {
        let Some(&(_, top, Alignment { elements, full })) = products.first() else {
            return Ok(None);
        };
        let time = self.time_of_all(products.iter().map(|it| (it.0, it.1)));
        let shapes = products.iter().map(|it| it.0).collect();
        let padding = owners.of(&shapes).into_iter().find_map(|it| padding(it.0, full.into()));

        let sql = "SELECT advice FROM shapes WHERE kernel_id = ? AND advice NOT NULL";
        let mut statement = self.selection.profile.sql().prepare(sql)?;
        let mut sizes = BTreeSet::<String>::new();
        for (_, shape, _) in products.iter().take(SIZES_SHOWN) {
            sizes.extend(statement.query_row([shape.first], |row| row.get(0)).optional()?);
        }
        let command = self.commands.for_shapes()?.filter(|_| padding.is_none());
        let next_step = if let Some(padding) = padding.filter(|_| sizes.is_empty()) {
            padding
        } else if sizes.is_empty() {
            format!(
                "Pad the odd size, such as a vocabulary's, to a multiple of {full}, and start \
                 slices at such a multiple."
            )
        } else {
            format!("As the library was called: {}.", Vec::from_iter(sizes).join("; "))
        };
        let evidence = format!(
            "Kernels such as {} load operands {elements} at a time, not {full}. They took {}, which \
             is {} of kernel time.",
            self.names[top.function],
            duration(time),
            percentage(time / self.kernel_time),
        );
        let title = "Matrix products have sizes that keep them from the fast kernels";
        let item = Item::new(Rule::UnalignedProducts, title, next_step)
            .hint(command.is_some(), "With `--args`, the advice names the size.")
            .seen([evidence])
            .seen(owners.describe(&shapes));
        Ok(Some(item.with_command(command).saving(self.padding_saves(products), self.whole)))
    }
}

/// What to do about the sizes of a product's inputs that are no multiple of `full`, if it has any.
fn padding(owner: &Owner, full: i64) -> Option<String> {
    let is_product = owner.site.operator.as_deref()?.contains("mm");
    let text = owner.input_shapes.as_deref().filter(|_| is_product)?;
    let shapes: Vec<Vec<i64>> = serde_json::from_str(text).ok()?;
    // What comes before a matrix's two sizes is its batch.
    let sizes = shapes.iter().flat_map(|sizes| sizes.iter().rev().take(2)).copied();
    let odd: BTreeSet<_> = sizes.filter(|size| *size > 1 && size % full != 0).collect();
    let pad = |size: i64| {
        format!("{} to {}", count(size), count(size.saturating_add(full - size % full)))
    };
    let pads: Vec<_> = odd.into_iter().rev().map(pad).collect();
    let inputs = describe_inputs(text, None)?;
    (!pads.is_empty()).then(|| format!("Pad {}. The inputs are {inputs}.", pads.join(" and ")))
}
