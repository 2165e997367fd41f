//! The source of a shared library: the templates that its kernels need, and then those.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use overtake_array::Precision;
use xxhash_rust::xxh3::xxh3_64;

use super::Kernel;
use crate::{Accelerator, Api};

pub(crate) const RUNTIME_SOURCE: &str = concat!(
    include_str!("../templates/interface.mojo"),
    "\n\n",
    include_str!("../templates/runtime.mojo")
);

macro_rules! templates {
    ($($variant:ident $file:literal,)*) => {
        /// A file of `templates/`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Template {
            $($variant,)*
        }

        const TEXTS: &[&str] = &[$(include_str!(concat!("../templates/", $file)),)*];
    };
}

templates! {
    Interface "interface.mojo",
    Threads "threads.mojo",
    Buffers "buffers.mojo",
    Packed "packed.mojo",
    Functions "functions.mojo",
    Launch "launch.mojo",
    Map "map.mojo",
    Teams "teams.mojo",
    Reduce "reduce.mojo",
    Rows "rows.mojo",
    Product "product.mojo",
    Dots "dots.mojo",
    Attention "attention.mojo",
    Rank "rank.mojo",
    Indexed "indexed.mojo",
    Utilities "utilities.mojo",
}

const COMMON: [Template; 6] = {
    use Template::{Buffers, Functions, Interface, Launch, Packed, Threads};
    [Interface, Threads, Buffers, Packed, Functions, Launch]
};

const ON_GPU: &str = include_str!("../templates/entry_gpu.mojo");
const ON_CPU: &str = include_str!("../templates/entry_cpu.mojo");

/// It stands for all of a kernel's source that is not its own.
pub(super) static TEMPLATES_HASH: LazyLock<u64> =
    LazyLock::new(|| xxh3_64([&TEXTS.concat(), ON_GPU, ON_CPU].concat().as_bytes()));

/// The kernels all compute in one precision, and none comes twice.
pub fn library_source(kernels: &[&Kernel], accelerator: &Accelerator) -> String {
    let is_double = kernels.iter().any(|kernel| kernel.real == Precision::F64);
    let is_on_gpu = accelerator.api != Api::Cpu;
    let mut parts = vec![format!(
        "comptime real = DType.{}\ncomptime ON_GPU = {}\n",
        if is_double { "float64" } else { "float32" },
        if is_on_gpu { "True" } else { "False" }
    )];
    let needed = kernels.iter().flat_map(|kernel| kernel.templates).chain(&COMMON);
    let needed: BTreeSet<usize> = needed.map(|&template| template as usize).collect();
    parts.extend(needed.into_iter().map(|nth| TEXTS[nth].to_owned()));
    parts.extend(kernels.iter().map(|kernel| kernel.text(if is_on_gpu { ON_GPU } else { ON_CPU })));
    parts.join("\n\n")
}
