//! OpenBLAS, and whether it chose kernels worthy of this CPU.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};

use overtake_array::{Environment, Handicap, Identity};

pub const NAME: &str = "OpenBLAS";

/// Left alone, OpenBLAS takes every core, which the sweep tries anyway.
pub const CHOOSES_THREADS: bool = false;

// SAFETY: these are the declarations of OpenBLAS's `cblas.h`. None takes an argument.
unsafe extern "C" {
    safe fn openblas_get_config() -> *const c_char;
    safe fn openblas_get_corename() -> *const c_char;
    safe fn openblas_get_parallel() -> c_int;
}

/// `openblas_get_config` builds its answer in one static buffer, so it is asked only once.
static NAMES: std::sync::LazyLock<[String; 2]> = std::sync::LazyLock::new(|| {
    // SAFETY: both functions return a static, NUL-terminated string.
    [openblas_get_config(), openblas_get_corename()]
        .map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy().trim().to_owned())
});

pub fn identity() -> Identity {
    let [config, core] = NAMES.clone();
    let mut identity = Identity::default();
    identity.handicap = handicap(&core, Vectors::of_this_cpu());
    identity.library = config;
    identity.core = Some(core);
    identity
}

/// The library holds working buffers for this many threads, its own or its caller's.
pub fn thread_limit() -> usize {
    let limit = NAMES[0].split_whitespace().find_map(|word| word.strip_prefix("MAX_THREADS="));
    limit.and_then(|n| n.parse().ok()).unwrap_or(usize::MAX)
}

pub fn is_threaded() -> bool {
    openblas_get_parallel() != 0
}

/// Builds on pthreads read the first variable, and builds on OpenMP the second.
pub fn environment(threads: Option<usize>) -> Environment {
    let value = threads.map(|n| n.to_string());
    ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"].map(|name| (name.to_owned(), value.clone())).into()
}

/// Generations of x86 vector instructions, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Vectors {
    Sse,
    Avx,
    Avx2,
    Avx512,
}

impl Vectors {
    /// The oldest for a CPU that is not x86, whose cores are never judged.
    fn of_this_cpu() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx512vl") && has!("avx512dq") && has!("avx512bw") {
                return Self::Avx512;
            } else if has!("avx2") && has!("fma") {
                return Self::Avx2;
            } else if has!("avx") {
                return Self::Avx;
            }
        }
        Self::Sse
    }

    /// `None` for the newest cores, and for any that is newer than this list.
    fn of_older_core(core: &str) -> Option<Self> {
        match core.to_ascii_lowercase().as_str() {
            "haswell" | "zen" | "excavator" => Some(Self::Avx2),
            "sandybridge" | "bulldozer" | "piledriver" | "steamroller" => Some(Self::Avx),
            "unknown" | "generic" | "katmai" | "coppermine" | "northwood" | "prescott"
            | "banias" | "atom" | "core2" | "penryn" | "dunnington" | "nehalem" | "athlon"
            | "opteron" | "opteron_sse3" | "barcelona" | "nano" | "bobcat" => Some(Self::Sse),
            _ => None,
        }
    }
}

fn handicap(core: &str, cpu: Vectors) -> Option<Handicap> {
    let (instructions, right_core) = match cpu {
        Vectors::Sse => return None,
        Vectors::Avx => ("AVX", "Sandybridge"),
        Vectors::Avx2 => ("AVX2", "Haswell"),
        Vectors::Avx512 => ("AVX-512", "SkylakeX"),
    };
    (Vectors::of_older_core(core)? < cpu).then(|| Handicap {
        reason: format!("OpenBLAS chose its {core} kernels on a CPU that has {instructions}"),
        remedy: [("OPENBLAS_CORETYPE".to_owned(), Some(right_core.to_owned()))].into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remedy(core: &str, cpu: Vectors) -> Option<String> {
        handicap(core, cpu)?.remedy.remove("OPENBLAS_CORETYPE")?
    }

    #[test]
    fn only_kernels_older_than_the_cpu_are_a_handicap() {
        assert_eq!(remedy("Prescott", Vectors::Avx512).as_deref(), Some("SkylakeX"));
        assert_eq!(remedy("ZEN", Vectors::Avx512).as_deref(), Some("SkylakeX"));
        assert_eq!(remedy("Nehalem", Vectors::Avx2).as_deref(), Some("Haswell"));
        assert_eq!(remedy("Zen", Vectors::Avx2), None);
        assert_eq!(remedy("SapphireRapids", Vectors::Avx512), None);
        assert_eq!(remedy("neoversen1", Vectors::Sse), None);
    }
}
