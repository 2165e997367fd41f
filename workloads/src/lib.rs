//! The built-in workloads. A new one is a module here, and a line in [`all`].

mod attention;
mod denoiser;
mod gpt;
mod gpt2;
mod matmul;
mod retrieval;
mod sizes;
mod weights;
mod world_model;

use overtake_array::Workload;

pub fn all() -> Vec<Box<dyn Workload>> {
    vec![
        Box::new(world_model::WorldModel),
        Box::new(denoiser::Denoiser),
        Box::new(retrieval::Retrieval::default()),
        Box::new(gpt::Gpt),
        Box::new(gpt2::Gpt2::default()),
        Box::new(matmul::Matmul),
    ]
}
