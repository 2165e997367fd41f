//! The built-in workloads. A new one is a module here, a line in [`all`], and a name in a group.

mod attention;
mod cnn;
mod decode;
mod denoiser;
mod experts;
mod gpt;
mod gpt2;
mod hugging_face;
mod llama;
mod matmul;
mod memory;
mod retrieval;
mod sizes;
mod small;
mod train_step;
mod training;
mod weights;
mod world_model;

use overtake_array::Workload;
#[doc(hidden)]
pub use training::OPTIMISER_PREFIX;

/// These two head the workloads whose tables always say which cards they fit.
#[doc(hidden)]
pub const LANGUAGE_MODELS: &str = "Language models";
#[doc(hidden)]
pub const TRAINING: &str = "Training";

/// Every built-in workload under a heading, in the order that a report shows them.
#[doc(hidden)]
pub const GROUPS: [(&str, &[&str]); 6] = [
    ("Main workloads", &["world-model", "denoiser", "retrieval", "gpt"]),
    ("Inference", &["cnn", "gpt2", "decode"]),
    (LANGUAGE_MODELS, &["prefill", "generate"]),
    (TRAINING, &["train-step", "gpt2-train", "cnn-train"]),
    ("Memory and experts", &["memory", "experts", "sparse-experts"]),
    (
        "Small operations",
        &["matmul", "dense", "inner", "softmax", "chain", "pipeline", "saxpy", "sum"],
    ),
];

pub fn all() -> Vec<Box<dyn Workload>> {
    let mut all: Vec<Box<dyn Workload>> = vec![
        Box::new(world_model::WorldModel),
        Box::new(denoiser::Denoiser),
        Box::new(retrieval::Retrieval::default()),
        Box::new(gpt::Gpt::default()),
        Box::new(gpt2::Gpt2::default()),
        Box::new(llama::Llama::new(llama::Phase::Prefill)),
        Box::new(llama::Llama::new(llama::Phase::Generate)),
        Box::new(train_step::TrainStep),
        Box::new(gpt2::Gpt2Train::default()),
        Box::new(cnn::Cnn::default()),
        Box::new(cnn::CnnTrain::default()),
        Box::new(memory::Memory),
        Box::new(experts::Experts::Dense),
        Box::new(experts::Experts::Sparse),
        Box::new(decode::Decode::default()),
        Box::new(matmul::Matmul),
    ];
    all.extend(small::ALL.map(|small| Box::new(small) as Box<dyn Workload>));
    all
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_workload_is_in_one_group() {
        let mut names: Vec<String> = super::all().iter().map(|each| each.about().name).collect();
        let mut grouped = super::GROUPS.map(|(_, members)| members).concat();
        names.sort();
        grouped.sort_unstable();
        assert_eq!(names, grouped);
    }
}
