//! The gate suite: a point or two of each family of workload, so that it is soon screened.

use overtake_measure::Refusal;

use crate::selection::{Choice, WorkloadFlags};

struct Entry {
    workload: &'static str,
    fixed: &'static [(&'static str, &'static str)],
    axis: &'static str,
    sizes: &'static str,
    /// Added for a GPU, whose smaller calls are mostly launching. A CPU device would take minutes.
    large: &'static str,
}

const SUITE: &[Entry] = &[
    Entry { workload: "world-model", fixed: &[], axis: "batch", sizes: "1,256", large: "8192" },
    Entry { workload: "denoiser", fixed: &[], axis: "batch", sizes: "128", large: "4096" },
    Entry {
        workload: "retrieval",
        fixed: &[("docs", "16384")],
        axis: "batch",
        sizes: "16",
        large: "1024",
    },
    Entry {
        workload: "gpt",
        fixed: &[("layers", "1"), ("batch", "16")],
        axis: "width",
        sizes: "64",
        large: "1024",
    },
    Entry {
        workload: "train-step",
        fixed: &[("batch", "4")],
        axis: "width",
        sizes: "16",
        large: "256",
    },
    Entry { workload: "cnn", fixed: &[], axis: "batch", sizes: "16", large: "1024" },
    Entry {
        workload: "memory",
        fixed: &[("batch", "16")],
        axis: "table",
        sizes: "1024",
        large: "262144",
    },
    Entry { workload: "experts", fixed: &[], axis: "batch", sizes: "32", large: "2048" },
    Entry { workload: "decode", fixed: &[], axis: "width", sizes: "256", large: "1024" },
    Entry { workload: "matmul", fixed: &[], axis: "size", sizes: "128", large: "1024" },
    Entry { workload: "pipeline", fixed: &[], axis: "batch", sizes: "65536", large: "1048576" },
    Entry { workload: "softmax", fixed: &[], axis: "batch", sizes: "1024", large: "16384" },
];

pub fn choices(large: bool) -> Result<Vec<Choice>, Refusal> {
    let choose = |entry: &Entry| {
        let sizes = if large { [entry.sizes, entry.large].join(",") } else { entry.sizes.into() };
        let flags = [entry.fixed, &[(entry.axis, &sizes)]].concat();
        WorkloadFlags::sized(&flags).choose(entry.workload, None)
    };
    SUITE.iter().map(choose).collect()
}
